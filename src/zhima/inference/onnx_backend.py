"""Running an export with ONNX Runtime. Nothing here imports torch."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from zhima.checkpoints.card import commit_with_card
from zhima.checkpoints.source import Source
from zhima.checkpoints.tokenizer_files import read_tokenizer
from zhima.errors import ModelError, SettingsError, require
from zhima.inference.backend import Backend
from zhima.inference.batching import batch_by_tokens, check_wanted
from zhima.inference.held_files import HeldFiles
from zhima.storage.checksums import checksum
from zhima.storage.folder import GRAPH, HEAD, TOPIC, WEIGHTS, staging
from zhima.storage.manifest import Manifest
from zhima.tasks.task import HeadInput, Logits, examples_of
from zhima.tasks.topic import Topic, Vectors, unit
from zhima.text.packed import PackedExamples
from zhima.text.windows import InputWindows, Windower

_TOKENS_PER_THREAD = 384  # so that a batch stays in the cache between operators
_MOST_TOKENS = 4096
_NARROW = 64  # up to this width, even a batch of that many tokens stays in the cache
_BATCHES_PER_THREAD = 4  # with fewer, a thread that took its own would often stand idle
_SLOWER_WHEN_FUSED = ["BiasGeluFusion"]

_ACTIVATIONS: dict[str, Callable[[Vectors], Vectors]] = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf, [np.float32])(x / math.sqrt(2))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
}


class OnnxBackend(Backend):
    def __init__(self, source: Source, manifest: Manifest, device: str | None, threads: int | None) -> None:
        assert manifest.export
        if device not in (None, "auto", "cpu"):
            raise SettingsError(
                f"zhima runs an export on the CPU. For '{device}', use the model it was made from."
            )
        if threads is not None and threads < 1:
            raise SettingsError(f"--threads must be at least 1, not {threads}.")
        self.source, self.name, self.info = source, source.name, manifest.export
        # Up to version 3, an int8 export kept the thresholds of its source, which promise nothing for it.
        unchecked = self.info.int8 and not self.info.own_thresholds
        self.manifest = manifest.with_coverage(None) if unchecked else manifest
        threads = threads or joblib.cpu_count()
        self.threads, self._opened = threads, self._stamps()
        self.session = self._open(threads)
        self._topic = source.topic()
        names = GRAPH, WEIGHTS, HEAD, *([TOPIC] if self._topic else [])
        self._files = HeldFiles({x: path for x in names if (path := source.file(x))})
        self.windower = Windower(read_tokenizer(source, ""), self.info.window)
        # Read now, since the folder may come to hold another export while this one runs.
        self._head_weights = self._read_head() if manifest.classifier and manifest.classifier.pooling else {}
        self.reads_last = self.info.reads_last
        self.inputs = [x.name for x in self.session.get_inputs()]
        self.widths = {x.name: x.shape[-1] for x in self.session.get_outputs()}

    def _open(self, threads: int) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # this must be set before the import
        require("onnx", "onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_mem_pattern = False  # it plans by shape, and few batches have the same
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs
        path = self._file(GRAPH)
        try:
            return onnxruntime.InferenceSession(
                path, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_WHEN_FUSED
            )
        except Exception as error:  # its errors have no common class
            cause = str(error).partition("\n")[0][:200]
            raise ModelError(f"{path} or its .data file is damaged; export it again. ({cause})") from None

    def _stamps(self) -> list[tuple[int, int]]:
        files = filter(None, map(self.source.file, (GRAPH, WEIGHTS)))
        return [(stat.st_ino, stat.st_mtime_ns) for stat in map(Path.stat, files)]

    @cached_property
    def _serial(self) -> Any:
        """A second session, of one thread. None if the folder no longer holds this export."""
        with suppress(ModelError, OSError):
            session = self._open(1)
            return session if self._stamps() == self._opened else None
        return None

    def _file(self, name: str) -> Path:
        if (path := self.source.file(name)) is None:
            raise self.source.lacks(name)
        return path

    @property
    def abilities(self) -> set[str]:
        return {
            ability for ability, x in {"predict": "logits", "embed": "embedding"}.items() if x in self.widths
        }

    @property
    def topic(self) -> Topic | None:
        return self._topic

    def logits(self, pieces: Sequence[HeadInput]) -> Logits:
        assert self.manifest.classifier
        if self.manifest.classifier.pooling:
            examples = PackedExamples.of(examples_of(pieces))
            if len(examples.lengths) == len(examples):
                return self._by_example(examples, "logits")
        return self.logits_and_vectors(pieces)[0]

    def logits_and_vectors(self, pieces: Sequence[HeadInput]) -> tuple[Logits, Vectors]:
        assert self.manifest.classifier
        if self.manifest.classifier.pooling:
            x = self._features(self._by_example(examples_of(pieces), "pooled"))
            return x @ self._head_weights["output.weight"].T + self._head_weights.get("output.bias", 0), x
        found: dict[int, Logits] = {}
        vectors = np.empty((len(pieces), self.widths["pooled"]), np.float32)
        windows = PackedExamples.of([piece.windows[:1] for piece in pieces])
        for run, (logits, pooled) in self._runs(windows, ["logits", "pooled"]):
            found |= {i: own[pieces[i].rows] for i, own in zip(run, logits, strict=True)}
            vectors[run] = pooled
        return np.concatenate([self._empty("logits"), *(found[i] for i in range(len(pieces)))]), vectors

    def vectors(self, examples: Sequence[InputWindows]) -> Vectors:
        if "embed" not in self.abilities:
            raise ModelError(
                f"{self.name} computes only what its head reads. To embed, export with --embedding."
            )
        pooled = self._by_example(examples, "pooled")
        return unit(pooled) if self.manifest.normalize else pooled

    def _by_example(self, examples: Sequence[InputWindows], output: str) -> Vectors:
        """One output for each example: the mean of its windows', weighted by their tokens."""
        packed = PackedExamples.of(examples)
        each = np.empty((len(packed.lengths), self.widths[output]), np.float32)
        for run, (found,) in self._runs(packed, [output]):
            each[run] = found
        if len(each) == len(examples):
            return each
        tokens, starts = packed.lengths[:, None].astype(np.float32), packed.counts.cumsum() - packed.counts
        return np.asarray(np.add.reduceat(each * tokens, starts) / np.add.reduceat(tokens, starts))

    def _empty(self, output: str) -> Vectors:
        return np.zeros((0, self.widths[output]), np.float32)

    def _runs(self, windows: PackedExamples, outputs: list[str]) -> Iterator[tuple[list[int], list[Vectors]]]:
        """Yield each batch's window indices and outputs.

        Threads usually share a batch. But int8's operators are brief, so with much to do each thread takes
        its own.
        """
        lengths = windows.lengths.tolist()
        enough = sum(lengths) >= _BATCHES_PER_THREAD * _TOKENS_PER_THREAD * self.threads
        short = max(lengths, default=0) <= 2 * _TOKENS_PER_THREAD  # several long ones would take much memory
        narrow = self.widths["pooled"] <= _NARROW
        if narrow or not (self.info.int8 and self.threads > 1 and enough and short and self._serial):
            runs = _batches(
                lengths, _MOST_TOKENS if narrow else min(_TOKENS_PER_THREAD * self.threads, _MOST_TOKENS)
            )
            yield from map(partial(self._run, self.session, windows, outputs), runs)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                runs = _batches(lengths, _TOKENS_PER_THREAD)
                for done in pool.map(partial(self._run, self._serial, windows, outputs), runs):
                    check_wanted()
                    yield done
            finally:
                pool.shutdown(cancel_futures=True)

    def _run(
        self, session: Any, windows: PackedExamples, outputs: list[str], run: list[int]
    ) -> tuple[list[int], list[Vectors]]:
        ids, segments, lengths = windows.take(run)
        real = np.arange(lengths[-1]) < lengths[:, None]
        padded = np.zeros((3, *real.shape), np.int64)
        padded[0][real], padded[1] = ids, real
        if len(self.inputs) > 2:
            padded[2][real] = segments
        return run, session.run(outputs, dict(zip(self.inputs, padded, strict=False)))

    def _features(self, x: Vectors) -> Vectors:
        """Run the head up to its last layer, in numpy.

        Its input is a mean over windows, which no one batch holds.
        """
        info, weights = self.manifest.classifier, self._head_weights
        assert info
        if info.dense:
            x = _ACTIVATIONS[info.dense](x @ weights["dense.weight"].T + weights.get("dense.bias", 0))
        if info.norm_eps:
            x = x - x.mean(1, keepdims=True)
            x = x / np.sqrt(x.var(1, keepdims=True) + info.norm_eps) * weights["norm.weight"]
        return unit(x) if info.normalize else x

    def _read_head(self) -> dict[str, Vectors]:
        try:
            with np.load(self._file(HEAD)) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, BadZipFile):
            raise ModelError(f"{self._file(HEAD)} is damaged; export the model again.") from None

    def save(self, folder: Path) -> None:
        incoming = staging(folder)
        self._files.copy_to(incoming)
        if any(checksum(incoming / name) != stored for name, stored in self.manifest.checksums.items()):
            shutil.rmtree(incoming)
            raise ModelError(
                f"The files of {self.name} were written over after it was loaded. Load it again."
            )
        self.windower.tokenizer.save(incoming, self.info.window)
        commit_with_card(folder, self.manifest, self.source)


def _batches(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Batch windows from the shortest up, splitting where padding would cost much time or memory."""
    for run in batch_by_tokens(lengths, budget):
        start, fits = 0, len(run) * lengths[run[-1]] <= 2 * budget
        for end, i in enumerate(() if fits else run):
            if (end + 1 - start) * lengths[i] > 2 * budget and end > start:
                yield run[start:end]
                start = end
        yield run[start:]
