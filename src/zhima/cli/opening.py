"""Opening a command's model. Its flags are checked first, since importing torch takes seconds."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from zhima.api.model import Model, open_model
from zhima.checkpoints.source import Source, find
from zhima.cli.streaming import InferenceJob
from zhima.errors import DataError, validated
from zhima.readers.reading import Reading
from zhima.storage.manifest import Manifest
from zhima.tasks.examples import read_labelled
from zhima.tasks.published import published_task
from zhima.tasks.registry import TASKS
from zhima.tasks.task import Options, Precision


class Opening:
    """A model that has been found and not yet loaded, so that flags can be checked against it."""

    def __init__(
        self, model: str, device: str | None, threads: int | None, precision: Precision | None
    ) -> None:
        self.source: Source = find(model)
        self._how = device, threads, precision

    def manifest(self) -> Manifest | None:
        """Return a manifest with the model's task and columns, or None if only loading can tell them."""
        manifest = self.source.manifest()
        if manifest and manifest.task:
            return manifest
        with suppress(TypeError, AttributeError):  # opening the model will say what is wrong with its config
            if task := published_task(self.source.json("config.json")):
                return (manifest or Manifest()).model_copy(update={"task": task})
        return None

    def check(self, **options: Any) -> None:
        """Refuse the options of `predict` that are out of range, or belong to another task."""
        asked = validated(Options, {name: x for name, x in options.items() if x is not None})
        if (manifest := self.manifest()) and manifest.task:
            TASKS[manifest.task].check_options(asked, manifest.task)

    def check_evaluation(self, file: str, reading: dict[str, Any], **options: Any) -> None:
        """Check the options of `evaluate`.

        If flags say how to read the file, read it too, so that a wrong column is reported now.
        """
        target = options.pop("target", None)
        self.check(**options)
        if file != "-" and not Path(file).expanduser().exists() and self.manifest():
            raise DataError(f"There is no file {file}.")
        if reading and Path(file).expanduser().is_file() and (manifest := self.manifest()):
            asked = {**reading, "target": target, "task": manifest.task, "minus_one": "class"}
            read_labelled(file, validated(Reading, asked), manifest.columns)

    def open_for(self, job: InferenceJob, layout: Manifest | None = None) -> Model:
        job.begin(layout)
        return self.open(job.brief)

    def open(self, briefly: bool = False) -> Model:
        """Load the model.

        `briefly` is for one pass over little text, where copying and packing weights would not pay.
        """
        self.source.may_stay_mapped = briefly
        model = open_model(self.source, *self._how)._with_string_labels()
        if briefly and not model._manifest.export and model._backend.precision == "fp32":
            model._torch_backend.release_backbone()
        return model
