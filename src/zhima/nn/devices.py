"""Choosing the device, the threads and the precision."""

from contextlib import AbstractContextManager

import joblib
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from zhima.errors import SettingsError


def choose_device(name: str | None, threads: int | None = None) -> torch.device:
    """Return the named device, or else CUDA or the CPU.

    This also sets torch's threads and kernels for the whole process.
    """
    if threads is not None and threads < 1:
        raise SettingsError(f"--threads must be at least 1, not {threads}.")
    # torch counts the host's cores; joblib also knows a container's quota.
    torch.set_num_threads(threads or min(torch.get_num_threads(), joblib.cpu_count()))
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"  # MPS has not been run, so it must be asked for
    try:
        device = torch.device(str(name))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise SettingsError(f"The device '{name}' is not available here. Try --device cpu.") from None
    if device.type == "cuda":  # cuDNN's attention builds a plan for each shape, and few batches have the same
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def upload(values: ArrayLike, device: torch.device | str, dtype: type[np.generic] = np.int64) -> Tensor:
    """Copy numbers from the host to a device.

    On CUDA the copy is asynchronous, whereas a plain one waits for all queued work.
    """
    x = torch.from_numpy(np.asarray(values, dtype))
    if torch.device(device).type == "cuda":
        return x.pin_memory().to(device, non_blocking=True)
    return x.to(device)


def fork_rng(device: torch.device) -> AbstractContextManager[None]:
    """Fork torch's random state, so that the caller's generators are left as they were."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def fast_at_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 natively. Elsewhere it is emulated, and slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu" or not hasattr(torch.cpu, "get_capabilities"):
        return False
    cpu = torch.cpu.get_capabilities()
    # Intel's chips run the AVX-512 instructions for bf16 no faster than those for fp32.
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "AMD" in cpu.get("cpu_name", "")))
