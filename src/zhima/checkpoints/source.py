"""A model's files, from a folder or from the hub."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zhima.checkpoints.rate_limits import RateLimited, retry_on_429
from zhima.errors import ModelError
from zhima.storage import limits
from zhima.storage.checksums import verify
from zhima.storage.folder import GRAPH, TOPIC, WEIGHTS, locate
from zhima.storage.json_files import check_version, read_json
from zhima.storage.manifest import EXPORT_VERSION, MANIFEST, Manifest
from zhima.storage.runs import Record, read_record
from zhima.tasks.registry import TASKS
from zhima.tasks.topic import Topic
from zhima.text.words import WORDS

_COMMIT = re.compile("[0-9a-f]{40}")


class Source(ABC):
    """Where a model's files come from: a folder or the hub."""

    name: str  # as the user gave it
    commit: str | None = None  # on the hub; a folder has none
    unreachable: tuple[str, ...] = ()  # files that could not be asked for, and so may exist
    remedy = "Get a fresh copy of it."  # for a damaged file
    may_stay_mapped = False  # the model will be closed before anyone could write over its files

    @abstractmethod
    def file(self, name: str) -> Path | None: ...

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within this, an error about a damaged file also says how to replace it."""
        try:
            yield
        except ModelError as error:
            raise ModelError(f"{error} {self.remedy}") from None

    def json(self, name: str, kind: type = dict) -> Any:
        """A JSON file's content, or an empty `kind` if there is no such file."""
        path = self.file(name)
        most = limits.TOKENIZER_BYTES if name == WORDS else limits.CONFIG_BYTES
        with self.reading():
            return kind() if path is None else read_json(path, kind, most)

    def record(self) -> Record | None:
        """What the model was trained on, if its run's folder lies beside it."""
        manifest = self.manifest()
        return read_record(self.path, manifest.run) if manifest and isinstance(self, Folder) else None

    def topic(self) -> Topic | None:
        """The model's detector of off-topic texts, if it has one."""
        manifest = self.manifest()
        path = self.file(TOPIC) if manifest and TOPIC in manifest.checksums else None
        return Topic.read(path) if path else None

    def manifest(self) -> Manifest | None:
        """The model's zhima.json, if it has one. The first call also verifies the files' checksums."""
        return self._manifest

    @cached_property
    def _manifest(self) -> Manifest | None:
        if (path := self.file(MANIFEST)) is None:
            return None
        manifest = Manifest.of(self.json(MANIFEST), path)
        if manifest.task not in (None, *TASKS):
            raise ModelError(f"{path} names the task {manifest.task!r:.40}, which this zhima does not have.")
        if manifest.export:  # a newer one may be checked in another way
            check_version(manifest.export.format_version, EXPORT_VERSION, path)
            self.remedy = self.remedy if self.commit else "Get a fresh copy, or export it again."
        files = {name: self.file(name) for name in manifest.checksums}  # a failed download is not damage
        with self.reading():
            verify(manifest.checksums, files.get)
        return manifest

    def lacks(self, what: str) -> ModelError:
        """The error for a missing file."""
        if self.unreachable:
            return ModelError(
                f"{self.name}: the cache has no {what}, and the hub cannot be reached for it. "
                "Check the network, HF_ENDPOINT and HF_HUB_OFFLINE."
            )
        return ModelError(f"{self.name} has no {what}.")


class Folder(Source):
    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path

    def file(self, name: str) -> Path | None:
        path = locate(self.path, name)
        return path if path.is_file() else None


class Hub(Source):
    """A model on the Hugging Face hub.

    One request gives the commit and its list of files. The list is kept in the cache, for use offline.
    """

    commit: str
    limited: RateLimited | None = None  # set if a rate limit is why only the cache is used

    def __init__(self, name: str) -> None:
        from huggingface_hub import constants, model_info

        self.name, (self.repo, _, revision) = name, name.partition("@")
        self.revision = revision or "main"
        self.cache = Path(constants.HF_HUB_CACHE, f"models--{self.repo.replace('/', '--')}")
        self.ref = self.cache / "refs" / self.revision
        # Deleting the file alone would not do: it is a link, which would be made again to the same bytes.
        self.remedy = f"Delete {self.cache} to download it again."
        ask = partial(model_info, self.repo, revision=revision or None, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        try:
            info = retry_on_429(ask, wait=not self._cached_commit())
            if not _COMMIT.fullmatch(info.sha or "") or info.siblings is None:
                raise ValueError("the answer is no list of files")
        except Exception as error:  # the client lets through whatever its transport raises
            self.online, self.commit = False, self._cached_commit()
            if not self.commit:
                raise self._refusal(error) from None
            self.limited = error if isinstance(error, RateLimited) else None
            self.listed = _lines(self.cache / "zhima" / f"{self.commit}.txt")
        else:
            self.online, self.commit = True, str(info.sha)
            self.listed = [x.rfilename for x in info.siblings]

    def file(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        if not (self.online or self.listed):  # another program filled the cache
            cached = try_to_load_from_cache(self.repo, name, revision=self.commit)
            if not isinstance(cached, str):  # a record that there is no such file, or else nothing
                if cached is None:
                    self.unreachable += (name,)
                return None
        elif name not in self.listed:
            return None
        try:
            # With no hub there, the client would retry in silence for minutes.
            path = retry_on_429(
                lambda: hf_hub_download(
                    self.repo, name, revision=self.commit, local_files_only=not self.online
                )
            )
            self._remember()
            return self._real_file(Path(path)) if name in (GRAPH, WEIGHTS) else Path(path)
        except (errors.GatedRepoError, RateLimited) as error:
            raise self._refusal(error) from None
        except Exception as error:
            if not self.online and isinstance(error, errors.LocalEntryNotFoundError):
                self.unreachable += (name,)
                raise self.lacks(name) from None
            cause = str(error.__cause__ or error).partition("\n")[0] or type(error).__name__
            raise ModelError(
                f"Downloading {name} of {self.name} failed: {cause.rstrip('.')}. Check the network, "
                f"HF_TOKEN, and that {self.cache} has room and can be written. Then try again."
            ) from None

    def lacks(self, what: str) -> ModelError:
        return self._refusal(self.limited) if self.limited and self.unreachable else super().lacks(what)

    def _remember(self) -> None:
        """Cache the list of files, and the branch's commit.

        The client notes that commit only when it is asked for the branch.
        """
        notes = {self.cache / "zhima" / f"{self.commit}.txt": self.listed, self.ref: [self.commit]}
        if _COMMIT.fullmatch(self.revision):
            del notes[self.ref]
        for path, lines in notes.items():
            if self.online and _lines(path) != lines:
                with suppress(OSError), self._write_atomically(path) as new:  # a read-only cache still serves
                    new.write_text("\n".join(lines), encoding="utf-8")

    def _real_file(self, path: Path) -> Path:
        """Copy a cached file out from behind its link.

        ONNX Runtime needs a graph's weights really beside it, and a snapshot holds only links.
        """
        if not path.is_symlink():
            return path
        real = self.cache / "zhima" / self.commit / path.name
        if path.name == GRAPH:
            self.file(WEIGHTS)
        if not real.is_file():
            with self._write_atomically(real) as new:
                shutil.copyfile(path, new)
        return real

    @contextmanager
    def _write_atomically(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, and then rename it, so that other processes see the whole file or none."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.cache) as folder:
            yield (new := Path(folder, "new"))
            new.replace(path)

    def _cached_commit(self) -> str:
        """The commit that the cache has of this revision, or "" if it has none."""
        commit = "".join(_lines(self.ref)) or self.revision
        return commit if _COMMIT.fullmatch(commit) and (self.cache / "snapshots" / commit).is_dir() else ""

    def _refusal(self, error: Exception) -> ModelError:
        from huggingface_hub import errors

        if isinstance(error, RateLimited):
            when = f"in {error.seconds:,} s" if error.seconds else "in a few minutes"
            return ModelError(
                f"The hub is limiting requests (HTTP 429), so '{self.name}' cannot be downloaded now. "
                f"Try again {when}, or set HF_TOKEN for a higher limit."
            )
        no_folder = f"There is no model folder '{self.name}'"
        if isinstance(error, errors.HFValidationError):
            return ModelError(f"{no_folder}.")
        if isinstance(error, errors.GatedRepoError):
            return ModelError(f"'{self.repo}' is gated. Accept its terms on the hub, and set HF_TOKEN.")
        if isinstance(error, errors.RevisionNotFoundError):
            return ModelError(f"'{self.repo}' has no branch, tag or commit '{self.revision}'.")
        # The hub answers alike for a private model and for none.
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            what = "model" if self.name == self.repo else "model or revision"
            return ModelError(
                f"{no_folder}, and no such {what} on the hub. If it is private, set HF_TOKEN to a token "
                "that may read it."
            )
        return ModelError(
            f"{no_folder}, it is not in the cache, and the hub did not supply it. "
            "Check the name, the network, HF_ENDPOINT and HF_HUB_OFFLINE."
        )


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError):
        return []


def find(model: str | Path) -> Source:
    """The source of a model, given as a folder or a hub name."""
    path = Path(model).expanduser()
    if path.is_dir():
        return Folder(path)
    if path.exists():
        raise ModelError(f"{model} is a file. A model is a folder or a hub name.")
    if isinstance(model, Path):
        raise ModelError(f"There is no model folder '{model}'.")
    return Hub(model)
