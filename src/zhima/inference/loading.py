"""Choosing the backend for a model."""

from importlib.util import find_spec

from zhima.checkpoints.source import Source
from zhima.errors import ModelError, SettingsError
from zhima.inference.backend import Backend
from zhima.tasks.task import Precision


def open_backend(
    source: Source, device: str | None, threads: int | None, precision: Precision | None = None
) -> Backend:
    """Open a model in torch, or in ONNX Runtime if it is an export. An export opens without torch."""
    if (manifest := source.manifest()) and manifest.export:
        if precision not in (None, own := "int8" if manifest.export.int8 else "fp32"):
            raise SettingsError(
                f"{source.name} is an export in {own}. "
                f"For {precision}, use its source, {manifest.export.source}."
            )

        from zhima.inference.onnx_backend import OnnxBackend

        return OnnxBackend(source, manifest, device, threads)
    if not find_spec("torch"):
        raise ModelError(
            f"{source.name} is not an export, so it needs torch. Install with: pip install torch"
        )

    from zhima.checkpoints.opening import open_checkpoint
    from zhima.inference.torch_backend import TorchBackend
    from zhima.nn.devices import choose_device

    chosen = choose_device(device, threads)
    return TorchBackend(open_checkpoint(source), chosen, precision or "fp32")
