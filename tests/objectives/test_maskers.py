"""Every rate and distribution of the recipes, by seeded statistical tests."""

import math
from collections import Counter

import corpora
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import zhima
from zhima import recipes
from zhima.objectives.feed import shuffled
from zhima.text.marks import FIXED, IN_ENTITY, LEVEL, SPECIAL, Level
from zhima.text.passage import Passage

WHOLE_WORD = [recipes.NGrams(), recipes.Spans(), recipes.SpansInContext(), recipes.Units()]
GEOMETRIC = [0.2 * 0.8**n for n in range(10)]


def fits(observed, weights):
    expected = np.array(weights) / np.sum(weights) * np.sum(observed)
    return stats.chisquare(observed, expected).pvalue > 0.001


def tally(values, longest):
    return np.bincount(values, minlength=longest + 1)[1 : longest + 1]


def of_words(sizes):
    marks = [level for size in sizes for level in (Level.ENTITY, *[Level.NOTHING] * (size - 1))]
    return Passage(np.arange(len(marks)), np.array(marks, np.uint8))


def runs(chosen):
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return (edges[1::2] - edges[::2]).tolist()


def drawn(corpus, count, stage=-1, **settings):
    feed = corpora.feed(corpus, **settings)
    return feed, [feed.draw(row, stage % len(feed.stages)) for row in range(count)]


@pytest.mark.parametrize(
    ("masker", "weights", "wrong"),
    [
        (recipes.SPANBERT.masker, GEOMETRIC, [*GEOMETRIC[:9], 0.8**9]),  # clamped, not renormalised
        (recipes.ALBERT.masker, [6, 3, 2], [3, 2, 1]),
        (recipes.XLNET.masker, [1 / n for n in range(1, 6)], GEOMETRIC[:5]),
    ],
)
def test_the_lengths_that_are_drawn(masker, weights, wrong):
    rng = np.random.default_rng(0)
    lengths = [masker.length(rng) for _ in range(20_000)]
    assert max(lengths) == len(weights)
    assert fits(tally(lengths, len(weights)), weights)
    assert not fits(tally(lengths, len(weights)), wrong)


def test_spans_as_they_land_are_3_8_words_long():
    """At a low rate few spans touch or meet the budget. Words are two tokens, so tokens would give 1.9."""
    text, rng = of_words([2] * 100_000), np.random.default_rng(0)
    lengths = [n // 2 for _ in range(12) for n in runs(recipes.Spans(rate=0.005).choose(text, rng))]
    assert np.mean(lengths) == pytest.approx(3.8, abs=0.15)


def test_n_grams_as_they_land_are_6_to_3_to_2():
    text, rng = of_words([2] * 100_000), np.random.default_rng(0)
    lengths = [n // 2 for _ in range(6) for n in runs(recipes.NGrams(rate=0.005).choose(text, rng))]
    assert fits(tally(lengths, 3), [6, 3, 2])


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("bert", lambda n: round(0.15 * n)),
        ("albert", lambda n: round(0.15 * n)),
        ("spanbert", lambda n: math.ceil(0.15 * n)),
    ],
)
def test_the_budget_is_met_and_has_no_cap(corpus, name, budget):
    examples = drawn(corpus, 100, recipe=name, length=256)[1]
    long = [x for x in examples if len(x.text) > 60]
    assert [len(x.targets) for x in long] == [budget(len(x.text)) for x in long]
    assert max(len(x.targets) for x in long) > 20


def test_bert_chooses_every_token_alike():
    text, rng = of_words([1, 3] * 10), np.random.default_rng(0)
    assert fits(sum(recipes.Tokens().choose(text, rng) for _ in range(3000)), [1] * 40)
    assert recipes.Tokens(most=2).choose(text, rng).sum() == 2


@pytest.mark.parametrize("stage", range(3))
def test_ernie_hides_15_percent_at_every_stage(corpus, stage):
    examples = drawn(corpus, 500, stage, recipe="ernie", length=128)[1]
    hidden, text = sum(len(x.targets) for x in examples), sum(x.text.eligible.sum() for x in examples)
    assert hidden / text == pytest.approx(0.15, abs=0.008)


def test_ernies_entity_stage_favours_entities_and_its_basic_stage_divides_them(corpus):
    def share_and_halves(stage, **settings):
        _, examples = drawn(corpus, 400, stage, recipe="ernie", length=128, **settings)
        hidden = [np.isin(np.arange(len(x.text)), x.targets) for x in examples]
        chosen, marks = np.concatenate(hidden), np.concatenate([x.text.marks for x in examples])
        inside = (marks & IN_ENTITY > 0) & (marks & LEVEL < Level.ENTITY)
        return chosen[marks & IN_ENTITY > 0].mean(), (chosen != np.roll(chosen, 1))[inside].sum()

    assert share_and_halves(2) == (pytest.approx(0.5, abs=0.06), 0)
    assert share_and_halves(2, masker={"focus": 0}) == (pytest.approx(0.15, abs=0.04), 0)
    assert share_and_halves(0)[1] > 20


def test_xlnet_predicts_85_of_512_and_reads_half_backwards(corpus):
    examples = drawn(corpus, 200, recipe="xlnet", length=512, batch_size=4)[1]
    assert {(len(x.text), x.reuse) for x in examples} == {(512, 256)}
    assert {int((x.targets < 256).sum()) for x in examples} == {42, 43}
    assert np.mean([len(x.targets) for x in examples]) == pytest.approx(85, abs=0.2)
    assert [x.backward for x in examples[:4]] == [False, False, True, True]
    assert all(np.array_equal(x.fed, x.text.ids) for x in examples)


def test_xlnets_order_is_uniform(corpus):
    examples = drawn(corpus, 1500, recipe="xlnet", length=36)[1]
    orders = Counter(tuple(x.ranks[x.targets[:3]].argsort()) for x in examples if x.targets[2] < x.reuse)
    assert len(orders) == 6 and fits(list(orders.values()), [1] * 6)


@pytest.mark.parametrize("name", ["bert", "ernie", "albert", "spanbert"])
def test_80_10_10(corpus, name):
    feed, examples = drawn(corpus, 1000, recipe=name, length=128)
    fed = np.concatenate([x.fed[x.targets] for x in examples])
    masked, kept = fed == feed.source.encoder.mask, fed == np.concatenate([x.labels for x in examples])
    assert (masked.mean(), kept.mean()) == (pytest.approx(0.8, abs=0.02), pytest.approx(0.1, abs=0.015))
    assert all(np.array_equal(*(np.delete(ids, x.targets) for ids in (x.fed, x.text.ids))) for x in examples)

    adjacent = np.concatenate([np.diff(x.targets, prepend=-2) == 1 for x in examples])
    unlike_the_last = (masked != np.roll(masked, 1))[adjacent].mean()
    assert unlike_the_last == (0 if name == "spanbert" else pytest.approx(2 * 0.8 * 0.2, abs=0.04))


@pytest.mark.parametrize("replacement", ["unigram", "uniform"])
def test_what_replaces_a_token(corpus, replacement):
    objective = {"masked": 0, "random": 1, "replacement": replacement}
    feed, examples = drawn(corpus, 1000, recipe="bert", length=128, objective=objective)
    counts = np.bincount(feed.source.corpus.ids, minlength=feed.source.encoder.size)
    fed = np.bincount(np.concatenate([x.fed[x.targets] for x in examples]), minlength=len(counts))
    as_in_the_corpus = not fed[counts == 0].any() and fits(fed[counts > 0], counts[counts > 0])
    assert (as_in_the_corpus, fits(fed, [1] * len(fed))) == (
        replacement == "unigram",
        replacement == "uniform",
    )


@given(
    st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=40),
    st.sampled_from(WHOLE_WORD),
    st.booleans(),
    st.integers(0, 99),
)
def test_no_word_is_half_chosen_and_no_fixed_one_at_all(words, masker, backward, seed):
    sizes, fixed = map(np.array, zip(*words, strict=True))
    text = of_words(sizes)
    text.marks[np.cumsum(sizes)[fixed] - 1] |= FIXED
    chosen = masker.choose(text.reversed() if backward else text, np.random.default_rng(seed))
    by_word = np.add.reduceat(chosen[::-1] if backward else chosen, np.cumsum(sizes) - sizes)
    assert ((by_word == 0) | (by_word == sizes) & ~fixed).all()
    assert by_word.any() == (not fixed.all())


@pytest.mark.parametrize("name", ["spanbert", "albert", "xlnet", "ernie"])
def test_chinese_words_stay_whole_over_1000_draws(name):
    shown = zhima.preview([{"text": "我喜欢北京"}], recipe=name, count=1000, batch_size=1)["examples"]
    hidden = {"".join(x["tokens"][i].lstrip("▁") for i in x["targets"]) for x in shown}
    assert all(("喜" in text) == ("欢" in text) and ("北" in text) == ("京" in text) for text in hidden)
    assert any("北京" in text for text in hidden)


@pytest.mark.parametrize("stage", ["basic", "phrase", "entity"])
def test_a_listed_term_is_whole_at_every_stage(tmp_path, stage):
    (tmp_path / "terms.txt").write_text("heart attack\n哈尔滨\n", encoding="utf-8")
    rows = [
        {"text": f"{a[:-1]} and a heart attack came. 他在哈尔滨住了很久。{b}"}
        for a, b in zip(corpora.sentences(60), corpora.sentences(60, 1), strict=True)
    ]
    shown = zhima.preview(
        rows, recipe="ernie", terms=tmp_path / "terms.txt", stage=stage, count=300, vocab_size=900
    )
    fates = Counter()
    for x in shown["examples"]:
        for term in (["heart", "attack"], [*"哈尔滨"]):
            for i in (i for i, token in enumerate(x["tokens"]) if token == term[0]):
                assert x["tokens"][i : i + len(term)] == term
                fates[term[0], sum(i + k in x["targets"] for k in range(len(term)))] += 1
    assert set(fates) == {("heart", 0), ("heart", 2), ("哈", 0), ("哈", 3)}
    assert shown["rates"]["targets"] == pytest.approx(0.15, abs=0.015)


@pytest.mark.parametrize("name", ["bert", "ernie", "spanbert", "albert", "xlnet"])
def test_special_tokens_are_never_targets_even_when_the_text_spells_them(name):
    rows = [{"text": " [MASK] [SEP] <sep> <mask> ".join(corpora.sentences(6, seed))} for seed in range(30)]
    _, examples = drawn(rows, 200, recipe=name)
    assert not any((x.text.marks[x.targets] & SPECIAL).any() for x in examples)
    assert min(x.labels.min() for x in examples) > 4  # the special tokens are the first five


@pytest.mark.parametrize("name", ["bert", "ernie", "spanbert", "albert", "xlnet"])
def test_masks_are_fresh_and_follow_from_seed_stage_epoch_and_example(corpus, name):
    def masks(feed, rows):
        return {row: feed.draw(row, 0).targets.tolist() for row in rows}

    feed, again = (corpora.feed(corpus, recipe=name, batch_size=4) for _ in range(2))
    first = masks(feed, range(feed.epoch))
    assert masks(again, reversed(range(feed.epoch))) == first
    later = masks(feed, range(feed.epoch, 2 * feed.epoch))
    reseeded = masks(corpora.feed(corpus, recipe=name, batch_size=4, seed=1), range(feed.epoch))
    for other in (later, reseeded):
        assert sum(mask in first.values() for mask in other.values()) < 0.1 * feed.epoch


@given(st.integers(1, 300), st.integers(0, 5), st.integers(0, 5))
def test_an_epoch_has_every_example_once(count, seed, epoch):
    assert sorted(shuffled(i, count, seed, epoch) for i in range(count)) == list(range(count))


def test_the_shuffle_is_fair():
    assert fits(np.bincount([shuffled(0, 50, 0, epoch) for epoch in range(5000)]), [1] * 50)
