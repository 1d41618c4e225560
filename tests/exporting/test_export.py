"""An export gives its source's answers, in zhima and in plain ONNX Runtime."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
import torch
import transformers as hf
from task_data import HEAD_TASKS, numbers, rows

import zhima
from zhima.exporting import lowering, operators, trial
from zhima.exporting import writing as export

STACKS = [kind for kind in tiny.BACKBONES if kind != "elmo"]
LONG = " ".join(tiny.WORDS * 12)
TEXTS = ["good", "?", LONG, "the herd is here and very good"]


def exported(folder, out, **more):
    zhima.export(folder, out, **more)
    return zhima.load(out)


@pytest.fixture(scope="module")
def classifier(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier")
    zhima.train(tiny.rows(), out, model=bert)
    return out


@pytest.fixture(scope="module")
def shipped(classifier, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    zhima.export(classifier, out)
    return out


@pytest.mark.parametrize("kind", STACKS)
@pytest.mark.parametrize("task", ["classify", *HEAD_TASKS])
def test_every_task_on_every_backbone(folder_of, tmp_path, kind, task):
    data = tiny.rows(24) if task == "classify" else rows(task, 24)
    model = zhima.train(data, tmp_path / "model", model=folder_of(kind), epochs=0)
    long = {"qa": {"question": "is", "context": LONG}, "choice": {"text": LONG, "choices": ["a", "herd"]}}
    other = exported(tmp_path / "model", tmp_path / "export")
    for inputs in (data[:6], [data[0], long.get(task, LONG)]):
        ours, theirs = numbers(other.predict(inputs)), numbers(model.predict(inputs))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    assert (other.task, other.labels, other.predict([])) == (task, model.labels, [])
    assert other.evaluate(data).rows == 24


@pytest.mark.parametrize("kind", STACKS)
@pytest.mark.parametrize("pooling", ["mean", "first", "last", "max"])
def test_embeddings(folder_of, tmp_path, kind, pooling):
    zhima.load(folder_of(kind)).save(tmp_path / "model")
    tiny.edit_json(tmp_path / "model/zhima.json", pooling=pooling, normalize=pooling == "first")
    inputs = [*TEXTS, {"text": "good herd", "text_pair": "cider"}]
    found = exported(tmp_path / "model", tmp_path / "export").embed(inputs)
    np.testing.assert_allclose(found, zhima.load(tmp_path / "model").embed(inputs), atol=2e-5)


@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "distilbert", "albert", "gpt2", "xlnet", "mpnet", "modernbert"]
)
def test_the_graph_alone_matches_transformers_on_padded_pairs(tmp_path, kind):
    theirs = tiny.write_foreign(
        tmp_path, tiny.config(kind, num_labels=3), hf.AutoModelForSequenceClassification
    )
    model = exported(tmp_path, tmp_path / "export")
    onnx.checker.check_model(tmp_path / "export/model.onnx", full_check=True)
    assert {node.domain for node in onnx.load(tmp_path / "export/model.onnx").graph.node} == {""}
    session = onnxruntime.InferenceSession(tmp_path / "export/model.onnx")
    names = [x.name for x in session.get_inputs()]
    assert names == [
        "input_ids",
        "attention_mask",
        *["token_type_ids"] * (kind not in ("distilbert", "gpt2", "mpnet", "modernbert")),
    ]

    rng, mask = np.random.default_rng(0), np.arange(9) < np.array([[9], [3], [6]])
    given = rng.integers(5, 50, (3, 9)), mask.astype(np.int64), np.tile(np.arange(9) // 5, (3, 1))
    feed = dict(zip(names, given, strict=False))
    alone = [
        {name: torch.tensor(x[i : i + 1, :n]) for name, x in feed.items()} for i, n in enumerate(mask.sum(1))
    ]
    expected = torch.cat([theirs(**row).logits for row in alone]).detach()
    left = {
        name: np.stack([np.roll(row, 9 - n) for row, n in zip(x, mask.sum(1), strict=True)])
        for name, x in feed.items()
    }
    for padded in (feed, left):
        np.testing.assert_allclose(session.run(["logits"], padded)[0], expected, atol=1e-5)
    source = zhima.load(tmp_path)
    np.testing.assert_allclose(numbers(model.predict(TEXTS)), numbers(source.predict(TEXTS)), atol=1e-5)


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_modernberts_head_on_a_text_of_several_windows(tmp_path, activation):
    config = tiny.config("modernbert", classifier_activation=activation, classifier_pooling="mean")
    tiny.write_foreign(tmp_path, config, hf.AutoModelForSequenceClassification)
    ours, source = exported(tmp_path, tmp_path / "export"), zhima.load(tmp_path)
    np.testing.assert_allclose(numbers(ours.predict(TEXTS)), numbers(source.predict(TEXTS)), atol=1e-5)


def test_a_long_text_goes_a_head_at_a_time_to_the_same_end(folder_of, tmp_path, monkeypatch):
    monkeypatch.setattr(lowering, "LONG", 5)
    ours, source = exported(folder_of("modernbert"), tmp_path), zhima.load(folder_of("modernbert"))
    np.testing.assert_allclose(ours.embed(TEXTS), source.embed(TEXTS), atol=2e-5)


def test_a_wrong_graph_is_not_written(classifier, shipped, tmp_path, monkeypatch):
    shutil.copytree(shipped, tmp_path / "out")
    monkeypatch.setattr(operators.Layers, "activate", lambda self, name, x: self.g.Relu(x))
    with pytest.raises(zhima.ZhimaError, match="nothing is written"):
        zhima.export(classifier, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out/model.onnx").read_bytes() == (shipped / "model.onnx").read_bytes()
    assert not (tmp_path / "out/.incoming").exists()


@pytest.mark.parametrize("kind", STACKS)
def test_int8_does_not_depend_on_the_batch(folder_of, tmp_path, kind):
    texts = [row["text"] for row in tiny.rows(40)] + TEXTS
    report = zhima.export(folder_of(kind), tmp_path, int8=True, data=[{"text": text} for text in texts])
    model = zhima.load(tmp_path)
    assert 0.99 < report["agreement"] < 1 and report["rows"] == 44
    together = model.embed(texts)
    np.testing.assert_allclose(np.concatenate([model.embed(text) for text in texts]), together, atol=1e-5)
    np.testing.assert_allclose(model.embed(texts[::-1])[::-1], together, atol=1e-5)


def test_int8_threads_take_whole_batches_to_the_same_end(bert, classifier, tmp_path, monkeypatch):
    monkeypatch.setattr("zhima.inference.onnx_backend._NARROW", 0)
    zhima.export(classifier, tmp_path / "out", int8=True, data=tiny.rows(8))
    one, two, late = (zhima.load(tmp_path / "out", threads=n) for n in (1, 2, 2))
    texts = [row["text"] for row in tiny.rows(500)] + TEXTS
    expected = one.embed(texts)
    np.testing.assert_allclose(two.embed(texts), expected, atol=1e-5)
    zhima.export(bert, tmp_path / "out", overwrite=True)
    np.testing.assert_allclose(late.embed(texts), expected, atol=1e-5)
    assert two._backend._serial and not late._backend._serial


def test_int8_copes_with_a_channel_that_dwarfs_the_rest(folder_of, tmp_path, monkeypatch):
    """Its weights undo the excess, as in released models, so the others' small values still matter."""
    model, texts = zhima.load(folder_of("gpt2")), [row["text"] for row in tiny.rows(20)]
    for block in model.backbone.stacked():
        block.feed_forward.norm.weight.data[3] *= 300
        block.feed_forward.f.up.weight.data[:, 3] /= 300
    model.save(tmp_path / "model")

    def error(out):
        found = exported(tmp_path / "model", tmp_path / out, int8=True, data=tiny.rows(8)).embed(texts)
        return np.abs(found - model.embed(texts)).mean()

    evened = error("evened")
    monkeypatch.setattr(export, "peaks_during", lambda *_: {})
    assert evened < error("plain") / 2


def test_int8_products_cannot_saturate_16_bits(classifier, tmp_path):
    zhima.export(classifier, tmp_path, int8=True, data=tiny.rows())
    graph = onnx.load(tmp_path / "model.onnx").graph
    weights = {node.input[1] for node in graph.node if node.op_type == "MatMulInteger"}
    peaks = [int(np.abs(onnx.numpy_helper.to_array(x)).max()) for x in graph.initializer if x.name in weights]
    assert len(peaks) == 12 and 2 * 255 * max(peaks) < 2**15


@pytest.mark.parametrize(("speeds", "pays"), [([10.0, 20.0], True), ([10.0, 9.0], False)])
def test_int8_says_whether_it_pays(classifier, run, tmp_path, monkeypatch, capsys, speeds, pays):
    monkeypatch.setattr(trial, "rows_per_second", lambda *_: speeds)
    warnings = []
    monkeypatch.setattr(export, "warn", warnings.append)
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    line = "export", classifier, "--int8", "--data", "rows.jsonl", "--out", "out", "--overwrite"
    assert json.loads(run(*line, "--json"))["pays"] == pays
    assert ("does not pay on this machine" in "".join(warnings)) != pays
    assert "Agreement with fp32 on 64 rows: accuracy 100.00%" in run(*line)


def test_an_export_runs_without_importing_torch(shipped, tmp_path):
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows(seed=1))
    program = f"""
import contextlib, sys, zhima, zhima.cli, zhima.serve.app
zhima.serve.app.make_app(zhima.load({str(shipped)!r}), None, 1, 1)
for command in ("predict", "evaluate", "embed"):
    with contextlib.suppress(SystemExit):
        zhima.cli.main([command, {str(shipped)!r}, "rows.jsonl"])
assert not {{"torch", "onnx"}} & sys.modules.keys()
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said.count('"label"') == said.count('"embedding"') == 64 and "accuracy" in said


def test_refusals(folder_of, classifier, shipped, run, tmp_path):
    assert "is an ELMo" in run("export", folder_of("elmo"), "--out", "a", status=2)
    assert "go together" in run("export", classifier, "--int8", "--out", "a", status=2)
    assert "own folder" in run("export", classifier, "--out", classifier, "--overwrite", status=2)
    assert "already holds" in run("export", classifier, "--out", shipped, status=2)
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    for line in (
        ("export", shipped, "--out=a"),
        ("fill-mask", shipped, "--text=a"),
        ("next-sentence", shipped, "--text=a", "--text-pair=b"),
        ("train", "rows.jsonl", "--model", shipped, "--out=a"),
    ):
        assert "is an export" in run(*line, status=2)
    zhima.train(rows("translate", 40), tmp_path / "translator", size="tiny", steps=1)
    assert "is a translator" in run("export", "translator", "--out", "a", status=2)
    assert not (tmp_path / "a").exists()


def test_damaged_and_newer_exports_get_one_line(shipped, run, tmp_path):
    zhima.load(shipped).save(tmp_path / "copy")
    assert zhima.load(tmp_path / "copy").predict(LONG) == zhima.load(shipped).predict(LONG)
    (tmp_path / "copy/model.onnx").write_bytes((shipped / "model.onnx").read_bytes()[:999])
    assert "damaged" in run("predict", "copy", "--text=a", status=2)
    info = json.loads((shipped / "zhima.json").read_text())["export"]
    tiny.edit_json(tmp_path / "copy/zhima.json", export=info | {"format_version": 2})
    assert "Upgrade zhima" in run("predict", "copy", "--text=a", status=2)


def test_a_replaced_model_leaves_no_stale_weights(classifier, tmp_path):
    shutil.copytree(classifier, tmp_path / "out")
    assert exported(classifier, tmp_path / "out", overwrite=True, embedding=True).task is None
    assert not (tmp_path / "out/model.safetensors").exists()


def test_minilm(tmp_path):
    texts = ["My card never came.", "Where is it? " * 300]
    found = exported(tiny.MINILM, tmp_path).embed(texts)
    np.testing.assert_allclose(found, zhima.load(tiny.MINILM).embed(texts), atol=1e-5)


def test_a_loaded_export_outlives_its_folder(bert, shipped, tmp_path):
    shutil.copytree(shipped, tmp_path / "live")
    live = zhima.load(tmp_path / "live")
    zhima.train(
        [row | {"label": row["label"][::-1]} for row in tiny.rows(40, seed=1)], tmp_path / "new", model=bert
    )
    zhima.export(tmp_path / "new", tmp_path / "live", overwrite=True)
    assert live.predict(TEXTS) == zhima.load(shipped).predict(TEXTS)
