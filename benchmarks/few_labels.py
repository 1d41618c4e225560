"""Test scores from a few labels, with the rest of the training file unlabelled, beside SetFit.

PARTS names the parts to run, and DRAWS is how many draws of labelled rows a figure is the mean of.
"""

import json
import logging
import os
import random
import statistics
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from python_calamine import CalamineWorkbook
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import zhima
from benchmarks.few_label_sets import TOPICS, Rows, draw, draw_any, emotions, fewclue, read, snips
from benchmarks.measuring import command, timed
from zhima.checkpoints.opening import open_checkpoint
from zhima.text.inputs import Input
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.views import MINILM, View

DRAWS = range(int(os.environ.get("DRAWS", "3")))
SIZES = [int(x) for x in os.environ.get("SIZES", "30 100 300 1000 3000").split()]
CPU = torch.device("cpu")


def show(title: str, scores: Iterable[float], more: str = "") -> None:
    scores = list(scores)
    each = ", ".join(f"{x:.1f}" for x in scores)
    print(f"  {title:52} {statistics.mean(scores):5.1f} ({each}) {more}", flush=True)


def accuracy(out: Path, test: Rows) -> float:
    """The test rows go through the cache of vectors, so that a frozen model reads them once for all draws."""
    encoder = Encoder(View(model=str(out)), open_checkpoint(out), lambda _: None, CPU)
    reads = encoder.task.read([Input(row["text"]) for row in test])
    _, vectors = encoder.vectors(reads, Budget.of(CPU, Clock(time.monotonic(), None), Stop()))
    said = [encoder.head.labels[i] for i in encoder.head.output(vectors).argmax(1)]
    assert said[:8] == [x.label for x in zhima.load(out).predict([row["text"] for row in test[:8]])]
    return 100 * statistics.fmean(label == row["label"] for label, row in zip(said, test, strict=True))


def chosen(out: Path) -> str:
    record = json.loads((out / "zhima.json").read_text(encoding="utf-8"))["training"]
    names = [x["name"] for x in record["candidates"] if x["chosen"]]
    return f"{names[0] if names and not record['best_step'] else record['base_model']}" + (
        ", fine-tuned" if record["best_step"] else ""
    )


class Parts:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self.scratch, self.out = data, scratch, scratch / "model"

    @cached_property
    def banking77(self) -> list[Rows]:
        return [read(self.data / f"banking77/{name}.csv") for name in ("train", "test")]

    @cached_property
    def sst2(self) -> list[Rows]:
        return [read(self.data / f"sst2_sentences/stsa.binary.{name}", "en") for name in ("train", "test")]

    def measure(self, title: str, draws: Iterable[Any], score: Callable[[], float], **settings: Any) -> None:
        scores, notes = [], []
        for rows in draws:
            seconds, _ = timed(lambda: zhima.train(rows, self.out, overwrite=True, **settings))  # noqa: B023
            scores.append(score())
            notes.append(f"\n      {seconds:4.0f} s  {chosen(self.out)}")
        show(title, scores, "".join(notes))

    def classify(self, title: str, draws: Iterable[Any], test: Rows, **settings: Any) -> None:
        self.measure(title, draws, lambda: accuracy(self.out, test), **settings)

    def _fewclue(self, name: str) -> tuple[Rows, Rows]:
        folder = self.data / "fewclue" / name
        more, test = fewclue(folder / "unlabeled.json"), fewclue(folder / "test_public.json")
        self.classify(name.upper(), (fewclue(folder / f"train_{i}.json") + more for i in DRAWS), test)
        return more, test

    def tnews(self) -> None:
        more, test = self._fewclue("tnews")
        self.classify(
            "TNEWS, names only", [[row["text"] for row in more]], test, labels=list(TOPICS.values())
        )

    def eprstmt(self) -> None:
        self._fewclue("eprstmt")

    def chnsenticorp(self) -> None:
        train, test = (read(self.data / f"chnsenticorp/{name}.txt", "zh") for name in ("train", "test"))
        self.classify("ChnSentiCorp, 8 a class", (draw(train, 8, seed) for seed in DRAWS), test)

    def sst(self) -> None:
        train, test = self.sst2
        self.classify("SST-2 sentences, 8 a class", (draw(train, 8, seed) for seed in DRAWS), test)
        for count in (300, 1000):
            self.classify(
                f"SST-2 sentences, {count:,}", (draw_any(train, count, seed) for seed in DRAWS), test
            )

    def banking(self) -> None:
        train, test = self.banking77
        for each in (5, 10):
            self.classify(f"Banking77, {each} a class", (draw(train, each, seed) for seed in DRAWS), test)
        names = sorted({row["label"] for row in train})
        self.classify("Banking77, names only", [[row["text"] for row in train]], test, labels=names)

    def all_labels(self) -> None:
        train, test = self.banking77
        self.classify("Banking77, all labels", [train], test)
        for error in (0.02, 0.03):
            found = zhima.load(self.out).evaluate(test, max_error=error)
            show(f"Answered under --max-error {error}", [100 * found.answered], f"{found.error:.2%} wrong")

    def slots(self) -> None:
        train, test = (
            [{"tokens": x["tokens"], "tags": x["tags"]} for x in snips(self.data / "snips" / name)]
            for name in ("train", "test")
        )
        draws = (random.Random(seed).sample(train, 100) for seed in DRAWS)
        self.measure("SNIPS slots, F1 from 100", draws, lambda: 100 * zhima.load(self.out).evaluate(test).f1)

    def goemotions(self) -> None:
        train, test = (emotions(self.data / f"goemotions/{name}.tsv") for name in ("dev", "test"))

        def score() -> float:
            return _micro_f1(
                test, [x.labels for x in zhima.load(self.out).predict([x["text"] for x in test])]
            )

        self.measure("GoEmotions, micro-F1 from 500", (draw_any(train, 500, seed) for seed in DRAWS), score)

    def setfit(self) -> None:
        """On the first draw of GoEmotions. Its default makes every pair of rows, which would take hours."""
        from datasets import Dataset
        from setfit import SetFitModel, Trainer, TrainingArguments

        train, test = (emotions(self.data / f"goemotions/{name}.tsv") for name in ("dev", "test"))
        rows = [row for row in draw_any(train, 500, 0) if row["label"]]
        table = MultiLabelBinarizer().fit(row["label"] for row in train)
        columns = {
            "text": [x["text"] for x in rows],
            "label": table.transform(x["label"] for x in rows).tolist(),
        }
        model = SetFitModel.from_pretrained(MINILM.model, multi_target_strategy="one-vs-rest")
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        how = TrainingArguments(str(self.out), num_iterations=5, **quiet)
        seconds, _ = timed(Trainer(model, how, Dataset.from_dict(columns)).train)
        chances = model.predict_proba([row["text"] for row in test], as_numpy=True)
        for threshold in (0.5, 0.3, 0.2, 0.1):
            f1 = _micro_f1(test, table.inverse_transform(chances > threshold))
            show(f"SetFit, GoEmotions from 500, threshold {threshold}", [f1], f"{seconds:.0f} s")

    def _curve(self, title: str, train: Rows, test: Rows) -> None:
        """More labels must never hurt."""
        for count in SIZES:
            self.classify(f"{title}, {count:,}", [draw_any(train, count, 0)], test, task="classify")

    def snips_curve(self) -> None:
        train, test = (
            [{"text": " ".join(x["tokens"]), "label": x["intent"]} for x in snips(self.data / "snips" / name)]
            for name in ("train", "test")
        )
        self._curve("SNIPS intents", train, test)

    def banking_curve(self) -> None:
        self._curve("Banking77", *self.banking77)

    def sst_curve(self) -> None:
        self._curve("SST-2 sentences", *self.sst2)

    def rounds(self) -> None:
        """Time a first and a second round by the command line, from an empty cache."""
        train = self.banking77[0]
        with patch.dict(os.environ, ZHIMA_CACHE=str(self.scratch / "cache")):
            for title, each in (("First", 5), ("Second", 6)):
                file = self.scratch / "rows.jsonl"
                file.write_text("\n".join(map(json.dumps, draw(train, each, 0))), encoding="utf-8")
                seconds, _ = command("train", file, "--out", self.out, "--overwrite")
                show(f"{title} round on Banking77, in seconds", [seconds])

    def suggest(self) -> None:
        """Five rounds of 154 rows. The printed interval should cover the test score."""
        train, test = self.banking77
        rows, model, sheets = [{"text": row["text"], "label": ""} for row in train], None, []
        (file := self.scratch / "inbox.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        for number in range(1, 6):
            picked = zhima.suggest([file, *sheets], 154, model=model)
            sheets.append(self.scratch / f"sheet-{number}.jsonl")
            filled = (row | {"label": train[row["row"] - 1]["label"]} for row in picked)
            sheets[-1].write_text("\n".join(map(json.dumps, filled)), encoding="utf-8")
            zhima.train([file, *sheets], model := self.out, overwrite=True)
            said = json.loads((self.out / "zhima.json").read_text(encoding="utf-8"))["training"]["summary"]
            show(
                f"Banking77, round {number} of suggest",
                [accuracy(self.out, test)],
                said.partition("),")[0] + ")",
            )

    def suspects(self) -> None:
        train = self.banking77[0]
        rng, labels = random.Random(0), sorted({row["label"] for row in train})
        for share in (0, 0.05):
            flipped = set(rng.sample(range(len(train)), int(share * len(train))))
            rows = [
                row | {"label": rng.choice([x for x in labels if x != row["label"]])} if i in flipped else row
                for i, row in enumerate(train)
            ]
            zhima.train(rows, self.out, model=MINILM.model, epochs=0, overwrite=True)
            book = CalamineWorkbook.from_path(f"{self.out}.run/likely-wrong.xlsx")
            header, *found = book.get_sheet_by_index(0).to_python()
            listed = {int(row[header.index("row")]) - 1 for row in found}
            more = f"with {len(listed & flipped)} of the {len(flipped)} flipped"
            show(
                f"Banking77, {share:.0%} flipped: share of rows listed", [100 * len(listed) / len(rows)], more
            )

    def harm(self) -> None:
        """Unlabelled rows must cost no more than a point where they do not help."""
        train, test = self.banking77
        labels = sorted({row["label"] for row in train})
        cards, others = [x for x in labels if "card" in x][:12], [x for x in labels if "card" not in x][:5]

        def questions(rows: Rows) -> Rows:
            return [row | {"label": str(int("?" in row["text"]))} for row in rows]

        def skewed(rows: Rows) -> Rows:
            kept = (row for row in rows if row["label"] in cards + others)
            return [row | {"label": "cards"} if row["label"] in cards else row for row in kept]

        def some(rows: Rows) -> Rows:
            return [row for row in rows if row["label"] in labels[::4]]

        reviews = [row | {"label": None} for row in self.sst2[0][: len(some(train))]]
        sets = {
            "Labels that ignore topic": (questions(train[::3]), questions(test), 30, []),
            "One class at 70%": (skewed(train), skewed(test), 5, []),
            "Half the unlabelled rows off topic": (some(train), some(test), 5, reviews),
        }
        for title, (rows, scored, each, more) in sets.items():
            gains = []
            for seed in DRAWS:
                scores = []
                for use in (True, False):
                    how = {"use_unlabelled": use, "epochs": 0, "overwrite": True}
                    zhima.train(draw(rows, each, seed) + more, self.out, **how)
                    scores.append(accuracy(self.out, scored))
                gains.append(scores[0] - scores[1])
            show(f"{title}: gain from unlabelled rows", gains)


def _micro_f1(test: Rows, said: Iterable[Iterable[str]]) -> float:
    table = MultiLabelBinarizer().fit(row["label"] for row in test)
    return 100 * float(
        f1_score(table.transform(x["label"] for x in test), table.transform(said), average="micro")
    )


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    every = "tnews eprstmt chnsenticorp sst slots banking all_labels goemotions setfit"
    every += " snips_curve banking_curve sst_curve rounds suggest suspects harm"
    parts = Parts(data, scratch)
    for name in os.environ.get("PARTS", every).split():
        getattr(parts, name)()
