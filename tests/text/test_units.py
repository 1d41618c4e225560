"""Words, phrases, entities and terms, on the tokens of every kind of tokenizer."""

import random
import re
from functools import cache
from itertools import accumulate, pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zhima.corpus.terms import read_terms
from zhima.errors import DataError
from zhima.text.inputs import Input
from zhima.text.learning import Vocabulary, learn_tokenizer
from zhima.text.marks import IN_ENTITY, IN_PHRASE, LEVEL, Level
from zhima.text.units import Marker
from zhima.text.words import WordTokenizer

TERM = IN_PHRASE | IN_ENTITY
CORPUS = ["He had a heart attack in Oslo, and her heart stopped.", "我喜欢北京。哈尔滨很冷。"] * 2
every_tokenizer = pytest.mark.parametrize("kind", [*get_args(Vocabulary), "words"])


@cache
def tokenizer_of(kind):
    """With so little room that most words are in pieces."""
    return WordTokenizer(50) if kind == "words" else learn_tokenizer(kind, CORPUS, 20, screened=False)


@cache
def sampled():
    noise = random.Random(0)
    filler = [" ".join("".join(noise.choices("abcdefgh", k=3)) for _ in range(20)) for _ in range(30)]
    lines = [
        "we ate ice cream with Anna",
        "it is a point of view",
        "we saw Rhode Island red",
        "the bill came",
    ]
    return Marker(sample=filler + lines * 6)


def mark(marker, text, kind="wordpiece", sentences=()):
    [tokens] = tokenizer_of(kind).tokens(Input(text))
    starts = {0, *sentences, *(end.end() for end in re.finditer("\n(?!$)", text))}
    offsets = np.array([token[1:] for token in tokens], np.int64).reshape(-1, 2)
    return tokens, marker.mark(text, sorted(starts), offsets)


def spans(marks, level, flag=0):
    starts = [*np.flatnonzero(marks & LEVEL >= level).tolist(), len(marks)]
    return [(a, b) for a, b in pairwise(starts) if marks[a] & flag == flag]


def units(marker, text, level, flag=0, **options):
    tokens, marks = mark(marker, text, **options)
    found = [text[tokens[a].start : tokens[b - 1].end].strip() for a, b in spans(marks, level, flag)]
    return [unit for unit in found if unit]


@every_tokenizer
def test_words(kind):
    text = "我喜欢北京\nUnheard  of, he said.\n"
    words = ["我", "喜欢", "北京", "Unheard", "of", ",", "he", "said", "."]
    assert units(Marker(), text, Level.WORD, kind=kind) == words
    assert units(Marker(), text, Level.ENTITY, kind=kind) == words
    assert units(Marker(), text, Level.SENTENCE, kind=kind) == text.splitlines()
    assert not (mark(Marker(), text, kind)[1] & TERM).any()


def test_chinese_among_english_paragraphs():
    text = "one two\n我喜欢北京\nthree\n\nfour T恤很好看\nfive\n"
    words = ["one", "two", "我", "喜欢", "北京", "three", "four", "T恤", "很", "好看", "five"]
    assert units(Marker(), text, Level.WORD) == units(sampled(), text, Level.WORD) == words


def test_the_characters_of_a_chinese_word_are_basic_units():
    assert mark(Marker(), "我喜欢北京\n")[1].tolist() == [5, 4, 1, 4, 1]


@every_tokenizer
def test_terms_are_whole_at_every_level(kind):
    marker = Marker(["heart attack", "哈尔滨", "heart"], sample=CORPUS)
    text = "A Heart \t attack, heart attacks, sweetheart in Oslo. Heart\nattack 去哈尔滨\n"
    for level in Level.BASIC, Level.ENTITY:
        assert units(marker, text, level, TERM, kind=kind) == ["Heart \t attack", "heart", "Heart", "哈尔滨"]
    assert set((mark(marker, text, kind)[1] & TERM).tolist()) == {0, TERM}


@pytest.mark.parametrize(
    ("terms", "text", "whole"),
    [
        (["heart attack", "attack rate"], "the heart attack rate fell", ["heart attack rate"]),
        (["a b", "a b c d"], "a b c a b", ["a b", "a b"]),
        (
            ["Crohn's disease", "café"],
            "CROHN’S disease, cafe\u0301s, cafe\u0301.",
            ["CROHN’S disease", "cafe"],
        ),
        (["北京"], "我在北京大学", ["北京大学"]),  # a word is never half in a term
        (["维生素C", " ", "C++"], "吃维生素c和C++", ["维生素c", "C++"]),
    ],
)
def test_matching(terms, text, whole):
    assert units(Marker(terms), text + "\n", Level.ENTITY, TERM) == whole


def test_a_term_beats_a_sentence_start():
    text = "In St. Louis now. Yes\n"
    found = units(Marker(["St. Louis"]), text, Level.SENTENCE, sentences=[7, 18])
    assert found == ["In St. Louis now.", "Yes"]


def test_many_terms_with_one_first_word():
    marker = Marker([f"item {n} x" for n in range(100_000)])
    assert len(units(marker, "item 99999 x item 5 y " * 2000 + "\n", Level.WORD, TERM)) == 2000


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        ([(0, 1), (1, 4), (4, 5)], [5, 4, 1]),  # 喜欢北 ties two words together
        ([(0, 0), (0, 1), (1, 2), (1, 2), (2, 3), (3, 5), (5, 6), (6, 6)], [5, 0, 4, 0, 1, 4, 4, 4]),
        ([], []),
    ],
)
def test_odd_tokens(offsets, expected):
    assert Marker().mark("我喜欢北京\n", [0], np.array(offsets, np.int64).reshape(-1, 2)).tolist() == expected


@every_tokenizer
def test_found_units(kind):
    text = "Anna likes ice cream. Bill left the Bank of Norway with a point of view.\n我喜欢北京\n"
    found = units(sampled(), text, Level.ENTITY, IN_ENTITY, kind=kind, sentences=[22])
    assert found == ["Anna", "Bank of Norway", "北京"]
    found = units(sampled(), text, Level.PHRASE, IN_PHRASE, kind=kind, sentences=[22])
    assert found == ["ice cream", "point of view", "喜欢", "北京"]


def test_a_phrase_that_overlaps_an_entity_joins_it():
    text = "a Big Rhode Island red hen\n"
    assert units(sampled(), text, Level.PHRASE) == ["a", "Big", "Rhode Island red", "hen"]
    assert units(sampled(), text, Level.ENTITY, IN_ENTITY) == ["Big Rhode Island red"]


def test_found_units_stop_at_a_sentence_and_are_short():
    text = "to Oslo Anna went, ice cream, BIG LOUD LONG ANGRY RUDE WORDS GO FAR\n"
    assert units(sampled(), text, Level.ENTITY, IN_ENTITY, sentences=[8, 23]) == ["Oslo", "Anna"]
    assert units(sampled(), text, Level.PHRASE, IN_PHRASE, sentences=[8, 23]) == []


PIECES = st.sampled_from(
    ["heart", "attack", " ", "  ", "哈尔滨", "喜欢", "Anna", "ice cream", ".", "\u200b", "°"]
)
PARAGRAPHS = st.lists(st.lists(PIECES | st.characters(codec="utf-8")).map("".join), min_size=1, max_size=3)


@every_tokenizer
@settings(max_examples=60)
@given(PARAGRAPHS)
def test_any_text(kind, paragraphs):
    text = "".join(paragraph + "\n" for paragraph in paragraphs)
    for marker in Marker(), Marker(["heart attack", "哈尔滨"]), sampled(), Marker(sample=paragraphs):
        tokens, marks = mark(marker, text, kind)
        assert marks.dtype == np.uint8 and len(marks) == len(tokens)
        assert not tokens or marks[0] & LEVEL == Level.SENTENCE
        if "wordpiece" in kind:
            assert not any(m & LEVEL for t, m in zip(tokens, marks, strict=True) if t.text.startswith("##"))
        for level, flag in (Level.PHRASE, IN_PHRASE), (Level.ENTITY, IN_ENTITY):
            assert all(len(set(marks[a:b] & flag)) == 1 for a, b in spans(marks, level))
        for a, b in spans(marks, Level.SENTENCE):
            assert "\n" not in text[tokens[a].start : tokens[b - 1].end].strip()


def labelled(data, name):
    """Each sentence's words, with B where a name starts, I inside it and O elsewhere."""
    for block in re.split(r"\n\s*\n", (data / name).read_text(encoding="utf-8").strip()):
        rows = [line.split("\t") for line in block.split("\n")]
        if name.endswith("conllu"):
            rows = [row for row in rows if row[0].isdigit()]
            tags = re.sub("(?<!I)I", "B", "".join("I" if row[3] == "PROPN" else "O" for row in rows))
            yield [row[1] for row in rows], tags
        else:
            yield [row[0] for row in rows], "".join(row[1][0] for row in rows)


def score_names(data, name):
    """Precision and recall of exact spans. The file's own text, without its labels, is the sample."""
    sentences = list(labelled(data, name))
    marker = Marker(sample=[" ".join(words) for words, _ in sentences])
    found, true = set(), set()
    for n, (words, tags) in enumerate(sentences):
        ends = np.array(list(accumulate(len(word) + 1 for word in words))) - 1
        offsets = np.stack([ends - [len(word) for word in words], ends], 1)
        marks = marker.mark(" ".join(words) + "\n", [0], offsets)
        found |= {(n, span) for span in spans(marks, Level.ENTITY, IN_ENTITY)}
        true |= {(n, run.span()) for run in re.finditer("BI*", tags)}
    return len(found & true) / len(found), len(found & true) / len(true)


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("wnut17/emerging.test.annotated", (0.28, 0.52)),
        ("ud_english_ewt/en_ewt-ud-test.conllu", (0.59, 0.61)),
    ],
)
def test_capitals_find_the_names_that_people_labelled(data, name, floors):
    precision, recall = score_names(data, name)
    print(f"{name}: precision {precision:.3f}, recall {recall:.3f}")
    assert precision >= floors[0] and recall >= floors[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_reading_terms(tmp_path, encoding):
    (tmp_path / "terms.txt").write_bytes("heart attack\r\n\r\n \n 哈尔滨 ".encode(encoding))
    assert read_terms(tmp_path / "terms.txt") == ["heart attack", "哈尔滨"]


def test_no_terms(tmp_path):
    with pytest.raises(DataError, match="no file"):
        read_terms(tmp_path / "terms.txt")
    (tmp_path / "terms.txt").write_text("\n \n")
    with pytest.raises(DataError, match="it is empty"):
        read_terms(tmp_path / "terms.txt")
