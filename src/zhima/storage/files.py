"""Writing and moving files so that a kill leaves each of them whole."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

INCOMING = ".incoming"  # where a folder's next contents are assembled


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file atomically: it is as it was, or has all of `content`."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def flush(folder: Path) -> None:
    """Get a folder's files onto the disk, before a rename declares them whole."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def move_into(
    source: Path, target: Path, last: str = "", move: Callable[[Path, Path], object] = Path.replace
) -> None:
    """Move the contents of `source` into `target` file by file, ending with the one named `last`.

    A rename cannot replace a folder, and the user may keep files in it.
    """
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == last):
        if path.is_dir():
            move_into(path, target / path.name, move=move)
        else:
            move(path, target / path.name)
            path.unlink(missing_ok=True)  # a rename onto another link to the same file does nothing
    source.rmdir()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
