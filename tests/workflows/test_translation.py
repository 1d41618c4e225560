"""Training the encoder-decoder, and translating with it."""

import json
import tomllib

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
from parity import assert_close
from task_data import rows

import zhima
from zhima import nn
from zhima.checkpoints.weights import read_tensors
from zhima.nn.softmax import softmax_loss
from zhima.objectives.translation import TranslationObjective
from zhima.storage.runs import run_folder
from zhima.trainer.schedule import ByTokens, Schedule
from zhima.trainer.step import accumulate
from zhima.workflows.train import translation_defaults
from zhima.workflows.train.settings import Settings

SMALL = {"width": 48, "feed_forward": 96, "layers": 1, "decoder_layers": 1, "dropout": 0.0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("translator")
    zhima.train(rows("translate", 1500), out, task="translate", steps=500, backbone=SMALL, precision="fp32")
    return out


def test_it_learns_to_translate_into_chinese(folder):
    model = zhima.load(folder)
    scored = model.evaluate(rows("translate", 100, seed=1))
    assert scored.bleu > 90 and scored.chrf > 90 and "tok:zh" in scored.signature
    assert [x.translation for x in model.predict(["drei  eins fünf", "", " \n"])] == ["三一五", "", ""]


@pytest.mark.parametrize("beams", [1, 4])
def test_a_translation_does_not_depend_on_its_batch(folder, beams):
    model, texts = zhima.load(folder), [row["source"] for row in rows("translate", 12, seed=2)] + ["🙂 Oslo"]
    assert model.predict(texts, beams=beams) == [model.predict(text, beams=beams)[0] for text in texts]


def test_a_long_text_goes_by_lines_and_sentences(folder):
    model, lines = zhima.load(folder), [row["source"] for row in rows("translate", 60, seed=3)]
    expected = "\n\n".join(result.translation for result in model.predict(lines))
    assert model.predict("\n\n".join(lines))[0].translation == expected
    assert model.predict("eins zwei " * 1000)[0].translation


def test_line_aligned_files_on_the_command_line(folder, run, tmp_path):
    for name, seed in (("train", 4), ("dev", 5)):
        for side in ("source", "target"):
            lines = "".join(row[side] + "\n" for row in rows("translate", 30, seed))
            (tmp_path / f"{name}.{side}").write_text(lines, encoding="utf-8")
    files = "train.source", "--target", "train.target"
    assert json.loads(run("data", *files, "--json")).items() >= {"task": "translate", "rows": 30}.items()
    dev = "--dev", "dev.source", "--dev-target", "dev.target"
    summary = json.loads(run("train", *files, *dev, "--model", folder, "--steps", 2, "--out", "m", "--json"))
    assert summary["bleu"] > 80 and summary["scored_by"] == "dev"
    files = "dev.source", "--target", "dev.target"
    assert json.loads(run("evaluate", "m", *files, "--json"))["bleu"] > 80
    assert "chrf" in run("evaluate", "m", *files, "--beams", 2, "--length-penalty", 1)
    assert len(run("predict", "m", "dev.source").splitlines()) == 30
    assert json.loads(run("predict", "m", "--text", "zwei eins")) == {"translation": "二一"}


def test_another_kind_of_model_is_refused(bert, tmp_path):
    with pytest.raises(zhima.ZhimaError, match="not a translator"):
        zhima.train(rows("translate"), tmp_path, task="translate", model=bert)


def test_pairs_that_are_too_long_are_reported(tmp_path, capsys):
    data = [*rows("translate", 30), {"source": "eins " * 100, "target": "一"}]
    zhima.train(data, tmp_path, dev=data[:3], task="translate", steps=1, backbone=SMALL | {"positions": 32})
    assert "Left out 1 pairs that are over 32 tokens long: 'eins eins" in capsys.readouterr().err


def test_the_saved_model_is_the_mean_of_the_last_checkpoints(tmp_path):
    settings = {"steps": 40, "average": 2, "keep": "last", "save_every": 1, "backbone": SMALL}
    zhima.train(rows("translate", 30), tmp_path, task="translate", **settings)
    assert json.loads((tmp_path / "zhima.json").read_text())["training"]["averaged"] == 2
    states = [
        read_tensors(path) for path in sorted(run_folder(tmp_path).glob("checkpoints/*/state.safetensors"))
    ]
    for name, x in read_tensors(tmp_path / "model.safetensors").items():
        before, last = (state[f"weights/backbone.{name}"] for state in states)
        torch.testing.assert_close(x, (before + last) / 2)
    assert not torch.equal(before, last)
    assert (
        tomllib.loads((run_folder(tmp_path) / "run.toml").read_text())["optimizer"]["decay"] == "inverse-sqrt"
    )


@pytest.mark.parametrize("with_bias", [False, True])
def test_label_smoothing_spreads_a_tenth_over_the_other_tokens(with_bias):
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in ((9, 6), (11, 6), (11,)))
    labels, given = torch.randint(11, (9,)), (x, weight, bias)[: 2 + with_bias]
    targets = torch.full((9, 11), 0.1 / 10).scatter(1, labels[:, None], 0.9)
    ours = softmax_loss(x, weight, bias if with_bias else None, labels, 0.1)
    theirs = F.cross_entropy(F.linear(*given), targets, reduction="sum")
    assert_close(ours, theirs)
    for a, b in zip(torch.autograd.grad(ours, given), torch.autograd.grad(theirs, given), strict=True):
        assert_close(a, b)


def test_any_split_of_a_batch_gives_the_loss_of_its_pairs_one_by_one():
    model = tiny.scramble(nn.Transformer(nn.TransformerConfig(vocab_size=20, heads=4, **SMALL)))
    rng = np.random.default_rng(0)
    pairs = [(rng.integers(1, 20, a), rng.integers(1, 20, b)) for a, b in ((3, 1), (1, 2), (9, 6), (4, 12))]
    total = 0
    for source, target in pairs:
        states = model.decode(nn.Batch.of([[0, *target]]), nn.Batch.of([[*source, 0]]))
        total += F.cross_entropy(model.logits(states), torch.tensor([*target, 0]), reduction="sum") / 25
    expected = torch.cat([g.flatten() for g in torch.autograd.grad(total, list(model.parameters()))])
    ended = [(np.append(source, 0), np.append(target, 0)) for source, target in pairs]
    for budget in (1000, 12, 1):
        model.zero_grad()
        assert_close(accumulate(TranslationObjective(model, ended, 0, 0), range(4), budget)["loss"], total)
        assert_close(torch.cat([p.grad.flatten() for p in model.parameters()]), expected)


def test_base_is_the_papers_model_and_schedule(monkeypatch):
    monkeypatch.setattr("zhima.inference.memory._free_bytes", lambda device: 1 << 34)
    with torch.device("meta"):
        model = nn.Transformer(nn.TransformerConfig(vocab_size=37_000, **translation_defaults.SIZES["base"]))
    assert sum(p.numel() for p in model.parameters()) == pytest.approx(65e6, rel=0.04)
    settings = translation_defaults.for_model(Settings(steps=100_000), model, 4_500_000, 10**8)
    assert (settings.batch_tokens, settings.label_smoothing, settings.average) == (50_000, 0.1, 5)
    assert (settings.optimizer.betas, settings.optimizer.eps) == ((0.9, 0.98), 1e-9)
    for step in (100, 4000, 9000, 100_000):
        ours = settings.lr * Schedule(settings, 1).rate(step / 100_000)
        assert ours == pytest.approx(512**-0.5 * min(step**-0.5, step * 4000**-1.5), rel=0.01)


def test_token_batches_fit_the_budget_and_hold_each_row_once_an_epoch():
    sizes = np.random.default_rng(0).integers(2, 12, 500)
    schedule = ByTokens(Settings(epochs=2), sizes.tolist(), 100, 1)
    batches = [schedule.batch(step) for step in range(schedule.steps)]
    first, second = batches[: schedule.epoch], batches[schedule.epoch :]
    assert all(sorted(np.concatenate(epoch)) == list(range(500)) for epoch in (first, second))
    assert max(sizes[batch].sum() for batch in batches) <= 100 < 1.1 * sizes.sum() / schedule.epoch
    assert not {*map(frozenset, first)} & {*map(frozenset, second)}
