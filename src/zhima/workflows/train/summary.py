"""What a finished run says, and what it records in the manifest."""

from typing import Any

from zhima.console import note, warn
from zhima.tasks.registry import TASKS
from zhima.tasks.results import shown
from zhima.text.learned import Keys
from zhima.trainer.loop import Trainer
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.rows import Split
from zhima.workflows.train.settings import Settings


def summarise(job: LabelledJob, trainer: Trainer, settings: Settings, split: Split, **more: Any) -> Keys:
    """Print the run's result and record it in the manifest.

    Returns the keys of the rows that the model has learned.
    """
    checkpoint = job.checkpoint
    state, best, metrics = trainer.state, trainer.state.best, TASKS[job.data.task].metrics
    refitted = not state.best_step and not settings.dev and "rows_read" in state.task
    refitted |= state.step > trainer.schedule.last_scored
    rows = len(job.data.inputs) if state.best_step else state.task.get("rows_read", len(job.data.inputs))
    scored_by = "dev" if settings.dev else "cross-validated" if best.get("folds", 1) > 1 else "held-out"
    if "averaged" in best:
        note(f"Keeping the mean of the last {best['averaged']} checkpoints.")
    elif state.best_step:
        note(f"Keeping step {state.best_step}.")
    elif checkpoint.network.classifier:
        note(f"Keeping the head on the frozen {checkpoint.name}.")
    else:
        warn("No step of training improved the model. Give it more time, or more data.")
    intervals, summary = best.get("intervals", {}) if split.has_unseen_rows else {}, None
    if split.has_unseen_rows:
        scores = ", ".join(shown(name, best[name], intervals.get(name)) for name in metrics)
        summary = f"{scored_by.capitalize()} {scores}, on {best['rows']:,} rows"
        summary += " that no model picked" if best.get("only_random_rows") else ""
        summary += ", before fine-tuning" if best.get("before_fine_tuning") else ""
        refit = refitted and not best.get("before_fine_tuning")
        note(summary + (f", before a refit on {rows:,}." if refit else "."))
    elif not split.held:
        warn(
            "The model has no score, as it has no labelled rows to be tested on. `zhima suggest` picks some."
        )
    else:
        warn("There is no score, as no row is left that the model has not learned. Give new ones with --dev.")
    if best.get("labels_predicted") == 1:
        warn("The model predicts one label for every held-out row. Check the data, or try --class-weights.")
    elif best.get("f1") == 0:
        warn("The model found nothing right in the held-out rows. It needs more data, or more training.")
    training = {
        "base_model": settings.model and checkpoint.name,
        "rows": rows,
        "steps": state.step,
        "best_step": state.best_step,
        "refitted": refitted,
        "seconds": round(trainer.clock.used, 1),
        "scored_by": scored_by if split.held or split.folds else None,
        "scored_rows": best["rows"] if split.has_unseen_rows else 0,
        "seen_rows": split.seen,
        **{name: best[name] if split.has_unseen_rows else None for name in metrics},
        **({"averaged": best["averaged"]} if "averaged" in best else {}),
        "intervals": intervals,
        "summary": summary,
        "temperature": 1.0,
        **more,
        "coverage": best.get("review", {}).get("coverage") if split.has_unseen_rows else None,
        **trainer.run.origin(),
    }
    checkpoint.manifest = checkpoint.manifest.model_copy(update={"training": training})
    return job.learned_keys(range(split.own) if refitted else split.train)
