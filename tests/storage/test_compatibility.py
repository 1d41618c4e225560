"""The two promises of docs/reference/formats.md."""

import json
import shutil
from dataclasses import asdict

import public
import pytest
import storing
from storing import EXPECTED, STORED, check

import zhima
from zhima.cli.output import PREDICTION_VERSION
from zhima.corpus.corpus import CORPUS_VERSION
from zhima.storage.manifest import EXPORT_VERSION, FORMAT_VERSION
from zhima.storage.runs import RECORD_VERSION
from zhima.trainer.run_folder import RUN_VERSION
from zhima.workflows.compare import COMPARISON_VERSION
from zhima.workflows.labelling.label_file import LABELS_VERSION

VERSIONS = {
    "model": FORMAT_VERSION,
    "export": EXPORT_VERSION,
    "run": RUN_VERSION,
    "record": RECORD_VERSION,
    "corpus": CORPUS_VERSION,
    "prediction": PREDICTION_VERSION,
    "comparison": COMPARISON_VERSION,
    "labels": LABELS_VERSION,
}


def examples(*kinds):
    found = [f"{x.parent.name}/{x.name}" for kind in kinds for x in STORED.glob(f"{kind}-*/*/")]
    return pytest.mark.parametrize("example", sorted(found))


def expected(example):
    return json.loads((STORED / example / EXPECTED).read_bytes())


def calibrate(predictions, temperature):
    for result in predictions:
        odds = {label: score ** (1 / temperature) for label, score in result["scores"].items()}
        result["scores"] = {label: x / sum(odds.values()) for label, x in odds.items()}
        result["score"] = result["scores"][result["label"]]


@pytest.fixture
def copied(tmp_path, monkeypatch):
    def copy(example):
        shutil.copytree(STORED / "inputs", "inputs")
        return shutil.copytree(STORED / example, tmp_path / "example")

    monkeypatch.chdir(tmp_path)
    return copy


def test_nothing_public_is_lost(tmp_path):
    before = public.stored()
    found = public.breaks(before, public.current(tmp_path))
    assert len(before) > 100 and not found, "\n".join(found)


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (lambda data, out, more=0, *, dev=0, seed=0, **settings: 0, None),
        (lambda data, out=0, dev=0, **settings: 0, None),
        (lambda data, out, **settings: 0, "dev is gone"),
        (lambda data, out, *, dev=0: 0, "** is gone"),
        (lambda rows, out, *, dev=0, **settings: 0, "data! is gone"),
        (lambda out, data, *, dev=0, **settings: 0, "positions"),
        (lambda data, *, out, dev=0, **settings: 0, "positions"),
        (lambda data, out, *, dev, **settings: 0, "dev is now required"),
        (lambda data, out, *, seed, dev=0, **settings: 0, "seed is now required"),
    ],
)
def test_additions_pass_and_breaks_do_not(changed, said):
    before = {"train": ["data!", "out!", "*", "dev", "**"]}
    found = public.breaks(before, {"train": public.arguments(changed), "new": ["name!"]})
    assert said in found[0] if said else not found
    assert public.breaks(before, {}) == ["train is gone"]


def test_every_format_version_has_an_example():
    wanted = {f"{kind}-{n + 1}" for kind, newest in VERSIONS.items() for n in range(newest)}
    assert {path.parents[1].name for path in STORED.glob(f"*/*/{EXPECTED}")} == wanted


@examples("model", "export")
def test_a_stored_model_gives_what_it_gave(copied, example):
    check(storing.outputs(zhima.load(copied(example))), expected(example))


@examples("model")
def test_a_stored_model_loses_nothing_when_saved_again(copied, example):
    zhima.load(copied(example)).save("again")
    check(storing.outputs(zhima.load("again")), expected(example))


@examples("run")
def test_a_stored_run_resumes_to_the_same_end(copied, capsys, example):
    out = copied(example) / ("" if example.startswith("run-1") else "model")
    model = storing.train(example.split("/")[1], out, resume=True)
    assert not {"run.toml", "metrics.jsonl", "checkpoints"} & {path.name for path in out.iterdir()}
    assert "Resuming after step 4" in capsys.readouterr().err
    stored = expected(example)
    if example == "run-1/classify":  # it is from before calibration, which now ends every run
        calibrate(stored["predict"], model._manifest.training["temperature"])
    check(storing.outputs(model), stored)


@examples("record")
def test_a_stored_record_knows_the_same_rows(copied, example):
    model = zhima.load(copied(example) / "model")
    read = storing.rows if example.startswith("record-1") else storing.with_near_copies
    check(asdict(model.evaluate(read(example.split("/")[1]))), expected(example))
    assert expected(example)["seen_rows"] >= 10


@examples("comparison")
def test_a_stored_comparison_goes_on_and_loses_nothing(copied, run, example):
    out = copied(example).rename(example.split("/")[1])  # its runs name the models that they started from
    before = {path.read_bytes() for path in out.rglob("*.*") if path.is_file()}
    if example.startswith("comparison-2"):  # these two are made again
        before -= {(out / name).read_bytes() for name in ("compare.json", "report.html")}
    run(*storing.comparing(out), "--resume")
    assert before <= {path.read_bytes() for path in out.rglob("*.*") if path.is_file()}
    now, stored = json.loads((out / "compare.json").read_bytes()), expected(example)
    assert now["format_version"] == COMPARISON_VERSION
    assert now["results"][0]["dev_loss"] == stored["results"][0]["dev_loss"]
    kept = out / "version-1/compare.json"
    check(json.loads(kept.read_bytes()) if stored["format_version"] == 1 else now, stored)


@examples("corpus")
def test_a_stored_corpus_holds_what_it_held(copied, example):
    check(storing.contents(copied(example)), expected(example))


@examples("labels")
def test_stored_labels_are_read_as_they_were(copied, example):
    assert storing.labels_in(copied(example)) == expected(example)


@examples("prediction")
def test_a_stored_prediction_goes_on(copied, run, example):
    out = copied(example) / "out.jsonl"
    begun = out.with_name("out.jsonl.partial").read_bytes()
    run("predict", STORED / "model-2/classify", "inputs/classify.jsonl", "--out", out, "--resume")
    assert begun and out.read_bytes().startswith(begun)
    check(list(map(json.loads, out.read_bytes().splitlines())), expected(example))
