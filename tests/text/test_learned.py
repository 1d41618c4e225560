"""A near-copy of a learned row is known again from hashes, and a new row is not."""

import csv
from importlib.resources import files

import pytest

import zhima
from zhima.text.inputs import Input
from zhima.text.learned import fingerprints, input_hashes, learned_rows

ROWS = list(csv.DictReader((files("zhima.demo") / "tickets.csv").read_text("utf-8").splitlines()))
TICKETS = [row["text"] for row in ROWS]
TEXTS = {
    "tickets": (TICKETS[::2], TICKETS[1::2]),
    "short": (["card lost", "refund", "late", "good"], ["card stolen", "no refund", "too late", "not good"]),
    "chinese": (
        ["房间太小，其他的都一般", "送货速度很快，包装也不错", "很好", "退款"],
        ["房间很大，其他的都一般", "送货速度很慢，包装破了", "不是很好", "退款还没到"],
    ),
}
ADDITIONS = {
    "ticket": lambda text, i: f"{text} Thanks (ticket {1000 + i})",
    "chinese ticket": lambda text, i: f"您好，{text} 谢谢（工单{1000 + i}）",
    "greeting": lambda text, i: f"Good morning team, {text}",
    "signature": lambda text, i: f"{text}\nBest regards,\nName{'abcdefgh'[i % 8]} Ltd",
    "footer": lambda text, i: f"{text} Sent from my phone",
    "both ends": lambda text, i: f"Bonjour tout le monde! {text} (merci bien)",
    "punctuation": lambda text, i: text.upper().rstrip(".?") + "!!",
}


def known(texts, learned):
    return learned_rows(list(map(Input, texts)), fingerprints(list(map(Input, learned))))


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("addition", ADDITIONS)
def test_a_learned_row_is_known_with_an_addition_and_a_new_one_is_not(kind, addition):
    learned, new = TEXTS[kind]
    changed = [ADDITIONS[addition](text, i) for i, text in enumerate(learned + new)]
    assert known(changed, learned) == set(range(len(learned)))


@pytest.mark.parametrize("kind", TEXTS)
def test_one_row_alone_is_known(kind):
    learned = TEXTS[kind][0][:10]
    assert all(known([f"{text} Thanks (ticket 1000)"], learned) for text in learned)


def test_the_addition_may_be_on_the_learned_rows():
    learned, new = TEXTS["tickets"]
    signed = [f"{text}\nSent from my phone (ticket {i})" for i, text in enumerate(learned)]
    assert known(learned + new, signed) == set(range(len(learned)))


@pytest.mark.parametrize("text", ["my crad never arrived", "my cad never arrived", "my card neverr arrived"])
def test_a_typo_is_forgiven_and_another_word_is_not(text):
    assert known([text, "my cash never arrived"], ["my card never arrived"]) == {0}


def test_a_long_text_is_known_after_a_few_edits():
    long = [" ".join(TICKETS[i : i + 10]) for i in range(0, 200, 10)]
    edited = [" ".join("xyzzy" if i % 50 == 20 else x for i, x in enumerate(text.split())) for text in long]
    assert known(edited, long[:10]) == set(range(10))


def test_a_long_footer_that_all_share_joins_nothing():
    footer = " ".join(TICKETS[:10]).replace(".", "").replace(",", "").replace("?", "")
    texts = [f"{text.rstrip('.?')} {footer}" for text in TICKETS[10:90]]
    assert not known(texts[40:], texts[:40])


def test_every_part_of_a_pair_must_be_near():
    a, b, c = TICKETS[:3]
    inputs = [
        Input(f"{a} Thanks (ticket 7)", b),
        Input(a, f"Hi, {b} #12"),
        Input(a, c),
        Input(c, b),
        Input(a),
    ]
    assert learned_rows(inputs, fingerprints([Input(a, b)])) == {0, 1}


def test_few_of_banking77s_test_rows_are_set_apart(data):
    train, test = (
        [
            Input(row["text"])
            for row in csv.DictReader((data / f"banking77/{name}.csv").read_text().splitlines(True))
        ]
        for name in ("train", "test")
    )
    near = learned_rows(test, fingerprints(train))  # some differ only by "please", a hyphen or a typo
    assert learned_rows(test, input_hashes(train)) <= near and len(near) < 0.035 * len(test)


def test_evaluate_dev_and_training_on_set_near_copies_apart(bert, tmp_path):
    learned, new = ROWS[:80:2], ROWS[1:80:2]
    copies = [{**row, "text": f"{row['text']} Thanks (ticket {1000 + i})"} for i, row in enumerate(learned)]
    model = zhima.train(learned, tmp_path / "a", model=bert, epochs=0, dev=copies + new)
    assert (model._manifest.training["seen_rows"], model._manifest.training["scored_rows"]) == (40, 40)
    only, mixed = model.evaluate(copies), model.evaluate(copies + new)
    assert (only.seen_rows, only.accuracy) == (40, None)
    assert (mixed.seen_rows, mixed.accuracy) == (40, model.evaluate(new).accuracy)
    again = zhima.train(copies + new, tmp_path / "b", model=tmp_path / "a", epochs=0)
    assert again._manifest.training["seen_rows"] == 40
    (record,) = (tmp_path / "a.run").glob("*.npz")
    words = {word.encode() for row in learned for word in row["text"].lower().split() if len(word) > 7}
    assert not [word for word in words if word in record.read_bytes()]


@pytest.mark.parametrize(
    ("learned", "copy", "new"),
    [
        ("card lost", "card lost thanks ticket 1000", "card lost abroad thanks"),
        ("my card never came", "my card never came ref 1234", "my card never came I think"),
        ("my card never came", "my card never came John Smith", "why my card never came"),
        ("My card never came", "hey team My card never came", "my card never came to Spain"),
        ("Rückerstattung", "Rückerstattung thx", "keine Rückerstattung"),
        ("送货速度很快", "送货速度很快谢谢工单1000", "送货速度很快吗谢谢"),
    ],
)
def test_an_addition_needs_no_punctuation(learned, copy, new):
    assert known([copy, new, *TICKETS[:20]], [learned]) == {0}
