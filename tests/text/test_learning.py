"""Vocabularies learned from a corpus."""

import os
import random
import subprocess
import sys
from typing import get_args

import pytest
import tokenizers
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from zhima.text.inputs import Input
from zhima.text.learning import Vocabulary, learn_tokenizer
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Special

every_kind = pytest.mark.parametrize("kind", get_args(Vocabulary))
BERT = "[CLS]:0 A:0 [SEP]:0 B:1 [SEP]:1"
ROLES = {  # the first token, mask, unknown, end, whether it is cased, and a pair
    "wordpiece": ("[PAD]", "[MASK]", "[UNK]", None, False, BERT),
    "cased-wordpiece": ("[PAD]", "[MASK]", "[UNK]", None, True, BERT),
    "bpe": ("<unk>", None, "<unk>", "<|endoftext|>", False, "A:0 B:0"),
    "byte-bpe": ("<|endoftext|>", None, None, "<|endoftext|>", True, "A:0 B:0"),
    "unigram": ("<pad>", "[MASK]", "<unk>", None, False, BERT),
    "xlnet-unigram": ("<unk>", "<mask>", "<unk>", None, True, "A:0 <sep>:0 B:1 <sep>:1 <cls>:2"),
}


def corpus(letters="abcdeÉFgh", paragraphs=200):
    """Random words, so that many pairs tie."""
    noise = random.Random(0)
    words = ["".join(noise.choices(letters, k=noise.randint(1, 7))) for _ in range(1500)]
    return [" ".join(noise.choices(words, k=30)) + "." for _ in range(paragraphs)]


HANZI = "".join(map(chr, range(0x4E00, 0x4E00 + 600)))
MIXED = [*corpus(), *corpus(HANZI, 50), "αβγδεζηθ"]  # the alphabet is cut among characters of one count


def ids(tokenizer, text):
    return tokenizer.split([Input(text)])[0][0].tolist()


@every_kind
def test_special_tokens_and_case(kind):
    tokenizer = learn_tokenizer(kind, ["我喜欢北京"], 1000)
    numbers = 0, tokenizer.mask, tokenizer.unknown, tokenizer.end
    names = [None if i is None else tokenizer.backend.id_to_token(i) for i in numbers]
    pair = [f"{p.text if isinstance(p, Special) else 'AB'[p]}:{n}" for p, n in tokenizer.templates[1].parts]
    assert (*names, ids(tokenizer, "Oslo") != ids(tokenizer, "oslo"), " ".join(pair)) == ROLES[kind]
    assert len(tokenizer) < 300
    assert tokenizer.unknown not in ids(
        tokenizer, "北京我喜欢 " + " ".join(chr(c) * 2 for c in range(33, 127))
    )


@every_kind
def test_the_size_is_met_and_shortens_text(kind, capfd):
    small, large = (learn_tokenizer(kind, corpus(), size) for size in (400, 800))
    spare = 0.15 if "unigram" in kind else 0  # nothing takes the place of a piece that is screened out
    assert 400 * (1 - spare) <= len(small) <= 400 and 800 * (1 - spare) <= len(large) <= 800
    assert sorted(large.backend.get_vocab().values()) == list(range(len(large)))
    assert len(ids(large, corpus()[0])) < len(ids(small, corpus()[0]))
    assert capfd.readouterr() == ("", "")


@every_kind
def test_a_large_alphabet_outgrows_the_size(kind):
    tokenizer = learn_tokenizer(kind, MIXED, 200)
    found = ids(tokenizer, " ".join(MIXED))
    assert found.count(tokenizer.unknown) < len(found) / 1000
    assert len(found) < len(ids(learn_tokenizer(kind, MIXED, 0), " ".join(MIXED)))  # merges still had room


@every_kind
def test_saving_and_reopening(kind, tmp_path):
    tokenizer = learn_tokenizer(kind, MIXED, 1200)
    tokenizer.save(tmp_path, 64)
    again = SubwordTokenizer(tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    text = " ".join(MIXED[190:210])
    assert ids(tokenizer, text) == ids(again, text) == theirs.encode(text, add_special_tokens=False)
    assert (again.roles, len(again)) == (tokenizer.roles, len(tokenizer))


@every_kind
@settings(max_examples=25)
@given(st.lists(st.text() | st.sampled_from([" ", "\0", "▁", "▅", "<unk>", "[MASK] ##a </w>", "x" * 5000])))
def test_any_corpus(kind, texts):
    tokenizer = learn_tokenizer(kind, texts, 300)
    assert len(tokenizer) == tokenizer.backend.get_vocab_size()
    assert tokenizer.unknown not in ids(tokenizer, "Plain text.")


def test_every_process_learns_the_same():
    script = """
import sys, typing
from zhima.text.learning import Vocabulary, learn_tokenizer
texts = sys.stdin.read().split("\\n")
for kind in typing.get_args(Vocabulary):
    print(learn_tokenizer(kind, texts, 1200).backend.to_str())
assert "torch" not in sys.modules
"""
    here = "".join(
        learn_tokenizer(kind, MIXED, 1200).backend.to_str() + "\n" for kind in get_args(Vocabulary)
    )
    for n in "1", "5":
        env = os.environ | {"PYTHONHASHSEED": n, "RAYON_NUM_THREADS": n, "PYTHONUTF8": "1"}
        there = subprocess.run(
            [sys.executable, "-c", script],
            input="\n".join(MIXED),
            env=env | {"TOKENIZERS_PARALLELISM": "true"},
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
        same = there.stdout == here  # a diff of these would take minutes
        assert same and not there.stderr
