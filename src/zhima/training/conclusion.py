"""What a finished run says, and what it records in the manifest."""

from zhima import __version__
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import note, warn
from zhima.data.examples import Labelled
from zhima.nn.heads import Classifier
from zhima.training.loop import Trainer
from zhima.training.settings import Settings


def conclude(
    checkpoint: Checkpoint, head: Classifier, data: Labelled, trainer: Trainer, settings: Settings
) -> None:
    state, best = trainer.state, trainer.state.best
    refitted = not state.best_step and not settings.dev
    rows = len(data.inputs) if state.best_step else state.task["rows_read"]
    scored_by = "cross-validated" if settings.cross_validate else "dev" if settings.dev else "held-out"
    note(f"Keeping step {state.best_step}." if state.best_step else "Keeping the head on the frozen model.")
    shown = ", ".join(
        f"{name} {best[name]:.1%} (95% interval {low:.1%} to {high:.1%})"
        for name, (low, high) in best["intervals"].items()
    )
    note(
        f"{scored_by.capitalize()} {shown}, on {best['rows']:,} rows"
        + (f", before a refit on {rows:,}." if refitted else ".")
    )
    if best["labels_predicted"] == 1:
        warn("The model predicts one label for every held-out row. Check the data, or try --class-weights.")
    training = {
        "base_model": checkpoint.name,
        "rows": rows,
        "steps": state.step,
        "best_step": state.best_step,
        "refitted": refitted,
        "seconds": round(trainer.clock.used, 1),
        "scored_by": scored_by,
        "scored_rows": best["rows"],
        **{name: best[name] for name in ("accuracy", "macro_f1", "intervals")},
        "data_digest": trainer.run.digest,
        "base_digest": trainer.run.base,
        "zhima_version": __version__,
    }
    checkpoint.manifest = checkpoint.manifest.model_copy(
        update={
            "task": "classify",
            "labels": head.labels,
            "columns": data.columns,
            "classifier": head.info,
            "truncate": settings.truncate,
            "training": training,
        }
    )
