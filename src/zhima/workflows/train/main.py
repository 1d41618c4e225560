"""Checking the settings and the files of `zhima train`, and starting its run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from zhima.checkpoints.source import find
from zhima.console import rank_zero_only
from zhima.errors import DataError, ZhimaError
from zhima.readers.reading import Reading
from zhima.storage.folder import check_destination
from zhima.storage.limits import MOST_LABEL_CHARACTERS, MOST_LABELS
from zhima.storage.manifest import MANIFEST
from zhima.tasks.examples import read_and_report
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS, head_task_named
from zhima.trainer.settings import Config, Launch, data_settings, data_source
from zhima.workflows.labelling.descriptions import read_descriptions
from zhima.workflows.labelling.files import distinct, read_files, read_texts, report_unlabelled
from zhima.workflows.train.settings import Settings, gather

_FEW_EXAMPLES = 20  # up to here, one row for each label may well be meant


@rank_zero_only()
def run_training(data: Any, dev: Any, config: Config, given: Mapping[str, Any], launch: Launch) -> None:
    """Check the settings, read the files, and run the training job.

    The quickest checks come first: settings, then files, then the model.
    """
    launch = launch.reading(data)
    out, resume, overwrite = launch.out, launch.resume, launch.overwrite
    more = {"dev": dev, "unlabelled": given.get("unlabelled"), "labels": given.get("labels")}
    settings = gather(config, {**given, **data_settings(**more)})
    dev, unlabelled, labels = (data_source(name, x, settings, config) for name, x in more.items())
    check_destination(out, resume, overwrite)
    if resume and not overwrite:
        from zhima.trainer.run_folder import remembered, stored_settings

        # A run keeps its task and its model, whatever would be chosen for the file today.
        if (stored := stored_settings(out)) and "recipe" not in stored:
            settings = settings.filled(task=stored.get("task", "classify"))
            if not head_task_named(settings.task):  # the other tasks have their model in their plan
                settings = settings.filled(model=stored.get("model"))
        if remembered(out).get("exact_copies"):  # a state of version 1, when -1 was always a class
            settings = settings.filled(minus_one="class")
    if settings.model and not settings.task and _is_encoder_decoder(settings.model):
        settings = settings.filled(task="translate")
    descriptions = {} if labels is None else read_descriptions(labels)
    rows = read_files(data, settings, descriptions)
    settings = settings.for_task(rows.task)
    if unlabelled is not None:
        texts = read_texts(unlabelled, Reading(encoding=settings.encoding), rows)
        report_unlabelled(texts)
        rows = replace(rows, unlabelled=rows.unlabelled + texts.unlabelled)
    if not (descriptions or rows.group_names):
        _check_repeats(rows, settings)
    check_labels(rows)
    reading = settings.model_copy(update={"target": settings.dev_target})
    dev_rows = None if dev is None else read_and_report(dev, reading, rows.columns)
    usable = settings.use_unlabelled and TASKS[rows.task].reader.uses_unlabelled
    known = rows.inputs + (dev_rows.inputs if dev_rows else [])
    rows = replace(rows, unlabelled=distinct(rows.unlabelled, known) if usable else [])

    from zhima.trainer.run import run
    from zhima.workflows.train.training import Training
    from zhima.workflows.train.translator import TranslatorTraining

    if head_task_named(rows.task):
        run(Training(launch, settings, rows, dev_rows, descriptions))
    else:
        run(TranslatorTraining(launch, settings, rows, dev_rows))


def _is_encoder_decoder(model: str) -> bool:
    """True for a published encoder-decoder, for which two columns are a source and a target."""
    with suppress(ZhimaError):  # opening the model will say what is wrong, once the files have been checked
        source = find(model)
        if source.json("config.json").get("model_type") in ("marian", "bart", "t5"):
            return not head_task_named(source.json(MANIFEST).get("task"))
    return False


def check_labels(rows: Labelled[Any]) -> None:
    task = TASKS[rows.task]
    labels = list(rows.summary["labels"]) if task.learns_labels() else []
    column = f"Column '{rows.columns.label}' of {rows.name}" if rows.columns.label else rows.name
    if len(labels) > MOST_LABELS:
        raise DataError(
            f"{column} has {len(labels):,} different labels, and the limit is {MOST_LABELS:,}. "
            "If --label-column is right, merge or drop the rare ones, or match texts to labels with "
            "`zhima embed`."
        )
    if (characters := sum(map(len, labels))) > MOST_LABEL_CHARACTERS:
        raise DataError(
            f"{column} has labels of {characters:,} characters in all, and the limit is "
            f"{MOST_LABEL_CHARACTERS:,}. If --label-column is right, shorten {max(labels, key=len)[:30]!r}."
        )
    task.check(rows)


def _check_repeats(rows: Labelled[Any], settings: Settings) -> None:
    """Refuse labels that each have only one text.

    No row could be held out, since its label would have none left to learn from.
    """
    if not TASKS[rows.task].has_classes or settings.dev or (count := len(set(rows.labels))) < 2:
        return
    holds_out = settings.has_budget or settings.cross_validate is False
    if (holds_out or count > _FEW_EXAMPLES) and count == len(set(zip(rows.inputs, rows.labels, strict=True))):
        raise DataError(
            f"Each of the {count:,} labels in column '{rows.columns.label}' of {rows.name} has only one "
            "text, as an ID would. Name the right column with --label-column, add rows, or give --dev FILE."
        )
