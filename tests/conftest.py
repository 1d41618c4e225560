import gc
import os
from functools import cache
from pathlib import Path

import corpora
import pytest
import tiny
import transformers
from hypothesis import settings

from zhima.cli import main

gc.set_threshold(50_000)  # at the default, collections over torch and transformers take a tenth of the time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
settings.register_profile("zhima", derandomize=True, deadline=None, database=None)
settings.load_profile("zhima")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("ZHIMA_DATA"):
        pytest.skip("ZHIMA_DATA does not name a folder of real data")
    return Path(os.environ["ZHIMA_DATA"])


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """A tiny model with random weights, by kind. Tests share these folders, so copy one to change it."""

    @cache
    def make(kind):
        folder = tmp_path_factory.mktemp(kind)
        tiny.save(kind, folder)
        return folder

    return make


@pytest.fixture(scope="session")
def bert(folder_of):
    return folder_of("bert")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZHIMA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return corpora.write(tmp_path_factory.mktemp("corpus") / "notes.txt")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert end.value.code == status, err
        return err if status else out

    return run
