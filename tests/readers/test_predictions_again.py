"""What `predict` writes gives the same inputs as the file that it was made from, with no flag."""

from dataclasses import fields

import pandas as pd
import pytest

from zhima.cli.streaming import InferenceJob
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns, Manifest
from zhima.tasks.examples import read_inputs
from zhima.tasks.registry import TASKS

TEXTS = [f"- parcel {i} has not come yet, and I am waiting for it" for i in range(6)]
SPAN = {"text": "the parcel that has not come", "label": "A", "start": 0, "end": 9, "score": 0.912345}
ANSWER = {"answer": "it has not come", "start": 0, "end": 9, "score": 0.912345}
SCORES = {"a long name of a label": 0.712345, "another long name": 0.287655}
RESULTS = {
    "classify": {"label": "a long name of a label", "score": 0.712345, "scores": SCORES},
    "multilabel": {"labels": ["a long name of a label"], "scores": SCORES},
    "regress": {"value": 1.234567},
    "tag": {"entities": [SPAN]},
    "qa": ANSWER | {"answers": [ANSWER]},
    "choice": {"choice": 0, "text": "wait a day", "score": 0.712345, "scores": [0.712345, 0.287655]},
    "translate": {"translation": "das Paket ist noch nicht da"},
}
TRAINED = {
    "qa": Columns(text=("question",), pair="context"),
    "choice": Columns(text=("text",), choices=("choices",)),
}
MORE = {"qa": {"question": "where is it?"}, "choice": {"a": "wait a day", "b": "ask again"}}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("title", ["text", "note", None])
@pytest.mark.parametrize("task", RESULTS)
def test_predictions_are_read_as_their_source(tmp_path, task, title, suffix):
    trained = TRAINED.get(task, Columns(text=("text",)))
    texts = [text.removeprefix("- ") for text in TEXTS] if len(RESULTS[task]) == 1 and title else TEXTS
    table = pd.DataFrame({title: texts, **MORE.get(task, {})})
    table.to_csv(
        file := tmp_path / "in.tsv", sep="\t", index=bool(title), index_label="id", header=bool(title)
    )
    inputs = list(read_inputs(file, Reading(task=task), trained))
    assert len(inputs) == len(TEXTS)

    keys = [field.name for field in fields(TASKS[task].returns)]
    result = dict.fromkeys(keys) | RESULTS[task]
    for out in (tmp_path / f"first.{suffix}", tmp_path / f"second.{suffix}"):
        job = InferenceJob(str(file), None, None, out, {})
        job.run(
            lambda items: [result] * len(items), keys, Manifest.model_construct(task=task, columns=trained)
        )
        assert list(read_inputs(out, Reading(task=task), trained)) == inputs
        file = out


def test_a_users_column_called_value_can_be_the_text(tmp_path):
    pd.DataFrame({"id": range(6), "value": TEXTS}).to_csv(file := tmp_path / "in.csv", index=False)
    assert [x.text for x in read_inputs(file, Reading(task="regress"), Columns(text=("text",)))] == TEXTS
