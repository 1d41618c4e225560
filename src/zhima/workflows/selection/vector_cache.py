"""Texts' vectors in the bounded cache, so that each text is read once.

A run adds one shard for each view: the vectors that it had to compute, beside hashes of their tokens.
"""

import json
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
from zhima.text.windows import Example

_VERSION = 1
_KEYS, _VECTORS = "keys.npy", "vectors.npy"
_OWNER = Audience(everyone=False)  # much of a text can be recovered from its vector

Vector = NDArray[np.float32]


def key_of(example: Example) -> bytes:
    """Hash what the backbone reads, which already reflects the tokenizer, the template and any cut."""
    parts = (part for window in example for part in (np.int32(len(window.ids)), *window))
    return xxh3_128_digest(b"".join(part.tobytes() for part in parts))


class VectorCache:
    """`identity` is all else that a vector depends on: the weights, the pooling and the precision."""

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


def _read_keys(shard: Path) -> list[bytes]:
    return list(np.load(shard / _KEYS).tolist())
