"""`zhima.load`, and the model that it returns."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from zhima.api.arguments import ANY_PAIR, READING_KEYWORDS, Inputs, as_inputs, check_positive
from zhima.api.tokenizer import ModelTokenizer
from zhima.checkpoints.source import Source, find
from zhima.errors import DataError, SettingsError, validated
from zhima.inference.backend import Backend
from zhima.inference.loading import open_backend
from zhima.pages.page import Page, check_page_path
from zhima.readers.reading import Reading, TextReading
from zhima.storage.folder import check_destination, writing
from zhima.storage.manifest import without_path
from zhima.storage.runs import Record, copy_record
from zhima.tasks.label_types import typed_evaluation, typed_labels
from zhima.tasks.results import Encoding, FilledMasks, Generation, PairScore
from zhima.tasks.task import Decoding, Options, Precision
from zhima.text.inputs import Input, portions
from zhima.workflows.evaluate import evaluate

if TYPE_CHECKING:
    from zhima.inference.generate import TextGenerator
    from zhima.inference.torch_backend import TorchBackend
    from zhima.nn import Backbone

Checked = TypeVar("Checked", bound=BaseModel)


def load(
    model: str | PathLike[str],
    *,
    device: str | None = None,
    threads: int | None = None,
    precision: Precision | None = None,
) -> Model:
    """Open a folder or a hub model. An export opens without torch.

    `precision` is "fp32", the default, or the faster "bf16" or "int8".
    """
    if precision not in (None, *get_args(Precision)):
        raise SettingsError(f"precision is fp32, bf16 or int8, not {precision!r}.")
    return open_model(find(model_name(model)), device, threads, precision)


def open_model(source: Source, device: str | None, threads: int | None, precision: Precision | None) -> Model:
    return Model(open_backend(source, device, threads, precision), source.record(), device, threads)


def from_backbone(backbone: Backbone, tokenizer: str | PathLike[str] | None = None) -> Model:
    """Wrap a `zhima.nn` backbone. `tokenizer` is a hub model or folder to take one from; ELMo needs none."""
    from zhima.checkpoints.opening import new_checkpoint
    from zhima.inference.torch_backend import TorchBackend

    backend = TorchBackend(
        new_checkpoint(backbone, None if tokenizer is None else model_name(tokenizer)), backbone.device
    )
    backend.release_backbone()
    return Model(backend)


class Model:
    """A model that is ready to use. Get one from `load`, `train` or `from_backbone`.

    An input is a string, or a dict with `text` and perhaps `text_pair` or `choices`, or with `tokens`, or
    with `question` and `context`. Each method takes a list of them, a DataFrame or a file's `Path`, and gives
    one result for each, in order. A long input is read whole, in windows, unless `truncate` cuts it.
    """

    def __init__(
        self,
        backend: Backend,
        record: Record | None = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._backend, self._manifest, self._record = backend, backend.manifest, record
        self._device, self._threads, self._label_type = device, threads, backend.manifest.label_type

    def _with_string_labels(self) -> Model:
        """Return the same model with string labels, for the command line and the server."""
        if self._label_type == "str":
            return self
        model = Model(self._backend, self._record, self._device, self._threads)
        model._label_type = "str"
        return model

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model's files, since a worker may not have the folder."""
        with TemporaryDirectory() as folder:
            self._backend.save(Path(folder))
            files = {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.is_file()}
        return {
            "files": files,
            "name": without_path(self._backend.name),
            "how": (self._record, self._device, self._threads),
            "precision": None if self._manifest.export else self._backend.precision,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        folder = TemporaryDirectory(ignore_cleanup_errors=True)
        weakref.finalize(self, folder.cleanup)  # an export keeps its weights mapped
        for name, content in state["files"].items():
            Path(folder.name, name).write_bytes(content)
        record, device, threads = state["how"]
        model = load(Path(folder.name), device=device, threads=threads, precision=state.get("precision"))
        vars(self).update(vars(model), _record=record)
        self._backend.name = state["name"]

    def __repr__(self) -> str:
        return f"<zhima.Model {self._backend.name}, task={self.task}>"

    @property
    def _torch_backend(self) -> TorchBackend:
        if self._manifest.export:
            raise self._manifest.export.refusal(self._backend.name)
        return cast("TorchBackend", self._backend)

    @property
    def task(self) -> str | None:
        """The task's name, such as "classify", or None for a model with no task."""
        return self._manifest.task

    @property
    def labels(self) -> list[Any]:
        """The model's labels, in the type that they were trained with."""
        return typed_labels(self._manifest.labels, self._label_type)

    @property
    def backbone(self) -> Backbone:
        """The `torch.nn.Module` itself. Changes to its weights show in this model's results."""
        return self._torch_backend.release_backbone()

    @property
    def tokenizer(self) -> ModelTokenizer:
        return ModelTokenizer(self._backend.windower)

    def predict(
        self, inputs: Inputs, *, top_k: int | None = None, truncate: int | None = None, **options: Any
    ) -> list[Any]:
        """Run the model's task. Returns a result of the task's own class for each input.

        `options` are `max_error` (classify), `threshold` (multilabel, tag), `no_answer` (qa), and `beams`,
        `length_penalty`, `max_new_tokens` and `prefix` (translate). They may also name columns, as
        `evaluate`'s keywords do.
        Labels have the type that they had in the rows given to `train`.
        """
        check_positive(top_k=top_k, truncate=truncate)
        reading = {key: options.pop(key) for key in options.keys() & READING_KEYWORDS}
        task = self._backend.task(_options(Options, {"top_k": top_k, "truncate": truncate, **options}))
        items = as_inputs(inputs, self._manifest, reading)
        task.refuse_blanks(items)
        if self._label_type != "str":
            task.labels = tuple(self.labels)
        return task.predict(items)

    def off_topic_scores(self, inputs: Inputs, **reading: Any) -> NDArray[np.float32]:
        """Score how unlike the training texts each input is.

        `predict` says `off_topic` for a score above 0.
        """
        if not (topic := self._backend.topic):
            raise self._backend.lacks("measure of its topic", "Train it again, on ten or more texts.")
        task, items = self._backend.head_task(), as_inputs(inputs, self._manifest, reading)
        scores = (task.predict_with_topic_scores(portion, topic)[1] for portion in portions(items))
        return np.concatenate([np.zeros(0, np.float32), *scores])

    def evaluate(
        self,
        data: Any,
        *,
        truncate: int | None = None,
        report: str | PathLike[str] | None = None,
        stride: int | None = None,
        **reading: Any,
    ) -> Any:
        """Score the model on a path, a list of dicts or a DataFrame, except for the rows it was trained on.

        `reading` names columns, as `train`'s keywords do, and may have `predict`'s options too.
        `report` is an HTML file to write. A model with no task is scored as a language model, on text, in
        windows that are `stride` tokens apart.
        """
        check_positive(truncate=truncate, stride=stride)
        if self.task is None:
            return self._evaluate_text(data, stride, {"truncate": truncate, "report": report, **reading})
        if stride:
            raise stride_refused(self.task)
        page = None if report is None else check_page_path(report)
        options = {key: reading.pop(key) for key in reading.keys() & Options.model_fields.keys()}
        how = _options(Options, {"truncate": truncate, **options})
        asked = _options(Reading, {**reading, "task": self.task})
        scores = evaluate(self._backend, self._record, data, asked, how, page)
        return scores if self._label_type == "str" else typed_evaluation(scores, self._label_type)

    def _evaluate_text(self, data: Any, stride: int | None, given: Mapping[str, Any]) -> Any:
        for name in (name for name, x in given.items() if x is not None):
            if name not in TextReading.model_fields:
                raise self._backend.lacks(
                    f"classifier or other task head, which {name} needs",
                    "Train one with `zhima train FILE --model MODEL --out DIR`.",
                )
        backend = self._torch_backend

        from zhima.workflows.perplexity import evaluate_text

        return evaluate_text(backend, data, _options(TextReading, given), stride)

    def embed(self, inputs: Inputs, *, truncate: int | None = None, **reading: Any) -> NDArray[np.float32]:
        """Turn each input into a vector, [inputs, width].

        The pooling is the checkpoint's own, or else the mean. `reading` names columns.
        """
        check_positive(truncate=truncate)
        return self._backend.embed(as_inputs(inputs, reading=reading), truncate)

    def encode(self, inputs: Inputs, *, truncate: int | None = None) -> list[Encoding]:
        """Return each input's tokens, with their states in every layer."""
        check_positive(truncate=truncate)
        return self._torch_backend.encode(as_inputs(inputs), truncate)

    def fill_mask(self, inputs: Inputs, *, top_k: int = 5) -> list[FilledMasks]:
        """Suggest tokens for each `[MASK]`, which stands for the model's own mask token."""
        check_positive(top_k=top_k)
        return self._torch_backend.fill_mask(as_inputs(inputs), top_k)

    def next_sentence(
        self, inputs: Inputs, *, truncate: int | None = None, **reading: Any
    ) -> list[PairScore]:
        """Give the chance that each `text_pair` follows its `text`.

        It uses the next-sentence or sentence-order head. A pair longer than the window is refused, unless
        `truncate` cuts it to the end of the first text and the start of the second. `reading` names columns.
        """
        check_positive(truncate=truncate)
        return self._torch_backend.next_sentence(as_inputs(inputs, ANY_PAIR, reading), truncate)

    def generate(self, inputs: Inputs, **decoding: Any) -> list[Generation]:
        """Continue each prompt, greedily unless told otherwise.

        The keywords are `max_new_tokens`, `beams`, `temperature`, `top_k`, `top_p`, `seed`, `truncate` and
        `int8`, which writes faster on a CPU, with rounded weights.
        """
        return self._writer(decoding).write(as_inputs(inputs))

    def stream(self, prompt: str, **decoding: Any) -> Iterator[str]:
        """Continue one prompt as `generate` does, yielding pieces of text as they are written."""
        return self._writer(decoding).stream(Input.of(prompt))

    def inspect(
        self,
        item: str | Mapping[str, Any],
        *,
        layer: int = 1,
        head: int = 1,
        order: Sequence[int] | None = None,
        truncate: int | None = None,
    ) -> Page:
        """Draw a page of what the model does with one input.

        Layers, heads and XLNet's `order` count from 1.
        """
        check_positive(layer=layer, head=head, truncate=truncate)
        paired = self._backend.translates and isinstance(item, Mapping) and "text_pair" in item
        backend, inputs = self._torch_backend, as_inputs(item, None if paired else self._manifest)
        if len(inputs) != 1:
            raise DataError(f"A page shows one input, not {len(inputs)}.")

        from zhima.workflows.inspect.inspection import inspect

        with backend.in_fp32():
            return inspect(backend, inputs[0], layer, head, order, truncate)

    def warm_up(self, inputs: Inputs) -> None:
        """Make an ELMo start every later text from its mean state after these inputs.

        `save` keeps that state.
        """
        self._torch_backend.warm_up(as_inputs(inputs))

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model to the folder `out`, which `load` can open."""
        folder = Path(out).expanduser()
        check_destination(folder, resume=False, overwrite=overwrite)
        with writing(folder):
            check_destination(folder, resume=False, overwrite=overwrite)  # another save may have come first
            copy_record(folder, self._manifest.run, self._record)
            self._backend.save(folder)

    def _writer(self, decoding: Mapping[str, Any]) -> TextGenerator:
        return self._torch_backend.writer(_options(Decoding, decoding))


def stride_refused(task: str | None) -> SettingsError:
    return SettingsError(f"stride is for a language model, and this model's task is {task}.")


def model_name(model: str | PathLike[str]) -> str | Path:
    """Return a string unchanged, since it may be a hub name, and anything else as a `Path`."""
    return model if isinstance(model, str) else Path(model)


def _options(kind: type[Checked], given: Mapping[str, Any]) -> Checked:
    return validated(kind, {key: value for key, value in given.items() if value is not None})
