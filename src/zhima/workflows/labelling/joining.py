"""The rows of several files as one set."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from zhima.console import note
from zhima.tasks.classify import spellings
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input


def join(parts: list[Labelled[Any]], lead: Labelled[Any]) -> Labelled[Any]:
    """A later file's label for a text takes the place of an earlier file's."""
    if len(parts) == 1:
        return lead
    task, rows = TASKS[lead.task], list[tuple[Input, Any, Origin]]()
    origins = {item: origin for part in parts[::-1] for item, origin in part.origins.items()}
    for part in parts:
        # In a CSV sheet, a text that Excel would take for a formula was given a quote.
        bare = (replace(x, text=x.text[1:]) if x.text.startswith("'") else x for x in part.inputs)
        inputs = [x if x in origins else own for x, own in zip(bare, part.inputs, strict=True)]
        labels = part.labels
        if task.has_classes:
            names = spellings(labels, [*(label for _, label, _ in rows), *lead.summary["labels"]])
            labels = [names[label] for label in labels]
        again = set(inputs if task.reader.one_answer else ())
        if count := sum(item in again for item, _, _ in rows):
            note(f"{part.name} labels {count:,} of the earlier rows again, and its labels are the ones used.")
        rows = [row for row in rows if row[0] not in again]
        rows += zip(inputs, labels, part.places, strict=True)
    inputs, labels, places = [x for x, _, _ in rows], [x for _, x, _ in rows], [x for _, _, x in rows]
    counts = (
        Counter(labels) if task.has_classes else sum((Counter(x.summary["labels"]) for x in parts), Counter())
    )
    return replace(
        lead,
        name=" and ".join(part.name for part in parts),
        inputs=inputs,
        labels=labels,
        places=places,
        unlabelled=list(chain(*(part.unlabelled for part in parts))),
        origins=origins,
        summary={"labels": dict(counts)},
    )
