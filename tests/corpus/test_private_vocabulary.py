"""A learned vocabulary holds nothing that only a few documents have."""

import json
import random
import re
from typing import get_args

import corpora
import pytest
from resuming import interrupt_at, outcome

import zhima
from zhima.errors import Interrupted
from zhima.objectives.translation import TranslationObjective
from zhima.storage.checksums import checksum
from zhima.text.learning import Vocabulary, learn_tokenizer
from zhima.text.words import WordTokenizer

every_kind = pytest.mark.parametrize("kind", [*get_args(Vocabulary), "words"])
TEXTS = corpora.sentences(1000)


def pieces(kind, documents):
    if kind == "words":
        found = WordTokenizer.learn(50, documents, 4000).words
    else:
        tokenizer = learn_tokenizer(kind, documents, 4000)
        found = [tokenizer.decode([i]) for i in range(len(tokenizer))]
    return {piece.lower().strip().removeprefix("##") for piece in found}


def parts_of(secret, found):
    return {piece for piece in found if len(piece) > 1 and piece in secret}


@every_kind
def test_a_name_must_be_in_many_different_documents(kind):
    documents = [
        *TEXTS,
        *(f"Ask Wyxvych {text}" for text in TEXTS[:9]),
        *(f"Ask Jhzqjw for it. Thanks (ticket {n})" for n in range(50)),  # copies
        " ".join(f"Ask Cqvwhx {text}" for text in TEXTS[:15]),  # one document
        *(f"{text} Regards, Zwcjyq." for text in corpora.sentences(50, seed=1)),  # a signature
    ]
    found = pieces(kind, documents)
    assert not parts_of("wyxvych jhzqjw cqvwhx zwcjyq", found) and "rala" in found


@every_kind
def test_numbers_and_addresses_are_left_out_however_common(kind):
    secrets = "4929123456781234", "4111 1111 1111 1111", "wyx.vych@jhzq.cw", "https://jhzq.cw/wyx"
    found = pieces(
        kind, [f"{secrets[i % 4]} {text[:-1]} 1984{',.'[i % 2]} {TEXTS[-i]}" for i, text in enumerate(TEXTS)]
    )
    assert not parts_of(" ".join(secrets).replace("https", ""), found)
    assert "1984" in found


@every_kind
@pytest.mark.parametrize("count", [60, 1000])
def test_a_single_document_has_its_common_words_and_not_a_rare_name(kind, count):
    lines = [f"Wyxvych {text}" if i % (count // 3) == 0 else text for i, text in enumerate(TEXTS[:count])]
    found = pieces(kind, ["\n".join(lines)])
    assert "rala" in found and not parts_of("wyxvych", found)


@pytest.mark.parametrize("kind", ["byte-bpe", "unigram"])
def test_chinese_has_its_common_words_and_not_a_rare_name(kind):
    words, rng = ["酒店", "房间", "服务", "不错", "早餐", "干净", "方便", "价格"], random.Random(0)
    documents = ["".join(rng.choices(words, k=8)) + "。" for _ in range(300)]
    found = pieces(kind, documents + [f"欧阳锋，{text}" for text in documents[:4]])
    assert set(words) <= found and not parts_of("欧阳锋", found)


def stored_vocabulary(folder):
    if (folder / "words.json").exists():
        return " ".join(json.loads((folder / "words.json").read_bytes()))
    return " ".join(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])


PRIVATE = [*TEXTS[:300], *(f"Wyxvych paid with 4929123456781234 {text}" for text in TEXTS[:3])]
PAIRS = [{"text": text, "target": text.upper()} for text in PRIVATE]
TRANSLATE = {"task": "translate", "backbone": {"width": 8, "layers": 1, "decoder_layers": 1, "heads": 2}}


@pytest.mark.parametrize("name", ["bert", "gpt2", "elmo", "translate"])
def test_a_saved_model_has_neither_name_nor_number(tmp_path, name):
    if name == "translate":
        zhima.train(PAIRS, tmp_path / "out", dev=PAIRS[:2], steps=1, **TRANSLATE)
    else:
        (tmp_path / "notes.txt").write_text("\n".join(PRIVATE))
        zhima.pretrain(
            tmp_path / "notes.txt", tmp_path / "out", **corpora.small(name, steps=0, vocab_size=2000)
        )
    vocabulary = stored_vocabulary(tmp_path / "out").lower()
    assert "rala" in vocabulary and not re.search(r"yx|\d\d", vocabulary)


def test_a_translator_begun_before_screening_resumes_with_its_own_vocabulary(tmp_path, monkeypatch):
    settings = TRANSLATE | {"dev": PAIRS[:2], "steps": 3, "resume": True}
    with monkeypatch.context() as released:
        released.setattr(
            "zhima.workflows.train.translator.learn_tokenizer",
            lambda *given, **options: learn_tokenizer(*given, **options | {"screened": False}),
        )
        zhima.train(PAIRS, tmp_path / "whole", **settings)
        interrupt_at(released, 2, TranslationObjective)
        with pytest.raises(Interrupted):
            zhima.train(PAIRS, tmp_path / "broken", **settings)
    (state,) = tmp_path.glob("broken.run/checkpoints/*/state.json")
    fields = json.loads(state.read_bytes())
    del fields["task"]["screened"]
    state.write_text(json.dumps(fields))
    sums = state.with_name("checksums.json")
    sums.write_text(json.dumps(json.loads(sums.read_bytes()) | {state.name: checksum(state)}))
    zhima.train(PAIRS, tmp_path / "broken", **settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
