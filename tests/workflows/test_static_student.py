"""A static student learns from its teacher, and is then a model like any other."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest
import tiny
from fastapi.testclient import TestClient
from safetensors.numpy import load_file
from scipy.special import softmax
from task_data import numbers, rows

import zhima
from zhima.errors import Interrupted
from zhima.serve.app import make_app
from zhima.trainer.loop import Trainer

TEXTS = ["good herd", "?", "herd good", "cider", " ".join(tiny.WORDS * 50)]
SMALL = {"student": "static", "backbone": {"width": 8, "buckets": 101}, "copies": 2}


@pytest.fixture(scope="module")
def home(bert, tmp_path_factory):
    home = tmp_path_factory.mktemp("static")
    zhima.train(tiny.rows(200), home / "teacher", model=bert, epochs=4, lr=3e-3, precision="fp32")
    zhima.compress(home / "teacher", [{"text": x["text"]} for x in tiny.rows(200)], home / "student", **SMALL)
    zhima.export(home / "student", home / "export")
    return home


def scores(model, texts):
    return [[x.scores[label] for label in model.labels] for x in model.predict(texts)]


@pytest.mark.parametrize("form", ["student", "export"])
def test_it_learns_from_texts_alone_and_survives_saving(home, tmp_path, form):
    model = zhima.load(home / form)
    assert model.evaluate(tiny.rows(100, seed=1)).accuracy > 0.95
    model.save(tmp_path)
    for again in (zhima.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert again.predict(TEXTS) == model.predict(TEXTS)
    np.testing.assert_allclose(scores(model, TEXTS), scores(zhima.load(home / "student"), TEXTS), atol=1e-5)
    served = TestClient(make_app(model, None, 16384, 1 << 20))
    with served:
        answer = served.post("/predict", json={"inputs": TEXTS[:1]}).json()["predictions"][0]
    assert answer["scores"] == pytest.approx(model.predict(TEXTS[0])[0].scores)


def test_its_files_give_its_scores_by_the_documented_formula(home):
    model, weights = zhima.load(home / "student"), load_file(home / "student/model.safetensors")
    session = onnxruntime.InferenceSession(home / "export/model.onnx")
    found = scores(model, TEXTS[:4])
    assert found[0] != pytest.approx(found[2], abs=1e-6)  # the same words in another order
    for text, ours in zip(TEXTS, found, strict=False):
        ids = np.array(model.encode(text)[0].ids)
        pairs = (np.append(0, ids[:-1]) * 1_000_003 + ids) % 101
        x = (weights["words.weight"][ids] + weights["bigrams.weight"][pairs]).mean(0)
        head = [weights[f"zhima.classifier.output.{name}"] for name in ("weight", "bias")]
        logits = head[0] @ (x / np.linalg.norm(x)) + head[1]
        np.testing.assert_allclose(ours, softmax(logits), atol=1e-5)
        padded, mask = (np.stack([np.pad(y, (3, 0)), np.pad(y, (0, 3))]) for y in (ids, np.ones_like(ids)))
        given = {"input_ids": np.where(mask, padded, 9), "attention_mask": mask}
        np.testing.assert_allclose(session.run(["logits"], given)[0], [logits, logits], atol=1e-4)


@pytest.mark.parametrize("task", ["multilabel", "regress"])
def test_it_learns_the_other_tasks_on_whole_texts(bert, tmp_path, task):
    zhima.train(rows(task, 200), tmp_path / "teacher", model=bert, epochs=10, lr=3e-3, precision="fp32")
    student = zhima.compress(tmp_path / "teacher", rows(task, 200), tmp_path / "student", steps=40, **SMALL)
    new, metric = rows(task, 100, seed=1), {"multilabel": "f1", "regress": "pearson"}[task]
    assert getattr(student.evaluate(new), metric) > 0.85
    zhima.export(tmp_path / "student", tmp_path / "export")
    found = numbers(zhima.load(tmp_path / "export").predict(new))
    np.testing.assert_allclose(found, numbers(student.predict(new)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["albert", "gpt2", "xlnet"])
def test_any_vocabulary_will_do(folder_of, run, tmp_path, kind):
    zhima.train(tiny.rows(), "teacher", model=folder_of(kind), epochs=0)
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    line = "compress", "teacher", "rows.jsonl", "--student=static", "--set=copies=1", "--out=static", "--json"
    assert json.loads(run(*line))["base_model"] == "teacher"
    assert zhima.export("static", "export")["difference"] < 1e-4


def test_it_can_be_quantised_inspected_and_trained_on(home, tmp_path):
    report = zhima.export(home / "student", tmp_path / "int8", int8=True, data=tiny.rows())
    assert report["agreement"] == 1
    page = str(zhima.load(home / "student").inspect("good herd")._repr_html_())
    assert "zebra" in page
    renamed = [x | {"label": x["label"] * 2} for x in tiny.rows(100, seed=3)]
    model = zhima.train(renamed, tmp_path / "again", model=home / "student", epochs=2)
    assert model.predict("herd grass")[0].label == "zebrazebra"


def test_a_stopped_run_resumes_to_the_same_weights(home, tmp_path, monkeypatch):
    def compress(out, **more):
        zhima.compress(home / "teacher", tiny.rows(), tmp_path / out, steps=4, save_every=2, **SMALL, **more)

    def save_and_stop(self, save=Trainer._save):
        save(self)
        raise Interrupted("", 15)

    compress("whole")
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "_save", save_and_stop)
        compress("broken")
    compress("broken", resume=True)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1


@pytest.mark.parametrize(
    ("task", "kind", "said"),
    [
        ("tag", "bert", "cannot learn tag"),
        ("qa", "bert", "cannot learn qa"),
        ("choice", "bert", "cannot learn choice"),
        ("pairs", "bert", "cannot compare a pair"),
        ("multilabel", "elmo", "an ELMo, has none"),
    ],
)
def test_what_a_bag_cannot_do_is_refused(folder_of, tmp_path, task, kind, said):
    data = [x | {"text_pair": x["text"][::-1]} for x in tiny.rows(24)] if task == "pairs" else rows(task, 24)
    zhima.train(data, tmp_path / "teacher", model=folder_of(kind), epochs=0)
    with pytest.raises(zhima.ZhimaError, match=said):
        zhima.compress(tmp_path / "teacher", data, tmp_path / "out", student="static")
    assert not (tmp_path / "out").exists()


def test_settings_that_do_not_apply_are_refused(home, tmp_path):
    for teacher, settings, said in (
        ("teacher", {"student": "static", "layers": 1}, "has no layers"),
        ("teacher", {"student": "static", "backbone": {"heads": 2}}, "heads"),
        ("teacher", {"student": "static", "backbone": {"vocab_size": 2}}, "teacher's vocabulary"),
        ("student", {}, "no layers can be cut"),
    ):
        with pytest.raises(zhima.ZhimaError, match=said):
            zhima.compress(home / teacher, tiny.rows(), tmp_path, **settings)
