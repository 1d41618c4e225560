"""docs/extending.md, and the public parts that it shows."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import corpora
import pytest
import tiny
import torch
import transformers as hf
from parity import assert_close, padded, random_sequences
from torch.nn.utils.rnn import pad_sequence

import zhima
from zhima.recipes import BERT, MaskedLm

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
CODE = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S))


def test_the_page_runs_on_public_names(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny.DEMO / "inbox.csv", ".")
    exec(CODE.replace("steps=5", "steps=2, length=32, batch_size=4, dev_tokens=128"), made := {})
    assert set(re.findall(r"(?:from|import) (zhima\S*)", CODE)) == {"zhima", "zhima.recipes"}
    assert Path("runs/mine/zhima.json").exists() and Path("runs/half/zhima.json").exists()
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", PAGE, re.S))
    assert made["ids"] == hf.AutoTokenizer.from_pretrained(tiny.MINILM)("My card is late.").input_ids
    assert_close(made["padded"][0], made["one"])
    assert_close(made["firsts"][0], made["one"][0])


class Shrinking(MaskedLm):
    weight: float = 0.0
    name: str = "size"

    def weights(self):
        return super().weights() | {"size": self.weight}

    def extra_losses(self, network, states, labels):
        return {self.name: states[:, 0].sum()}


def test_an_extra_loss_counts_by_its_weight(corpus, tmp_path):
    def trained(name, objective):
        settings = corpora.small("bert", steps=3, keep="last") | {
            "recipe": replace(BERT, objective=objective)
        }
        return zhima.pretrain(corpus, tmp_path / name, **settings).embed("a b")[0]

    plain = trained("plain", MaskedLm())
    assert (trained("zero", Shrinking()) == plain).all()
    assert trained("heavy", Shrinking(weight=10))[0] < plain[0]
    with pytest.raises(zhima.ZhimaError, match="'other' must"):
        trained("unnamed", Shrinking(name="other"))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", tiny.BACKBONES)
def test_ids_give_the_states_of_a_batch(folder_of, kind, side):
    model, texts = zhima.load(folder_of(kind)), ["the good zebra herd is here", "two twin"]
    tokenizer, backbone = model.tokenizer, model.backbone.eval()
    rows = [torch.tensor(tokenizer.encode(text)) for text in texts]
    mask = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], True, False, side)
    packed = backbone(tokenizer.batch(texts))
    states = backbone(pad_sequence(rows, True, 0, side), attention_mask=mask)
    assert states.shape == (*mask.shape, 32) and states.requires_grad
    assert torch.equal(states[mask], packed) and not states[~mask].any()
    assert_close(backbone(rows[0]), packed[: len(rows[0])])
    assert tokenizer.decode(rows[1]) == texts[1] and tokenizer.decode([]) == ""
    assert tokenizer.tokens(texts[0]) == model.encode(texts[0])[0].tokens


@pytest.mark.parametrize("kind", tiny.FOREIGN)
def test_ids_give_the_states_of_transformers(tmp_path, kind):
    theirs = tiny.write_foreign(tmp_path, tiny.config(kind))
    inputs, real = padded(theirs, *random_sequences((7, 1, 12), theirs.config.vocab_size))
    expected = theirs(**inputs).last_hidden_state
    ours = zhima.load(tmp_path).backbone.eval()(inputs.pop("input_ids"), **inputs)
    assert ours.shape == expected.shape
    assert_close(ours[real], expected[real])


def test_bad_input_is_refused(bert):
    model, ids = zhima.load(bert), torch.tensor([[5, 6], [7, 8]])
    backbone, tokenizer = model.backbone, model.tokenizer
    calls = {
        "integer ids": lambda: backbone(ids.float()),
        "not a list": lambda: backbone([5, 6]),
        "by name": lambda: backbone(ids, torch.ones(2, 2)),
        "shape": lambda: backbone(ids, attention_mask=torch.ones(2)),
        "0 for padding": lambda: backbone(ids, attention_mask=torch.tensor([[0, -1e9], [0, -1e9]])),
        "one token": lambda: backbone(ids, attention_mask=torch.tensor([[1, 1], [0, 0]])),
        "alone": lambda: backbone(tokenizer.batch("a"), attention_mask=torch.ones(3)),
        "one sequence": lambda: tokenizer.decode(ids),
        "no id 999": lambda: tokenizer.decode([999]),
        "one input": lambda: tokenizer.batch([]),
        "truncate=64": lambda: tokenizer.batch("the " * 100),
    }
    for message, call in calls.items():
        with pytest.raises(zhima.ZhimaError, match=message):
            call()
    assert len(tokenizer.encode("the " * 100)) == 102
    assert tokenizer.batch("the " * 100, truncate=64).layout.lengths == (64,)
