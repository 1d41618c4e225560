"""Near-copies stay on one side of a split, and count once in an interval."""

import csv
from collections import Counter
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from zhima.tasks import metrics
from zhima.tasks.qa import evaluate_answers
from zhima.tasks.regress import evaluate_values
from zhima.text.copies import exact_groups, groups
from zhima.text.inputs import Input
from zhima.workflows.train.split import folds, hold_out

ROWS = list(csv.DictReader((files("zhima.demo") / "tickets.csv").read_text("utf-8").splitlines()))
TICKETS = [row["text"] for row in ROWS]
SHORT = ["card lost", "card stolen", "pin blocked", "new card", "refund", "wrong fee", "app crashes", "late"]
CHINESE = [
    "房间太小，其他的都一般",
    "送货速度很快，包装也不错",
    "这本书的内容让人非常失望",
    "键盘手感很好但是散热不行",
    "早餐种类丰富，服务员很热情",
]
NOTICE = "this message and its attachments are confidential and meant only for the person named above " * 3
CHANGES = {
    "thanks": lambda text, i: f"{text} thanks",
    "any word": lambda text, i: f"{text} merci",
    "ticket": lambda text, i: f"{text} (ticket {1000 + 7 * i})",
    "id": lambda text, i: f"[REF-{i:x}a9] {text} user{i}@example.org",
    "date": lambda text, i: f"{('March', 'June')[i % 2]} {i % 28 + 1}, 2024: {text}",
    "greeting": lambda text, i: f"Good morning team, {text}",
    "signature": lambda text, i: f"{text}\nBest regards,\n{SHORT[i % 8].title()} Ltd",
    "footer": lambda text, i: f"{text}\n{NOTICE}",
    "punctuation": lambda text, i: text.replace(",", " -").replace("'", "").rstrip(".?") + "!!",
    "typo": lambda text, i: text[: i % 20] + text[i % 20 + 1 :],
}


def grouped(texts):
    return groups([Input(text) for text in texts]).tolist()


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_text_joins_its_original_and_no_other(change):
    copies = [CHANGES[change](text, i) for i, text in enumerate(TICKETS)]
    assert grouped(TICKETS + copies) == [*range(len(TICKETS))] * 2


@pytest.mark.parametrize("texts", [SHORT, CHINESE, TICKETS[:150]], ids=["short", "chinese", "tickets"])
def test_numbered_copies_are_never_split(texts):
    rows = [f"{text} (ticket {5 * i + k})" for k in range(5) for i, text in enumerate(texts)]
    assert grouped(rows) == [*range(len(texts))] * 5
    inputs, labels = list(map(Input, rows)), ["ab"[i % 2] for i in range(len(texts))] * 5
    for part in hold_out(inputs, labels, 0.1, 0), *folds(inputs, labels, 5, 0):
        assert set(Counter(row % len(texts) for row in part).values()) == {5}


def test_short_and_chinese_texts_join_their_originals():
    assert grouped(SHORT + [f"{x} (ticket 12{i})" for i, x in enumerate(SHORT)]) == [*range(8)] * 2
    dated = [f"您好！2024年3月{i + 1}日{x}。谢谢" for i, x in enumerate(CHINESE)]
    assert grouped(CHINESE + dated + [x[:-1] + "的" for x in CHINESE[1:]]) == [*range(5)] * 2 + [1, 2, 3, 4]


@pytest.mark.parametrize("texts", [SHORT, CHINESE, TICKETS], ids=["short", "chinese", "tickets"])
@pytest.mark.parametrize("joint", [" ", ". "])
def test_boilerplate_that_all_share_joins_nothing(texts, joint):
    assert grouped([text + joint + NOTICE for text in texts]) == [*range(len(texts))]


def test_a_chain_of_small_changes_is_no_group():
    words = [a + b + c for a in "bcdfghjklm" for b in "aeiou" for c in "npqrstvwxz"]
    assert max(Counter(grouped(" ".join(words[i : i + 30]) for i in range(470))).values()) < 50


def test_pairs_and_choices_must_be_near_in_every_part():
    a, b, c, d = TICKETS[:4]
    inputs = [Input(a, b), Input(f"{a} thanks", f"{b} #12"), Input(a, c), Input(d, b)]
    inputs += [Input(a, choices=(b, c)), Input(f"Hi, {a}", choices=(c, b)), Input(a, choices=(b, d))]
    assert groups(inputs).tolist() == [0, 0, 1, 2, 3, 3, 4]


@given(st.lists(st.text("ab1.,\n 好İß", max_size=16), max_size=30))
def test_exact_copies_are_near_copies(texts):
    found = grouped(texts + [" ".join(text.casefold().split()) for text in texts])
    assert found[: len(texts)] == found[len(texts) :]


def test_without_near_copies_the_split_is_that_of_exact_ones():
    inputs, labels = list(map(Input, TICKETS + TICKETS[:9])), [row["label"] for row in ROWS + ROWS[:9]]
    assert hold_out(inputs, labels, 0.1, 3) == hold_out(inputs, labels, 0.1, 3, exact_groups(inputs))
    assert folds(inputs, labels, 5, 3) == folds(inputs, labels, 5, 3, exact_groups(inputs))


@pytest.mark.parametrize("rows", [10, 200])
def test_a_file_of_templates_is_split_by_row(rows):
    labels = ["herd", "fleet"] * (rows // 2)
    inputs = [Input(f"the {label} is here {i}") for i, label in enumerate(labels)]
    assert Counter(labels[row] for row in hold_out(inputs, labels, 0.2, 0)) == Counter(labels[: rows // 5])
    assert all({labels[row] for row in part} == {"herd", "fleet"} for part in folds(inputs, labels, 5, 0))


def test_a_barred_row_keeps_its_near_copies_in_training():
    inputs = list(map(Input, TICKETS + [f"{text} thanks" for text in TICKETS]))
    held = hold_out(inputs, [""] * len(inputs), 0.25, 0, barred=range(200))
    assert len(held) == 20 and all(row % len(TICKETS) >= 200 for row in held)
    assert not hold_out(inputs, [""] * len(inputs), 0.25, 0, barred=range(len(TICKETS)))


def labels_case(rng, own, given):
    truth = rng.integers(2, size=own.max() + 1)
    said = truth ^ (rng.random(len(truth)) < 0.2)
    result = metrics.evaluate_labels("classify", truth[own].tolist(), said[own].tolist(), given)
    return result.intervals, {"accuracy": 0.8, "macro_f1": 0.8}


def values_case(rng, own, given):
    x, y = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], own.max() + 1)[own].T
    return evaluate_values(x, y, given).intervals, {
        "pearson": 0.6,
        "spearman": 6 / np.pi * np.arcsin(0.3),
    }


def sets_case(rng, own, given):
    right = (rng.random(own.max() + 1) < 0.7)[own].tolist()
    said = [{("a" if x else "b",)} for x in right]
    result = metrics.evaluate_sets("tag", [{("a",)}] * len(own), said, [(x, 1) for x in right], given)
    return result.intervals, {"f1": 0.7, "accuracy": 0.7}


def answers_case(rng, own, given):
    """Some contexts are harder than others, but their questions are no copies."""
    right = rng.random(len(own)) < rng.beta(0.6, 0.4, own.max() + 1)[own]
    result = evaluate_answers([["x"]] * len(own), ["x" if x else "y" for x in right], given)
    return result.intervals, {"exact_match": 0.6, "f1": 0.6}


@pytest.mark.parametrize("case", [labels_case, values_case, sets_case, answers_case])
def test_intervals_cover_the_truth_by_groups_and_not_by_rows(case, monkeypatch):
    monkeypatch.setattr(metrics, "_RESAMPLES", 100)
    own = np.arange(80).repeat(np.arange(80) % 7 + 6)

    def coverage(given, trials):
        rng = np.random.default_rng(0)
        runs = [case(rng, own, given) for _ in range(trials)]
        return np.mean(
            [[low <= true[x] <= high for x, (low, high) in found.items()] for found, true in runs], 0
        )

    by_groups, by_rows = coverage(own, 100), coverage(None, 25)
    assert by_groups.min() >= 0.88 and by_groups.mean() < 1 and by_rows.max() < 0.8


def test_a_perfect_score_on_copies_is_as_unsure_as_on_their_originals():
    expected = binomtest(10, 10).proportion_ci(method="wilson")
    assert metrics.wilson([True] * 50, np.arange(50) // 5) == pytest.approx(tuple(expected))


def test_one_context_gives_no_certainty():
    result = evaluate_answers([["x"]] * 10, ["x", "y"] * 5, np.zeros(10, np.int64))
    assert all(low < 0.3 and high > 0.7 for low, high in result.intervals.values())
