"""Files that stay readable after their folder has been deleted, or has come to hold another model."""

import shutil
import weakref
from collections.abc import Mapping
from pathlib import Path
from threading import Lock


class HeldFiles:
    """Holds files open, to copy later. Reading them now would double the memory that the weights take."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._files, self._lock = {name: path.open("rb") for name, path in paths.items()}, Lock()
        for file in self._files.values():
            weakref.finalize(self, file.close)

    def copy_to(self, folder: Path) -> None:
        with self._lock:
            for name, file in self._files.items():
                file.seek(0)
                with (folder / name).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
