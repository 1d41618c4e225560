"""Keeping pretraining's gain: an anchor for a sentence encoder, and a long run for a small model."""

import json
import random

import corpora
import numpy as np
import pytest
import tiny
from resuming import interrupt_at, outcome

import zhima
from zhima.errors import Interrupted, SettingsError
from zhima.objectives.head import HeadObjective
from zhima.trainer.optimizers import optimizer_for
from zhima.trainer.settings import OptimizerSettings, read_config
from zhima.workflows.pretrain.advice import advice_for

QUICK = {"recipe": "bert", "steps": 40, "lr": 3e-3, "length": 32, "batch_size": 6, "dev_tokens": 256}


@pytest.fixture(scope="module")
def encoder(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder") / "model"
    zhima.load(bert).save(folder)
    (folder / "zhima.json").unlink()
    return folder


def test_a_sentence_encoder_keeps_its_vectors(encoder, bert, tmp_path):
    rows = [{"text": row["text"]} for row in tiny.rows(300)]
    texts = [row["text"] for row in tiny.rows(20, seed=1)]

    def drift(name, **settings):
        a, b = (
            zhima.load(encoder).embed(texts),
            zhima.pretrain(rows, tmp_path / name, model=encoder, **QUICK, **settings).embed(texts),
        )
        return 1 - np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))

    assert drift("anchored") < drift("free", anchor=0) / 3
    for name, model, anchor in (
        ("again", tmp_path / "anchored", 100),
        ("no", tmp_path / "free", 0),
        ("plain", bert, 0),
    ):
        zhima.pretrain(rows, tmp_path / name, model=model, **QUICK | {"steps": 0})
        assert corpora.record(tmp_path / name)["anchor"] == anchor


def test_a_run_from_before_anchors_resumes_without_one(encoder, corpus, tmp_path, monkeypatch):
    how = QUICK | {"model": encoder, "steps": 6}
    zhima.pretrain(corpus, tmp_path / "whole", anchor=0, **how)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 3)
        zhima.pretrain(corpus, tmp_path / "part", anchor=0, **how)
    (settings,) = (tmp_path / "part.run").rglob("run.toml")
    settings.write_text(settings.read_text().replace("anchor = 0.0\n", "").replace("outer = 1.0\n", ""))
    zhima.pretrain(corpus, tmp_path / "part", resume=True, **how)
    assert outcome(tmp_path / "part") == outcome(tmp_path / "whole")


def test_a_small_model_from_scratch_is_fine_tuned_for_long(corpus, bert, tmp_path):
    zhima.pretrain(corpus, tmp_path / "base", **corpora.small("bert", steps=0))
    for name, model in (("small", tmp_path / "base"), ("published", bert)):
        zhima.train(tiny.rows(40), tmp_path / name, model=model)
    small, published = (read_config(tmp_path / f"{name}.run/run.toml") for name in ("small", "published"))
    assert (small["epochs"], small["dropout"], small["patience"]) == (40, 0.2, 0)
    assert (small["adversarial"], small["optimizer"]["outer"]) == (0.15, 6)
    assert published["epochs"] == 4 and "dropout" not in published
    assert zhima.load(tmp_path / "small").backbone.config.dropout == 0.1


def test_alberts_embeddings_learn_faster_by_as_much_as_they_grew(corpus, tmp_path):
    albert = zhima.pretrain(corpus, tmp_path / "base", **corpora.small("albert", steps=0)).backbone
    parameters = dict(albert.named_parameters("backbone"))

    def faster(tokens_a_row):
        advised = advice_for(albert, False).settings_for(tokens_a_row, False, True)["optimizer"]
        groups = optimizer_for(parameters, OptimizerSettings(**advised)).param_groups
        scales = {id(p): group["scale"] for group in groups for p in group["params"]}
        return {name.split(".")[-2]: scales[id(p)] for name, p in parameters.items() if scales[id(p)] != 1}

    assert faster(10) == {"words": 6}
    albert.words.weight.data.fill_(0.11)
    assert faster(10) == {"words": 30, "positions": 5, "segments": 5}
    assert faster(100) == {}


def test_a_small_model_learns_the_one_word_that_tells_in_a_long_text(tmp_path):
    def rows(count, seed):
        rng, made = random.Random(seed), []
        for label in ["refund", "parcel"] * (count // 2):
            words = [*rng.choices(["the", "and", "of", "to"], k=100), label]
            made.append({"text": " ".join(rng.sample(words, len(words))), "label": label})
        return made

    texts = [{"text": row["text"]} for row in rows(40, 0)]
    zhima.pretrain(texts, tmp_path / "base", **corpora.small("bert", steps=0, length=128))
    model = zhima.train(rows(40, 0), tmp_path / "m", model=tmp_path / "base", batch_size=8, steps=100)
    assert model.evaluate(rows(60, 1)).accuracy > 0.9

    # Many epochs on such texts have the usual rates, and a run that is told its length has the high ones.
    zhima.train(rows(20, 0), tmp_path / "long", model=tmp_path / "base")
    told, long = (read_config(tmp_path / f"{name}.run/run.toml") for name in ("m", "long"))
    assert (told["lr"], told["optimizer"]["outer"]) == (3 * long["lr"], 6)
    assert (long["lr"], long["optimizer"]["outer"]) == (model.backbone.fine_tuning_rate, 1)


def test_held_out_rows_are_learned_only_after_their_last_score(bert, tmp_path, monkeypatch):
    drawn, scored, counts = [], [], HeadObjective.counts
    monkeypatch.setattr(HeadObjective, "counts", lambda self, rows: drawn.append(rows) or counts(self, rows))
    how = {"model": bert, "steps": 10, "refit": 0.4, "held_out": 0.2, "keep": "last", "eval_every": 4}
    zhima.train(tiny.rows(40), tmp_path / "m", callback=scored.append, **how)
    record = json.loads((tmp_path / "m/zhima.json").read_text())["training"]
    train = 40 - record["scored_rows"]
    assert max(map(max, drawn[:6])) == train - 1 and max(map(max, drawn[6:])) == 39
    scores = {x["step"]: x["accuracy"] for x in scored if "accuracy" in x}
    assert list(scores) == [0, 4, 6] and record["accuracy"] == scores[6]
    assert (record["refitted"], record["best_step"]) == (True, 10)
    assert zhima.load(tmp_path / "m").evaluate(tiny.rows(40)).seen_rows == 40


@pytest.mark.parametrize("step", [5, 6, 8])
def test_a_refit_resumes_with_the_same_bits(bert, tmp_path, monkeypatch, step):
    how = {"model": bert, "steps": 10, "refit": 0.4, "keep": "last", "adversarial": 0.1}
    how["optimizer"] = {"outer": 3, "embeddings": 2}
    zhima.train(tiny.rows(40), tmp_path / "whole", **how)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, step, HeadObjective)
        zhima.train(tiny.rows(40), tmp_path / "part", **how)
    zhima.train(tiny.rows(40), tmp_path / "part", resume=True, **how)
    assert outcome(tmp_path / "part") == outcome(tmp_path / "whole")


def test_settings_that_cannot_apply_are_refused(bert, folder_of, tmp_path):
    with pytest.raises(SettingsError, match="refit"):
        zhima.train(tiny.rows(40), tmp_path / "m", model=bert, refit=0.3, minutes=1)
    with pytest.raises(SettingsError, match="adversarial"):
        zhima.train(tiny.rows(40), tmp_path / "m", model=folder_of("elmo"), adversarial=0.1)


@pytest.mark.parametrize(("recipe", "expected"), [("bert", "bf16"), ("elmo", "fp32")])
def test_a_cpu_with_fast_bf16_uses_it_for_all_but_elmo(corpus, tmp_path, monkeypatch, recipe, expected):
    monkeypatch.setattr("zhima.nn.backbone.fast_at_bf16", lambda device: True)
    zhima.pretrain(corpus, tmp_path / "base", **corpora.small(recipe, steps=0) | {"precision": None})
    zhima.train(tiny.rows(40), tmp_path / "tuned", model=tmp_path / "base", epochs=0)
    for name in ("base", "tuned"):
        assert read_config(tmp_path / f"{name}.run/run.toml")["precision"] == expected


def test_short_texts_fill_a_batch_unless_its_size_is_given(tmp_path):
    rows = [{"text": f"{row['text']} {i}"} for i, row in enumerate(tiny.rows(3600))]
    for name, how, expected in (("filled", {}, (64, 0.002828)), ("given", {"batch_size": 32}, (32, 0.002))):
        zhima.pretrain(rows, tmp_path / name, recipe="bert", steps=0, dev_tokens=64, **how)
        settings = read_config(tmp_path / f"{name}.run/run.toml")
        assert (settings["batch_size"], settings["lr"]) == expected
