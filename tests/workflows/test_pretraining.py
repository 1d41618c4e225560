"""Pretraining from the outside: what it makes, how it resumes, and what it refuses."""

import gzip
import json
import subprocess
import sys
import time
import tomllib
from dataclasses import replace

import corpora
import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from marks import slow_except
from parity import assert_close
from resuming import interrupt_at, outcome
from safetensors.torch import load_file

import zhima
from zhima import recipes
from zhima.cli import main
from zhima.errors import Interrupted
from zhima.nn.attention import attention_weights
from zhima.storage.runs import run_folder
from zhima.trainer import loop
from zhima.workflows.pretrain.objective import RecipeObjective
from zhima.workflows.pretrain.sizes import ARCHITECTURES, shape

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    return stop.value.code, out, err


@pytest.mark.parametrize("name", corpora.NAMES)
def test_each_recipe_learns_and_goes_straight_into_train(corpus, tmp_path, capsys, name):
    rows = [{"text": "The red fox ran far. A blue jay sang now. " * 10}] * 12
    # For a word to be learned, it must be in different sentences.
    rows += [{"text": f"The red fox ran far, A blue jay sang now {letter}."} for letter in "abcdef"]
    zhima.pretrain(rows, tmp_path / "base", dev=rows[:1], **corpora.small(name, steps=80, lr=1e-2))
    record = corpora.record(tmp_path / "base")
    assert record["dev_loss"] < record["unigram_loss"] - 0.3
    assert record["steps"] == 80 and 0.5 < record["tokens"] / (80 * 6 * 32) <= 1

    capsys.readouterr()
    model = zhima.train(tiny.rows(), tmp_path / "task", model=tmp_path / "base", steps=2)
    assert model.predict("herd " * 100)[0].label in tiny.TOPICS
    assert "flatter" not in capsys.readouterr().err
    assert not [key for key in load_file(tmp_path / "task/model.safetensors") if "pretraining" in key]


@pytest.mark.parametrize("name", corpora.NAMES)
def test_heads_survive_saving_and_the_config_repeats_the_run(corpus, tmp_path, capsys, name):
    settings = corpora.small(name, steps=3)
    zhima.pretrain(corpus, tmp_path / "a", **settings)
    zhima.pretrain(corpus, tmp_path / "b", config=tmp_path / "a.run/run.toml")
    assert outcome(tmp_path / "b") == outcome(tmp_path / "a")

    del settings["backbone"]
    zhima.pretrain(corpus, tmp_path / "c", model=tmp_path / "a", **settings | {"steps": 0, "seed": 5})
    assert "lacks" not in capsys.readouterr().err
    assert outcome(tmp_path / "c")[0] == outcome(tmp_path / "a")[0]
    assert corpora.record(tmp_path / "c")["dev_loss"] == corpora.record(tmp_path / "a")["dev_loss"]


@pytest.mark.parametrize("name", [name for name in corpora.NAMES if name != "elmo"])
def test_transformers_opens_the_result(corpus, tmp_path, name):
    ours = zhima.pretrain(corpus, tmp_path, recipe=name, steps=1, batch_size=2, dev_tokens=64)
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path)("New Tarsus ba.", return_tensors="pt")
    assert_close(
        ours.encode("New Tarsus ba.")[0].layers[-1], hf.AutoModel.from_pretrained(tmp_path)(**inputs)[0][0]
    )


def test_the_scores_are_nats_on_hidden_targets(corpus, tmp_path):
    dev = corpora.write(tmp_path / "dev.txt", documents=2, seed=9)
    settings = corpora.small("spanbert", steps=5, dev_tokens=10_000)
    zhima.pretrain(corpus, tmp_path / "out", dev=dev, **settings)
    theirs, record = (
        hf.AutoModelForMaskedLM.from_pretrained(tmp_path / "out"),
        corpora.record(tmp_path / "out"),
    )
    feed = corpora.feed(corpus, **settings, dev=dev)
    held = corpora.feed(dev, recipe="spanbert", model=tmp_path / "out", length=32, dev=dev).fixed(10_000)
    log_p = [theirs(torch.tensor(x.fed[None])).logits[0].log_softmax(1)[x.targets, x.labels] for x in held]
    assert record["dev_loss"] == pytest.approx(-torch.cat(log_p).mean().item(), rel=1e-5)
    counts = np.bincount(feed.source.corpus.ids, minlength=theirs.config.vocab_size) + 1
    labels = np.concatenate([x.labels for x in held])
    assert record["unigram_loss"] == pytest.approx(-np.log(counts[labels] / counts.sum()).mean())


@pytest.mark.parametrize(
    ("name", "lacking"),
    [("bert", "sentence-pair and token heads"), ("spanbert", "span boundary and token heads")],
)
def test_continuing_minilm_makes_the_heads_that_it_lacks(corpus, tmp_path, capsys, name, lacking):
    settings = {"steps": 2, "batch_size": 2, "length": 32, "dev_tokens": 64}
    model = zhima.pretrain(corpus, tmp_path, recipe=name, model=tiny.MINILM, **settings)
    assert f"lacks the {lacking}" in capsys.readouterr().err
    assert model.fill_mask("a [MASK] b")[0].masks
    assert float(model.embed("my card")[0] @ zhima.load(tiny.MINILM).embed("my card")[0]) > 0.9


@pytest.mark.parametrize("kind", [*tiny.FOREIGN, "elmo"])
def test_every_family_can_be_continued(folder_of, corpus, tmp_path, kind):
    name = {"openai-gpt": "gpt"}.get(kind, kind if kind in corpora.NAMES else "bert")
    settings = {"recipe": name, "steps": 1, "batch_size": 2, "dev_tokens": 64}
    before = zhima.load(folder_of(kind)).embed("two")
    after = zhima.pretrain(corpus, tmp_path / "a", model=folder_of(kind), **settings).embed("two")
    assert 0 < np.abs(after - before).max() < 0.5


def test_parts_mix_and_a_masker_of_ones_own_is_used(corpus, tmp_path):
    class EveryOther(recipes.Masker):
        step: int = 2

        def choose(self, text, rng):
            return np.arange(len(text)) % self.step == 0

    recipe = replace(recipes.SPANBERT, architecture="albert", masker=EveryOther())
    shown = zhima.preview(corpus, recipe=recipe, masker={"step": 3})["examples"][0]
    assert shown["targets"] == list(range(3, len(shown["tokens"]) - 1, 3))
    model = zhima.pretrain(corpus, tmp_path, **corpora.small("albert", steps=2) | {"recipe": recipe})
    assert isinstance(model.backbone, zhima.nn.Albert)
    assert "zhima.pretraining.boundary.bias" in load_file(tmp_path / "model.safetensors")


def test_a_masker_that_answers_with_places_is_refused(corpus):
    class Places(recipes.Masker):
        def choose(self, text, rng):
            return np.array([1, 2])

    with pytest.raises(zhima.ZhimaError, match="one bool for each token"):
        zhima.preview(corpus, recipe=replace(recipes.BERT, masker=Places()))


def test_set_reaches_the_model_the_recipe_and_the_optimiser(corpus, tmp_path, capsys):
    changes = "backbone.sharing=attention masker.kind=Spans masker.p=0.3"
    changes += " objective.replacement=unigram optimizer.kind=lamb"
    flags = [f"--set={change}" for change in changes.split()]
    status, out, _ = run(
        capsys, "pretrain", corpus, "--recipe=albert", "--steps=2", "--out", tmp_path, "--json", *flags
    )
    assert status == 0 and {"steps", "tokens", "dev_loss", "unigram_loss"} <= json.loads(out).keys()
    stored = tomllib.loads((run_folder(tmp_path) / "run.toml").read_text())
    assert stored["masker"] == {"kind": "Spans", "rate": 0.15, "p": 0.3, "longest": 10}
    assert (stored["objective"]["replacement"], stored["optimizer"]["kind"]) == ("unigram", "lamb")
    assert zhima.load(tmp_path).backbone.config.sharing == "attention"


@pytest.mark.parametrize("name", corpora.NAMES)
def test_the_papers_own_settings_run(corpus, tmp_path, name):
    zhima.pretrain(
        corpus, tmp_path, **corpora.small(name, preset="paper", size="tiny", steps=2, vocab_size=300)
    )
    stored = tomllib.loads((run_folder(tmp_path) / "run.toml").read_text())
    assert (stored["lr"], stored["start"]) == (recipes.RECIPES[name].paper["lr"], "normal")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_sizes_grow(architecture):
    kind, config = ARCHITECTURES[architecture]
    counts = []
    for size in ("tiny", "mini", "small", "base", "large"):
        fields = shape(architecture, size) | ({} if architecture == "elmo" else {"vocab_size": 30_522})
        with torch.device("meta"):
            backbone = kind(config(**fields))
        counts.append(sum(p.numel() for p in backbone.parameters()))
        assert fields.get("embedding_width", 0) < backbone.width
    assert counts == sorted(counts)
    published = {"bert": 109e6, "albert": 11.2e6, "elmo": 93.6e6}.get(architecture)
    assert published is None or counts[3] == pytest.approx(published, rel=0.01)


@pytest.mark.parametrize(
    ("name", "offsets"),
    [("bert", [-1, 1]), ("albert", [-1, 1]), ("xlnet", [-1, 1]), ("gpt", [-1, -2]), ("gpt2", [-1, -2])],
)
def test_a_new_models_heads_start_on_neighbours(corpus, monkeypatch, name, offsets):
    backbone = corpora.built(corpus, recipe=name)[0].network.backbone.eval()
    seen, attend = [], zhima.nn.attention.attend

    def watched(q, k, v, bias, p):
        seen.append(attention_weights(q.transpose(1, 2), k.transpose(1, 2), bias)[0])
        return attend(q, k, v, bias, p)

    monkeypatch.setattr(zhima.nn.attention, "attend", watched)
    backbone(zhima.nn.Batch.of([np.arange(5, 69)]))
    assert all(seen[0][head].diagonal(offset).mean() > 0.3 for head, offset in enumerate(offsets))


@pytest.mark.parametrize("length", [7, 9])
@pytest.mark.parametrize("name", corpora.NAMES)
def test_the_shortest_length_and_an_odd_batch(corpus, tmp_path, name, length):
    zhima.pretrain(corpus, tmp_path, **corpora.small(name, steps=4, length=length, batch_size=length - 6))
    assert 0 < corpora.record(tmp_path)["dev_loss"] < 10


@pytest.mark.parametrize("name", corpora.NAMES)
def test_resuming_is_bit_exact_mid_epoch_and_at_an_epochs_end(tmp_path, monkeypatch, name):
    corpus = corpora.write(tmp_path / "notes.txt", documents=4)
    epoch = corpora.feed(corpus, **corpora.small(name)).epoch
    end = -(-epoch // 6)
    settings = corpora.small(name, steps=end + 4, eval_every=3, resume=True)
    zhima.pretrain(corpus, tmp_path / "whole", **settings)
    for step in (2, end, end + 1):
        with monkeypatch.context() as patch, pytest.raises(Interrupted, match=f"after step {step}"):
            interrupt_at(patch, step)
            zhima.pretrain(corpus, tmp_path / "broken", **settings)
    monkeypatch.setenv("ZHIMA_CACHE", str(tmp_path / "another machine"))
    zhima.pretrain(corpus, tmp_path / "broken", **settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_xlnet_resumes_differently_without_its_memory(corpus, tmp_path, monkeypatch):
    settings = corpora.small("xlnet", steps=6, resume=True)
    zhima.pretrain(corpus, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 3)
        zhima.pretrain(corpus, tmp_path / "broken", **settings)
    restore = loop.Trainer._restore

    def forgetting(self, tensors):
        restore(self, {key: x * ("memory" not in key) for key, x in tensors.items()})

    monkeypatch.setattr(loop.Trainer, "_restore", forgetting)
    zhima.pretrain(corpus, tmp_path / "broken", **settings)
    assert outcome(tmp_path / "broken")[0] != outcome(tmp_path / "whole")[0]


@posix
@pytest.mark.parametrize("name", slow_except(corpora.NAMES, "xlnet"))
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(corpus, tmp_path, name):
    settings = corpora.small(name, steps=40, save_every=3, resume=True, threads=torch.get_num_threads())
    program = f"import zhima; zhima.pretrain({str(corpus)!r}, {str(tmp_path / 'broken')!r}, **{settings!r})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(tmp_path.glob("broken.run/checkpoints/step-*[0-9]")):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -9 and not (tmp_path / "broken/zhima.json").exists()
    for folder in ("broken", "whole"):
        zhima.pretrain(corpus, tmp_path / folder, **settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_resuming_needs_the_same_corpus_and_settings(corpus, tmp_path, monkeypatch, capsys):
    settings = corpora.small("bert", steps=6, resume=True)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 3)
        zhima.pretrain(corpus, tmp_path / "run", **settings)
    for _ in ("unfinished", "finished"):
        with pytest.raises(zhima.ZhimaError, match="other data"):
            zhima.pretrain(corpora.write(tmp_path / "other.txt", seed=1), tmp_path / "run", **settings)
        with pytest.raises(zhima.ZhimaError, match=r"masker\.rate was 0\.15, not 0\.2"):
            zhima.pretrain(corpus, tmp_path / "run", masker={"rate": 0.2}, **settings)
        zhima.pretrain(corpus, tmp_path / "run", **settings)
    assert "already finished" in capsys.readouterr().err


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_state(corpus, tmp_path, monkeypatch):
    settings = corpora.small("bert", steps=10, save_every=2, resume=True)
    losses = RecipeObjective.losses

    def poisoned(self, rows, budget):
        return {
            name: x * (torch.nan if min(rows) >= 30 else 1) for name, x in losses(self, rows, budget).items()
        }

    with (
        monkeypatch.context() as patch,
        pytest.raises(zhima.ZhimaError, match=r"step 6.*step-00000004 is kept"),
    ):
        patch.setattr(RecipeObjective, "losses", poisoned)
        zhima.pretrain(corpus, tmp_path, **settings)
    assert not (tmp_path / "zhima.json").exists()
    assert all(
        x.isfinite().all()
        for x in load_file(run_folder(tmp_path) / "checkpoints/step-00000004/state.safetensors").values()
    )
    zhima.pretrain(corpus, tmp_path, lr=1e-4, **settings)
    assert corpora.record(tmp_path)["steps"] == 10


def test_a_rate_that_is_far_too_high_saves_no_model(corpus, tmp_path):
    with pytest.raises(zhima.ZhimaError, match="smaller lr="):
        zhima.pretrain(corpus, tmp_path, **corpora.small("gpt", steps=5, lr=1e30))
    assert not (tmp_path / "zhima.json").exists()


@pytest.mark.parametrize("share", [1e-9, 1.0])
def test_a_corpus_too_big_for_the_time_is_sampled_and_resumes_on_that_sample(
    tmp_path, monkeypatch, capsys, share
):
    corpus = corpora.write(tmp_path / "big.txt", documents=400)
    monkeypatch.setattr("zhima.workflows.pretrain.corpus._TIME_TO_TOKENISE", share)
    monkeypatch.setattr("zhima.workflows.pretrain.corpus._MOST_TIME_TO_TOKENISE", 0)
    settings = corpora.small("gpt2", minutes=10, resume=True)
    for step in (2, 4):
        with monkeypatch.context() as patch, pytest.raises(Interrupted, match=f"after step {step}"):
            interrupt_at(patch, step)
            zhima.pretrain(corpus, tmp_path / "run", **settings)
        assert "so it is sampled" in capsys.readouterr().err
        monkeypatch.setenv("ZHIMA_CACHE", str(tmp_path / "another machine"))
        monkeypatch.setattr("zhima.workflows.pretrain.corpus._MOST_TIME_TO_TOKENISE", 1)


def test_a_timed_run_samples_all_of_a_big_gzip_file(tmp_path, monkeypatch, capsys):
    lines = [f"{end} {text}\n" for end in ("Early", "Late") for text in corpora.sentences(3000, end)]
    (tmp_path / "big.gz").write_bytes(gzip.compress("".join(lines).encode()))
    monkeypatch.setattr("zhima.workflows.pretrain.corpus._BYTES_READ_A_MINUTE", 3000)
    monkeypatch.setattr("zhima.workflows.pretrain.defaults.most_epochs", lambda settings: 1)
    zhima.pretrain(tmp_path / "big.gz", tmp_path / "run", **corpora.small("gpt2", minutes=5))
    assert "evenly spread" in capsys.readouterr().err and corpora.record(tmp_path / "run")["sampled"]
    assert {"Early", "Late"} <= json.loads((tmp_path / "run/tokenizer.json").read_bytes())["model"][
        "vocab"
    ].keys()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"Hello there.\n", "too small"),
        (np.random.default_rng(0).bytes(9999), "not"),
    ],
    ids=["empty", "blank", "tiny", "binary"],
)
@pytest.mark.parametrize("name", ["bert", "xlnet", "gpt2", "elmo"])
def test_a_corpus_that_is_no_use_gets_a_clear_error(tmp_path, capsys, name, content, said):
    (tmp_path / "notes.txt").write_bytes(content)
    status, out, err = run(
        capsys, "pretrain", tmp_path / "notes.txt", "--recipe", name, "--out", tmp_path / "out"
    )
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("error: ") and "notes.txt" in err.splitlines()[-1] and said in err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "Name a recipe="),
        ({"recipe": "roberta"}, "no recipe 'roberta'"),
        ({"recipe": "gpt", "model": "bert"}, "needs a GPT.*bert, ernie, spanbert, albert"),
        ({"recipe": "bert", "model": "gpt2"}, "needs a BERT"),
        ({"recipe": "xlnet", "model": "elmo"}, "needs an XLNet"),
        ({"recipe": "bert", "model": "transformer"}, "No recipe pretrains"),
        ({"recipe": "bert", "model": "bert", "size": "mini"}, "cannot go with model="),
        ({"recipe": "bert", "model": "bert", "length": 65}, "only 64 positions"),
        ({"recipe": "bert", "size": "huge"}, "size"),
        ({"recipe": "bert", "tokenizer": "wordpeace"}, "wordpiece"),
        ({"recipe": "elmo", "examples.kind": "Lanes"}, "ELMo lacks"),
        ({"recipe": "elmo", "backbone.characters": 3}, "wider"),
        ({"recipe": "bert", "tokenizer": "byte-bpe"}, "mask token"),
        ({"recipe": "bert", "tokenizer": "words"}, "only with each other"),
        ({"recipe": "bert", "masker.rate": 2}, r"masker\.rate"),
        ({"recipe": "bert", "masker.p": 0.2}, r"no setting 'masker\.p'"),
        ({"recipe": "bert", "masker.kind": "Nothing"}, "Spans"),
        ({"recipe": "bert", "backbone.heads": 3}, "do not divide"),
        ({"recipe": "gpt", "masker.kind": "Spans"}, "takes no masker"),
        ({"recipe": "gpt", "masker.rate": 0.2}, "takes no masker"),
        ({"recipe": "gpt", "examples.kind": "NextSentence"}, "no loss for the pairs"),
        ({"recipe": "ernie", "terms": "absent.txt"}, r"absent\.txt"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(folder_of, corpus, tmp_path, settings, said):
    settings = {key: folder_of(x) if key == "model" else x for key, x in settings.items()}
    with pytest.raises(zhima.ZhimaError, match=said):
        zhima.pretrain(corpus, tmp_path / "out", **settings)
    assert not (tmp_path / "out.run/run.toml").exists()


@pytest.mark.parametrize("name", corpora.NAMES)
def test_preview_shows_what_training_is_fed(corpus, tmp_path, capsys, monkeypatch, name):
    fed, example = [], RecipeObjective.example
    monkeypatch.setattr(
        RecipeObjective, "example", lambda self, row: fed.append((self, row)) or example(self, row)
    )
    zhima.pretrain(corpus, tmp_path, recipe=name, dev=corpus, steps=1, dev_tokens=64)
    task = fed[0][0]
    stage = ["--stage", "basic"] * (name == "ernie")
    status, out, _ = run(capsys, "preview", corpus, "--recipe", name, "--count", 4, "--json", *stage)
    shown = json.loads(out)["examples"]
    assert (status, len(shown)) == (0, 4)
    for x, real in zip(shown, map(task.example, range(4)), strict=True):
        assert x["inputs"] == task.feed.source.encoder.names(real.fed, task.feed.source.corpus.rare)
        assert (x["targets"], x["pair_label"]) == (real.targets.tolist(), real.pair_label)
    assert "of tokens are targets" in run(capsys, "preview", corpus, "--recipe", name)[1]


def test_preview_prints_text_as_text(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("[bold red]x[/] \x1b[2J y [/nothing] " * 5)
    status, out, _ = run(capsys, "preview", tmp_path / "notes.txt", "--recipe", "elmo")
    assert status == 0 and "\x1b" not in out and "/nothing" in out
    assert zhima.preview(tmp_path / "notes.txt", recipe="ernie")["stage"] == "entity"


def test_ernies_stages_take_equal_turns(corpus, tmp_path, monkeypatch):
    stages, choose = [], recipes.Units.choose
    monkeypatch.setattr(
        recipes.Units, "choose", lambda self, *x: stages.append(self.stages) or choose(self, *x)
    )
    zhima.pretrain(corpus, tmp_path, **corpora.small("ernie", steps=9, batch_size=1))
    assert stages[-9:] == [(stage,) for stage in ("basic", "phrase", "entity") for _ in range(3)]


def test_recomputing_activations_changes_nothing(corpus, tmp_path):
    for name in ("albert", "xlnet", "elmo"):
        for on in (False, True):
            zhima.pretrain(corpus, tmp_path / f"{name}{on}", **corpora.small(name, steps=3, recompute=on))
        assert outcome(tmp_path / f"{name}True") == outcome(tmp_path / f"{name}False")


def test_a_folder_may_hold_the_dev_file_and_the_run_beside_the_corpus(tmp_path, monkeypatch, capsys):
    notes, dev = corpora.write(tmp_path / "notes.txt"), corpora.write(tmp_path / "dev.txt", seed=1)
    settings = corpora.small("bert", steps=3, resume=True, dev=dev)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 1)
        zhima.pretrain(tmp_path, tmp_path / "runs/a", **settings)
    zhima.pretrain(tmp_path, tmp_path / "runs/a", **settings)
    zhima.pretrain(notes, tmp_path / "runs/b", **settings)
    assert outcome(tmp_path / "runs/a") == outcome(tmp_path / "runs/b")
    assert "flatter" not in capsys.readouterr().err
    zhima.pretrain([notes, dev], tmp_path / "runs/c", **settings)
    assert "flatter" in capsys.readouterr().err
    with pytest.raises(zhima.ZhimaError, match="another out="):
        zhima.pretrain(tmp_path, tmp_path, **settings)


def test_a_plain_dev_file_goes_with_a_table_and_a_foreign_one_warns(tmp_path, capsys):
    (tmp_path / "dev.txt").write_text("我喜欢北京。" * 50, encoding="utf-8")
    rows = [{"a": text, "b": text} for text in corpora.sentences(100)]
    zhima.pretrain(
        rows, tmp_path / "out", dev=tmp_path / "dev.txt", text_column="b", **corpora.small("gpt", steps=1)
    )
    assert "outside the vocabulary" in capsys.readouterr().err


def test_a_short_text_with_no_stops_is_mostly_trained_on(tmp_path):
    rows = [{"text": " ".join(corpora.sentences(80)).replace(".", "")}]
    zhima.pretrain(rows, tmp_path, **corpora.small("gpt", steps=1))
    assert corpora.record(tmp_path)["corpus_tokens"] > 500


def test_a_stored_pair_head_calls_a_true_pair_0_whatever_the_recipe(corpus, tmp_path):
    zhima.pretrain(corpus, tmp_path, **corpora.small("bert", steps=2))
    bert, ernie = (
        corpora.built(corpus, recipe=name, model=tmp_path)[0].network.heads["pair"]
        for name in ("bert", "ernie")
    )
    assert torch.equal(bert.output.weight, ernie.output.weight.flip(0))


def test_a_run_that_does_harm_does_not_replace_its_own_base(corpus, tmp_path):
    zhima.pretrain(corpus, tmp_path, **corpora.small("bert", steps=2))
    before = outcome(tmp_path)
    with pytest.raises(zhima.ZhimaError, match="not replaced"):
        zhima.pretrain(corpus, tmp_path, recipe="bert", model=tmp_path, lr=0.5, steps=3, overwrite=True)
    assert outcome(tmp_path) == before


def test_a_new_model_trains_with_no_dropout_and_is_saved_with_the_usual(corpus, tmp_path):
    network = corpora.built(corpus, recipe="bert")[0].network
    assert {x.p for x in network.modules() if isinstance(x, torch.nn.Dropout)} == {0}
    assert zhima.pretrain(corpus, tmp_path, recipe="bert", steps=0).backbone.config.dropout == 0.1


def test_defaults_do_not_override_a_part_of_ones_own(corpus):
    recipe = replace(recipes.ELMO, objective=recipes.BidirectionalLm(negatives=64))
    assert corpora.feed(corpus, recipe=recipe).objective.negatives == 64
    assert isinstance(
        corpora.feed(corpus, recipe="ernie", preset="paper", masker={"kind": "Spans"}).masker, recipes.Spans
    )


def test_a_new_model_may_take_its_tokenizer_from_another(bert, corpus):
    assert corpora.feed(corpus, recipe="bert", tokenizer=bert).source.encoder.size == len(tiny.VOCABULARY)


@pytest.mark.parametrize("name", ["bert", "spanbert", "gpt2", "xlnet", "elmo"])
def test_dev_loss_is_in_nats_whatever_the_objective_minimises(name, corpus, tmp_path):
    usual = recipes.RECIPES[name]

    class Halved(type(usual.objective)):
        def losses(self, network, examples, step):
            half = super().losses(network, examples, step)["tokens"] / 2
            return {"tokens": half, "own": half}

        def weights(self):
            return {"own": 3.0}

        def counts(self, examples):
            return {"own": 1}

    own = replace(usual, objective=Halved(**dict(usual.objective)))
    for out, recipe in (("usual", usual), ("own", own)):
        zhima.pretrain(corpus, tmp_path / out, **corpora.small(name, recipe=recipe, steps=1, lr=1e-12))
    record = corpora.record(tmp_path / "own")
    assert record["dev_loss"] == pytest.approx(corpora.record(tmp_path / "usual")["dev_loss"], rel=1e-5)
    assert record["dev_loss"] > record["unigram_loss"] - 0.1
