"""How a command uses memory. These settings hold for a whole process, so the Python API has none."""

import atexit
import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def limit_memory_growth() -> None:
    """Keep memory from growing over a long job. Call this before torch is imported."""
    # Nearly every batch has a new number of tokens, and oneDNN would keep kernels for a thousand of them.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    if platform.libc_ver()[0] == "glibc":
        # Large blocks of changing sizes fragment the heap, so each is mapped alone, in cheap huge pages.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def collect_garbage_less_often() -> None:
    """Make garbage collection rarer, and skip it at exit.

    Imports make a million objects that never die, and Python would search them for cycles many times.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
