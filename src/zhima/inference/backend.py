"""The interface behind `zhima.Model`, which runs a checkpoint in torch or an export in ONNX Runtime."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.errors import ModelError, SettingsError
from zhima.storage.manifest import Manifest
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.registry import TASKS, head_task_named
from zhima.tasks.task import HeadInput, HeadTask, Logits, Options, Precision, Task, check_numbers
from zhima.tasks.topic import Topic, Vectors
from zhima.text.inputs import Input, portions
from zhima.text.tokenizer import Ids
from zhima.text.windows import InputWindows, Windower

_CHARACTERS_COUNTED = 2000


class Backend(ABC):
    name: str
    manifest: Manifest
    windower: Windower
    reads_last: bool  # whether the token that sums up a text is its last
    precision: Precision = "fp32"  # an export counts as exact, since it has thresholds of its own

    def in_fp32(self) -> AbstractContextManager[None]:
        """Within it, this thread runs the network in fp32."""
        return nullcontext()

    @property
    def translates(self) -> bool:
        return bool(self.manifest.task) and not head_task_named(self.manifest.task)

    @property
    def declines(self) -> bool:
        """Whether its task takes `max_error`."""
        return bool(self.manifest.task and "max_error" in TASKS[self.manifest.task].takes)

    @property
    def reads_choices(self) -> bool:
        return bool(self.manifest.task and TASKS[self.manifest.task].reads_choices)

    @property
    @abstractmethod
    def abilities(self) -> set[str]:
        """Which of predict, embed, fill-mask, next-sentence and generate the model can do."""

    @property
    @abstractmethod
    def topic(self) -> Topic | None: ...

    @abstractmethod
    def logits(self, pieces: Sequence[HeadInput]) -> Logits: ...

    @abstractmethod
    def logits_and_vectors(self, pieces: Sequence[HeadInput]) -> tuple[Logits, Vectors]:
        """Return the logits, and a vector for each input.

        The vector is what the head's last layer sees, or a tagger's pooled states.
        """

    @abstractmethod
    def vectors(self, examples: Sequence[InputWindows]) -> NDArray[np.float32]: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the model to a folder. Call this inside `writing(folder)`."""

    def pair_tokenizer(self) -> PairTokenizer:
        raise ModelError(f"{self.name} cannot translate.")

    def translate(self, sources: Sequence[Ids], limits: Sequence[int], options: Options) -> list[list[int]]:
        raise ModelError(f"{self.name} cannot translate.")

    def task(self, options: Options) -> Task[Any, Any]:
        if self.manifest.task is None:
            raise self.lacks(
                "classifier or other task head", "Train one with `zhima train FILE --model MODEL --out DIR`."
            )
        export = self.manifest.export
        if export and export.int8 and not export.own_thresholds and options.max_error and self.declines:
            raise SettingsError(
                f"max_error has no thresholds for {self.name}, since int8 changes the scores. "
                "Export it again, from a model with its .run folder, and give --data some labelled rows "
                "that the model has not learned."
            )
        return TASKS[self.manifest.task](self.manifest, self, options)

    def head_task(self, options: Options | None = None) -> HeadTask[Any, Any, Any]:
        task = self.task(options or Options())
        assert isinstance(task, HeadTask)
        return task

    def embed(self, inputs: Sequence[Input], truncate: int | None) -> NDArray[np.float32]:
        encoder, truncate = self.manifest.encoder, truncate or self.manifest.truncate
        if encoder.prompt:
            inputs = [replace(item, text=encoder.prompt + item.text, tokens=None) for item in inputs]
        parts = (self.windower.packed(portion, truncate) for portion in list(portions(inputs)) or [inputs])
        return check_numbers(np.concatenate([self.vectors(x)[:, : encoder.truncate_dim] for x in parts]))

    def count_tokens(self, item: Input) -> int:
        """Estimate how many tokens the network will read.

        A long text is judged by a sample from all along it.
        """
        choices = item.choices if self.reads_choices and item.choices else ("",)
        text, ends = f"{item.text} {item.pair or ''}", " ".join(choices)
        specials = self.windower.tokenizer.templates[0].specials
        return len(choices) * (self._count(text) + max(specials, 1)) + self._count(ends)

    def _count(self, text: str) -> int:
        sample = text
        if len(text) > _CHARACTERS_COUNTED:
            sample = "".join(
                text[i : i + _CHARACTERS_COUNTED // 10] for i in range(0, len(text), len(text) // 10)
            )
        return (
            len(self.windower.tokenizer.split([Input(sample)])[0][0]) * len(text) // len(sample)
            if text
            else 0
        )

    def lacks(self, head: str, remedy: str) -> ModelError:
        """The error for a head that the model does not have."""
        return ModelError(f"{self.name} has no {head}. {remedy}")
