"""The rows whose labels are likeliest to be wrong, by heads that were fitted without them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from zhima.tasks.reader import Labelled
from zhima.workflows.labelling.likely_wrong import Suspect

_MOST, _IN_A_REPORT = 5000, 50


def find_suspects(
    rows: Sequence[int], logits: Tensor, y: Tensor, labels: Sequence[str], exclusive: bool
) -> list[Suspect]:
    p = logits.softmax(1) if exclusive else logits.sigmoid()
    said = torch.zeros_like(p).scatter(1, p.argmax(1, keepdim=True), 1) if exclusive else p.round()
    doubt = 1 - (p.double() * y).sum(1) if exclusive else (p - y).abs().amax(1)
    order = doubt.argsort(descending=True, stable=True)
    wrong = order[(said != y).any(1)[order]][:_MOST].tolist()
    return [(rows[i], ", ".join(labels[j] for j in said[i].nonzero()[:, 0]), float(doubt[i])) for i in wrong]


def for_report(data: Labelled[Any], suspects: Sequence[Suspect], sheet: str) -> dict[str, Any]:
    rows = [
        {
            "file": data.places[row].file,
            "row": data.places[row].number,
            "texts": [text[:400] for text in (data.inputs[row].text, data.inputs[row].pair) if text],
            "label": label if isinstance(label := data.labels[row], str) else ", ".join(label),
            "guess": guess,
            "doubt": doubt,
        }
        for row, guess, doubt in suspects[:_IN_A_REPORT]
    ]
    return {"rows": rows, "count": len(suspects), "sheet": sheet}
