"""Taggers from few labels: which sentences `suggest` picks, and what is found in unrelated messages."""

import random
from pathlib import Path
from statistics import fmean

import zhima
from benchmarks.few_label_sets import Rows, read, snips
from benchmarks.measuring import REPEATS, timed
from zhima.readers.inline import without_marks

ROUNDS, A_ROUND = 3, 25


def text_of(row: dict) -> str:
    return " ".join(row["tokens"])


def tagged(rows: Rows) -> Rows:
    return [{"tokens": row["tokens"], "tags": row["tags"]} for row in rows]


def trained(rows: Rows, out: Path, **settings: object) -> zhima.Model:
    return zhima.train(tagged(rows), out=out, device="cpu", epochs=0, overwrite=True, **settings)


def report_unrelated(data: Path, scratch: Path) -> None:
    """A tagger learns 60 sentences of one intent. A sixth of its inbox is of that intent."""
    train, test = snips(data / "snips/train"), snips(data / "snips/test") + snips(data / "snips/dev")
    banking = [row["text"] for row in read(data / "banking77/train.csv")]
    random.Random(0).shuffle(banking)
    for intent in ("GetWeather", "BookRestaurant"):
        own, scored = ([row for row in rows if row["intent"] == intent] for rows in (train, test))
        seen, unseen = ([text_of(x) for x in rows if x["intent"] != intent] for rows in (train, test))
        inbox = [*map(text_of, own[60:310]), *seen[:625], *banking[:625]]
        unrelated = unseen[:650] + banking[-650:]
        for name, unlabelled in {"alone": None, "with its inbox": [{"text": x} for x in inbox]}.items():
            model = trained(own[:60], scratch / "tagger", unlabelled=unlabelled)
            found = fmean(bool(x.entities) for x in model.predict(unrelated))
            print(
                f"  {intent}, {name}: F1 {model.evaluate(tagged(scored)).f1:.1%}; "
                f"entities in {found:.1%} of unrelated messages",
                flush=True,
            )


def picked(pool: Rows, seed: int, scratch: Path) -> Rows:
    by_text, rows, model = {text_of(row): row for row in pool}, [], None
    for _ in range(ROUNDS):
        inbox = [{"text": text} for text in by_text]
        sheet = zhima.suggest(inbox, A_ROUND, task="tag", model=model, seed=seed, device="cpu")
        rows += [by_text.pop(without_marks(row["text"])[0]) for row in sheet]
        trained(rows, model := scratch / "round")
    return rows


def at_random(pool: Rows, words: int, seed: int) -> Rows:
    rows = []
    for row in random.Random(seed).sample(pool, len(pool)):
        if (words := words - len(row["tokens"])) < 0:
            break
        rows.append(row)
    return rows


def report_picking(data: Path, scratch: Path) -> None:
    pool, test = snips(data / "snips/train")[:1500], tagged(snips(data / "snips/test"))
    ours, chance, words = [], [], []
    for seed in range(REPEATS):
        rows = picked(pool, seed, scratch)
        words.append(sum(len(row["tokens"]) for row in rows))
        ours.append(zhima.load(scratch / "round").evaluate(test).f1)
        chance.append(trained(at_random(pool, words[-1], seed), scratch / "chance").evaluate(test).f1)
    print(
        f"  SNIPS, {fmean(words):.0f} labelled words: F1 {fmean(ours):.1%} with suggest's sentences, "
        f"and {fmean(chance):.1%} with random ones",
        flush=True,
    )


def run(data: Path, scratch: Path) -> None:
    report_unrelated(data, scratch)
    report_picking(data, scratch)
    texts = [
        *map(text_of, snips(data / "snips/train")),
        *(x["text"] for x in read(data / "banking77/test.csv")),
    ]
    for count in (1500, 15_000):
        inbox = [{"text": text} for text in texts[:count]]
        seconds, _ = timed(lambda x=inbox: zhima.suggest(x, 50, model=scratch / "round", device="cpu"))
        print(f"  Suggesting 50 of {count:,} rows: {seconds:.1f} s", flush=True)
