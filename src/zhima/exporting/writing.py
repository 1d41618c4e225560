"""Writing an export, once it has been shown to give the source model's answers."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zhima.checkpoints.card import commit_with_card
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.source import Folder
from zhima.console import note, warn
from zhima.errors import ModelError
from zhima.exporting import trial
from zhima.exporting.int8 import peaks_during
from zhima.exporting.lowering import lower
from zhima.inference.onnx_backend import OnnxBackend
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.backbone import Stack
from zhima.nn.static import Static
from zhima.storage.folder import GRAPH, HEAD, TOPIC, WEIGHTS, staging
from zhima.storage.manifest import OF_THE_BACKBONE, Export, Manifest
from zhima.tasks.abstention import Curve
from zhima.tasks.registry import head_task_named
from zhima.tasks.task import HeadInput
from zhima.tasks.topic import Topic
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.windows import InputWindows

_TOLERANCE = 1e-3  # of the largest output, or of 1; rounding gives about 1e-6
_MIN_SPEEDUP, _MIN_AGREEMENT = 1.1, 0.97
_ROWS_FOR_THE_TOPIC = 200


def exportable(checkpoint: Checkpoint, embedding: bool) -> Checkpoint:
    """Return the checkpoint to export, without its task if `embedding`, or raise if it cannot be exported."""
    if not isinstance(checkpoint.network.backbone, Stack | Static):
        raise ModelError(
            f"{checkpoint.name} is an ELMo, which cannot be exported. It can be served as it is."
        )
    if checkpoint.generation:
        raise ModelError(
            f"{checkpoint.name} is a published encoder-decoder, which zhima does not export. To run it "
            "without torch, convert it with CTranslate2's ct2-transformers-converter."
        )
    if checkpoint.manifest.task and not head_task_named(checkpoint.manifest.task) and not embedding:
        raise ModelError(
            f"{checkpoint.name} is a translator, which cannot be exported. It can be served as it is."
        )
    if embedding:
        kept = checkpoint.manifest.model_dump(include={*OF_THE_BACKBONE, "truncate"})
        return replace(checkpoint, manifest=Manifest(**kept), topic=None)
    if not checkpoint.manifest.task:
        note(f"{checkpoint.name} has no task's head, so its export will embed.")
    return checkpoint


def export(
    checkpoint: Checkpoint,
    out: Path,
    inputs: Sequence[Input] | None,
    threads: int | None,
    measure_coverage: Callable[[OnnxBackend], Curve | None],
) -> dict[str, Any]:
    """Write an export in `out`, and return its report. Call this inside `writing(out)`.

    With `inputs` the export is in int8, and is tried on them. `measure_coverage` then gives a classifier's
    thresholds for `max_error`.
    """
    incoming, source = staging(out), TorchBackend(checkpoint, torch.device("cpu"))
    try:
        exact = _write(source, incoming / "fp32" if inputs else incoming, False, threads)
        report = {"task": checkpoint.manifest.task, "int8": bool(inputs), "difference": _check(source, exact)}
        final = _write(source, incoming, True, threads) if inputs else exact
        report["megabytes"] = _size(final)
        if inputs:
            report |= _compare(exact, final, inputs)
        if topic := checkpoint.topic:
            (_for_int8(topic, exact, final, inputs) if inputs else topic).write(incoming / TOPIC)
        manifest = final.manifest
        if inputs and final.declines and manifest.training:
            manifest = manifest.with_coverage(coverage := measure_coverage(final))
            if not coverage:
                note(
                    "The export will refuse --max-error: --data has no labelled row that is known to be new."
                )
        del exact, final  # Windows cannot move a file that is mapped
        shutil.rmtree(incoming / "fp32", ignore_errors=True)
    except BaseException:
        shutil.rmtree(incoming, ignore_errors=True)
        raise
    commit_with_card(out, manifest, checkpoint.source)
    return report


def _write(source: TorchBackend, folder: Path, int8: bool, threads: int | None) -> OnnxBackend:
    backbone, manifest = source.network.backbone, source.manifest
    head = source.network.classifier if manifest.task else None
    assert isinstance(backbone, Stack | Static)
    folder.mkdir(parents=True, exist_ok=True)
    peaks = peaks_during(lambda: source.vectors(_probes(source)), backbone) if int8 else None
    lower(backbone, head, manifest, peaks).save(folder / GRAPH, {"labels": json.dumps(manifest.labels)})
    if head and head.info.pooling:
        # Before numpy 2.2, `allow_pickle=False` would be stored as one more array.
        np.savez(folder / HEAD, **{name: x.numpy() for name, x in head.state_dict().items()})
    source.checkpoint.tokenizer.save(folder, backbone.window)
    info = Export(source=source.name, window=backbone.window, reads_last=source.reads_last, int8=int8)
    return OnnxBackend(Folder(folder), manifest.model_copy(update={"export": info}), None, threads)


def _check(source: TorchBackend, exported: OnnxBackend) -> float:
    """Raise unless the export matches its source, and return their largest difference.

    They are compared on random texts and pairs, from the shortest to a whole window.
    """
    examples, info = _probes(source), source.manifest.classifier
    pairs = [(source.vectors(examples), exported.vectors(examples))] if "embed" in exported.abilities else []
    if info and source.manifest.task:
        pieces = [HeadInput(x, None if info.pooling else np.arange(len(x[0].ids))) for x in examples]
        pairs.append((source.logits(pieces), exported.logits(pieces)))
    difference = float(np.max([np.abs(a - b).max() / max(np.abs(a).max(), 1) for a, b in pairs]))
    if not difference <= _TOLERANCE:
        raise ModelError(
            f"The graph's outputs differ from those of {source.name} by {difference:.2g}, so nothing is "
            "written. Check that the model itself gives numbers."
        )
    return difference


def _probes(source: TorchBackend) -> list[InputWindows]:
    windower = source.head_task().windower if source.manifest.task else source.windower
    tokenizer, rng = windower.tokenizer, np.random.default_rng(0)
    assert isinstance(tokenizer, SubwordTokenizer)
    vocabulary, room = len(tokenizer), min(windower.room(sides=2), 1024)
    shapes = [1], [min(7, room)], [room], [1, 1], [min(9, room // 2), room // 2]
    return [
        [
            tokenizer.templates[len(sides) - 1].fill(
                [rng.integers(vocabulary, size=n, dtype=np.int32) for n in sides]
            )
        ]
        for sides in shapes
    ]


def _compare(exact: OnnxBackend, int8: OnnxBackend, inputs: Sequence[Input]) -> dict[str, Any]:
    note(f"Trying int8 against fp32 on {len(inputs):,} rows.")
    metric, agreement = trial.agreement(exact, inputs, *(trial.answers(x, inputs) for x in (exact, int8)))
    before, after = trial.rows_per_second([exact, int8], inputs)
    faster, faithful = after >= _MIN_SPEEDUP * before, agreement >= _MIN_AGREEMENT
    if not faster:
        warn(f"int8 does not pay on this machine: it runs at {after / before:.2f}× the speed of fp32.")
    if not faithful:
        warn(
            f"int8 does not pay for this model: its {metric} against fp32's answers is only {agreement:.3f}."
        )
    return {
        "rows": len(inputs),
        "rows_per_second": after,
        "fp32": {"megabytes": _size(exact), "rows_per_second": before},
        "agreement": agreement,
        "agreement_metric": metric,
        "pays": faster and faithful,
    }


def _for_int8(topic: Topic, exact: OnnxBackend, int8: OnnxBackend, inputs: Sequence[Input]) -> Topic:
    """Shift the topic's distance limit by the median change that int8 makes to the distances."""
    task = exact.head_task()
    reads = task.read(inputs[:: len(inputs) // _ROWS_FOR_THE_TOPIC + 1])
    before, after = (topic.distances(x.head_task().logits_and_vectors(reads)[1]) for x in (exact, int8))
    return replace(topic, farthest=topic.farthest + float(np.median(after - before)))


def _size(exported: OnnxBackend) -> float:
    return trial.megabytes(*filter(None, map(exported.source.file, (GRAPH, WEIGHTS))))
