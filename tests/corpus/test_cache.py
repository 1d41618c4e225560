"""The corpus cache keeps to its size."""

import gc
import os
import subprocess
import sys

import corpora
import pytest
from resuming import interrupt_at, outcome

import zhima
from zhima.corpus import cache
from zhima.errors import Interrupted, SettingsError
from zhima.storage.permissions import Audience


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ZHIMA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ZHIMA_CACHE_GB", "2.5e-5")  # two of `use`'s entries
    return tmp_path / "cache"


def use(name, age=None):
    folder = cache.entry(name)

    def write(partial):
        (partial / "bytes").write_bytes(bytes(10_000))
        return folder

    with cache.locked(folder, Audience()):
        if not folder.exists():
            cache.make(folder, Audience(), write)
    if age:
        os.utime(folder, (1e9 - age, 1e9 - age))
    return folder


def test_the_entry_used_longest_ago_goes_first(root):
    a, b = use("a", age=2), use("b", age=1)
    use("a")
    c = use("c")
    assert {path.stem for path in root.iterdir()} == {a.name, c.name} and not b.exists()


def test_what_a_killed_run_left_goes_and_what_is_not_ours_stays(root, monkeypatch):
    left, theirs = cache.entry("a").with_suffix(".partial"), [root / ("0" * 32), root / "photos"]
    for folder in (left, *theirs):
        folder.mkdir(parents=True)
        (folder / "bytes").write_bytes(bytes(100))
    monkeypatch.setenv("ZHIMA_CACHE_GB", "0")
    assert use("b").exists() and not left.exists()
    assert all((folder / "bytes").exists() for folder in theirs)


def test_an_entry_stays_while_another_process_uses_it(root, monkeypatch):
    monkeypatch.setenv("ZHIMA_CACHE_GB", "0")
    a = use("a")
    program = (
        "from zhima.corpus import cache; cache.reserve(cache.entry('a'), cache); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        use("b")
        assert a.exists()
        other.kill()
    use("b")
    assert not list(root.glob(f"{a.name}*"))


def test_a_corpus_stays_until_it_is_closed(corpus, monkeypatch):
    monkeypatch.setenv("ZHIMA_CACHE_GB", "0")
    feed = corpora.feed(corpus, recipe="gpt2")
    folder = feed.source.corpus.folder
    use("a")
    assert folder.exists()
    del feed
    gc.collect()
    use("a")
    assert not folder.exists()


def test_a_run_resumes_after_its_entries_were_removed(corpus, root, tmp_path, monkeypatch):
    dev = corpora.write(tmp_path / "dev.txt", 4, seed=1)
    settings = corpora.small("bert", steps=4, dev=dev, resume=True)
    monkeypatch.setenv("ZHIMA_CACHE_GB", "inf")
    zhima.pretrain(corpus, tmp_path / "whole", **settings)
    monkeypatch.setenv("ZHIMA_CACHE_GB", "0")
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 2)
        zhima.pretrain(corpus, tmp_path / "broken", **settings)
    gc.collect()
    other = use("a")
    assert [path for path in root.iterdir() if path.is_dir()] == [other]
    zhima.pretrain(corpus, tmp_path / "broken", **settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("limit", ["big", "-1", "nan"])
def test_a_bad_limit_is_refused(limit, monkeypatch):
    monkeypatch.setenv("ZHIMA_CACHE_GB", limit)
    with pytest.raises(SettingsError, match="ZHIMA_CACHE_GB"):
        use("a")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("made_private", ["before", "after"])
def test_an_entry_is_no_more_readable_than_its_source(root, tmp_path, monkeypatch, made_private):
    monkeypatch.setenv("ZHIMA_CACHE_GB", "1")
    notes = corpora.write(tmp_path / "notes.txt")
    if made_private == "after":
        corpora.feed(notes, recipe="elmo")
    notes.chmod(0o600)
    assert corpora.feed(notes, recipe="elmo").epoch
    entries = [path for folder in root.iterdir() if folder.is_dir() for path in (folder, *folder.iterdir())]
    assert {"rare", "words.json"} <= {path.name for path in entries}
    assert not [path for path in entries if path.stat().st_mode & 0o077]
