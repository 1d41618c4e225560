"""What pretraining scores on is text that it has not trained on."""

import random

import corpora
import pytest

from zhima.corpus.corpus import Corpus


def parts(source, **settings):
    """The lines of the training part and of the held-out part."""
    view = corpora.feed(source, recipe="gpt2", vocab_size=600, **settings).source
    both = view.corpus, Corpus(view.corpus.folder, "held")
    return [view.encoder.tokenizer.decode(part.ids.tolist()).splitlines() for part in both]


def documents(count, each):
    lines = corpora.sentences(count * each)
    return [lines[i : i + each] for i in range(0, len(lines), each)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("zhima.corpus.holding._TOKENS_AT_ONCE", 1001)


def test_documents_are_held_out_whole_and_nothing_is_lost():
    made = documents(100, 8)
    train, held = parts([{"text": "\n".join(lines)} for lines in made])
    assert sorted(train + held) == sorted(line for lines in made for line in lines)
    assert {sum(line in held for line in lines) for lines in made} == {0, 8}
    assert 0.04 < len(held) / len(train) < 0.08


@pytest.mark.parametrize("form", ["{text}", "{text} Thanks (ticket {n})", "Hi {n}, {text}"])
@pytest.mark.parametrize("copies", [2, 10])
def test_copies_are_held_out_together(form, copies):
    texts = [" ".join(lines) for lines in documents(120, 4)]
    rows = [{"text": form.format(text=text, n=n)} for n, text in enumerate(texts * copies)]
    random.Random(0).shuffle(rows)
    train, held = map("\n".join, parts(rows))
    assert not [text for text in texts if text in train and text in held]
    assert 0.03 < len(held) / len(train) <= 0.25


def test_a_long_footer_does_not_make_all_documents_copies():
    footer = " ".join(corpora.sentences(6, seed=1))
    train, held = parts([{"text": f"{text} {footer}"} for text in corpora.sentences(200)])
    assert 0.03 < len(held) / len(train) < 0.1


@pytest.mark.parametrize("times", [1, 3])
def test_one_book_gives_passages_with_their_copies(times):
    lines = corpora.sentences(1500)
    train, held = parts([{"text": "\n".join(lines * times)}])
    assert sorted(train + held) == sorted(lines * times)
    assert 0.03 < len(held) / len(train) <= 0.25
    assert len(set(held) & set(train)) < 0.1 * len(set(held))


def test_a_corpus_of_one_text_and_its_copies_still_has_both_parts():
    train, held = parts([{"text": corpora.sentences(1)[0]}] * 200)
    assert 0.03 < len(held) / len(train) < 0.1
