"""Texts' vectors in the bounded cache, so that each text is read once.

A run adds one shard for each view: the vectors that it had to compute, beside hashes of their tokens.
A process that fits again and again also keeps the latest vectors in memory.
"""

import json
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from zhima.console import warn
from zhima.corpus import cache
from zhima.errors import DataError
from zhima.storage.permissions import Audience
from zhima.text.windows import InputWindows

_VERSION = 1
_KEYS, _VECTORS = "keys.npy", "vectors.npy"
_OWNER = Audience(everyone=False)  # much of a text can be recovered from its vector
_WORTH_THE_DISK = 16  # fewer texts are quicker to read again than to look up or to store
_BYTES_IN_MEMORY = 256 << 20  # for each model

Vector = NDArray[np.float32]


def key_of(example: InputWindows) -> bytes:
    """Hash what the backbone reads, which already reflects the tokenizer, the template and any cut."""
    parts = (part for window in example for part in (np.int32(len(window.ids)), *window))
    return xxh3_128_digest(b"".join(part.tobytes() for part in parts))


class VectorCache:
    """One view's vectors on disk, by the hash of their tokens.

    `identity` is all else that a vector depends on: the weights, the pooling and the precision.
    """

    def __init__(self, *identity: object) -> None:
        self.root = cache.entry().parent
        self.prefix = xxh3_64_hexdigest(json.dumps([_VERSION, *identity]).encode())

    def find(self, keys: Sequence[bytes]) -> dict[bytes, Vector]:
        wanted, found = set(keys), dict[bytes, Vector]()
        for shard in sorted(self.root.glob(self.prefix + "?" * 16)):
            # A shard may be another user's, damaged or just evicted, and its texts are then read again.
            with suppress(OSError, ValueError, EOFError, DataError):
                if not wanted.isdisjoint(_read_keys(shard)):
                    with cache.locked(shard, _OWNER):
                        pairs = zip(_read_keys(shard), np.load(shard / _VECTORS), strict=True)
                        found |= {key: vector for key, vector in pairs if key in wanted}
                    wanted -= found.keys()
        return found

    def add(self, vectors: dict[bytes, Vector]) -> None:
        if not vectors:
            return
        keys = b"".join(vectors)
        shard = self.root / (self.prefix + xxh3_64_hexdigest(keys))

        def write(folder: Path) -> Path:
            np.save(folder / _KEYS, np.frombuffer(keys, "V16"))
            np.save(folder / _VECTORS, np.stack(list(vectors.values())))
            return shard

        try:
            with cache.locked(shard, _OWNER):
                cache.make(shard, _OWNER, write)
        except DataError as error:
            warn(f"These texts will be read again next time. {error}")


class VectorMemory:
    """One model's most recently used vectors."""

    def __init__(self, most_bytes: int = _BYTES_IN_MEMORY) -> None:
        self.most_bytes = most_bytes
        self.vectors = OrderedDict[tuple[str, bytes], Vector]()
        self.unsaved = set[tuple[str, bytes]]()  # those that are not on the disk

    def find(self, prefix: str, keys: Sequence[bytes]) -> dict[bytes, Vector]:
        found = {key: x for key in keys if (x := self.vectors.get((prefix, key))) is not None}
        for key in found:
            self.vectors.move_to_end((prefix, key))
        return found

    def add(self, prefix: str, vectors: dict[bytes, Vector], saved: bool) -> None:
        for key, vector in vectors.items():
            self.vectors[prefix, key] = vector.copy()  # a view would keep its whole shard alive
            (self.unsaved.discard if saved else self.unsaved.add)((prefix, key))
            if len(self.vectors) * vector.nbytes > self.most_bytes:
                self.unsaved.discard(self.vectors.popitem(last=False)[0])


class MemoryCache:
    """A `VectorCache` with a memory in front of it, for one reading. Unless it `saves`, it writes no file."""

    def __init__(self, disk: VectorCache, memory: VectorMemory, saves: bool) -> None:
        self.disk, self.memory, self.saves = disk, memory, saves
        self.unsaved: dict[bytes, Vector] = {}

    def find(self, keys: Sequence[bytes]) -> dict[bytes, Vector]:
        prefix = self.disk.prefix
        found = self.memory.find(prefix, keys)
        self.unsaved = {key: x for key, x in found.items() if (prefix, key) in self.memory.unsaved}
        missing = [key for key in keys if key not in found]
        stored = self.disk.find(missing) if len(missing) >= _WORTH_THE_DISK else {}
        self.memory.add(prefix, stored, saved=True)
        return found | stored

    def add(self, vectors: dict[bytes, Vector]) -> None:
        unsaved = self.unsaved | vectors
        if saved := self.saves and len(unsaved) >= _WORTH_THE_DISK:
            self.disk.add(unsaved)
        self.memory.add(self.disk.prefix, unsaved if saved else vectors, saved)


def _read_keys(shard: Path) -> list[bytes]:
    return list(np.load(shard / _KEYS).tolist())
