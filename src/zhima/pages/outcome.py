"""What a run saved, in words: which weights, what chose them, and what its scores are of."""

from collections.abc import Iterator, Mapping
from typing import Any

from zhima.storage.manifest import Manifest

_METRICS = {
    "f1": "F1",
    "macro_f1": "macro-F1",
    "exact_match": "exact match",
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "chrf": "chrF",
    "bleu": "BLEU",
}


def outcome(manifest: Manifest, settings: Mapping[str, Any], last_scored: int) -> list[str]:
    """Describe what a run saved, in sentences. `last_scored` is the step of the last score."""
    record = manifest.training or manifest.pretraining or {}
    has_head = manifest.task not in (None, "translate") and "teacher" not in record
    return [
        _kept(record, settings, has_head),
        *_caveats(record, last_scored),
        *_frozen(record, settings),
    ]


def _kept(record: Mapping[str, Any], settings: Mapping[str, Any], has_head: bool) -> str:
    """Say which weights were kept, and why."""
    steps, kept = record["steps"], record["best_step"]
    metric = record.get("metric") or settings.get("metric") or "loss"
    rows = "training" if record.get("scored_rows") == 0 else "dev" if settings["dev"] else "held-out"
    score = f"{_METRICS.get(metric, metric)} on the {rows} rows" if "rows" in record else "held-out loss"
    if not steps:
        return "Only the head was fitted, on the frozen model." if has_head else "No step was trained."
    if "averaged" in record:
        why = "" if settings["keep"] == "last" else f", as no one step clearly beat it by {score}"
        return f"The mean of the last {record['averaged']} checkpoints was kept{why}."
    if not kept:
        if "candidates" in record:
            return f"The head alone was kept, as {steps:,} steps of fine-tuning did not clearly beat it."
        start = "the head on the frozen model" if has_head else "the model as it began"
        return f"Step 0 was kept, which is {start}. No later one, up to step {steps:,}, beat its {score}."
    if kept < steps:
        return f"Step {kept:,} of {steps:,} was kept, as no step of training had a better {score}."
    if settings["keep"] == "last":
        return f"The last step, {steps:,}, was kept, whatever its score."
    rival = "the last one that was scored" if record.get("refitted") else "it"
    return (
        f"The last step, {steps:,}, was kept, as no earlier step of training clearly beat {rival} by {score}."
    )


def _frozen(record: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str]:
    if depth := record.get("frozen_layers"):
        layers = f"{depth} layers" if depth > 1 else "layer"
        why = "as frozen_layers asked" if settings["frozen_layers"] else "to save time"
        yield f"During fine-tuning, the embeddings and the lowest {layers} stayed frozen, {why}."


def _caveats(record: Mapping[str, Any], last_scored: int) -> Iterator[str]:
    """Say how the scores relate to the weights that were saved."""
    if record.get("scored_rows") == 0:
        yield "There is no score, as no labelled row was left that the model has not learned."
    elif record.get("scored_by") == "agreement":
        yield "No label was new to the teacher, so the scores are of agreement with its answers."
    elif record.get("scored_by") == "cross-validated" and record["best_step"]:
        yield (
            "The scores are by cross-validation of the head alone. Fine-tuning beat that on the held-out "
            "rows, but they are too few to say by how much."
        )
    elif record.get("scored_by") == "cross-validated":
        yield (
            "The scores are by cross-validation: each row was scored by a head that was fitted without it. "
            f"The head was then refitted on all {record['rows']:,} rows."
        )
    elif record.get("refitted") and record["best_step"]:
        yield (
            f"After step {last_scored:,} it was refitted: training went on with the held-out rows included. "
            f"So the scores here are of step {last_scored:,}, and not of the weights that were saved."
        )
    elif record.get("refitted"):
        yield (
            f"The head was then refitted on {record['rows']:,} rows, the held-out ones included. "
            "The scores here are from before that."
        )
