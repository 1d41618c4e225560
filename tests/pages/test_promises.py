"""The promised line of a report is what `max_error` does."""

import pytest
import tiny
from browsing import data_of

import zhima
from zhima.storage.runs import run_folder


def noisy(count, seed, every):
    made = [x | {"text": f"{x['text']} {seed}"} for x in tiny.rows(count, seed=seed)]
    return [row | {"label": made[i - 1]["label"]} if i % every == 0 else row for i, row in enumerate(made)]


def assert_the_flag_keeps(promised, model, rows):
    assert len(promised) > 1
    with pytest.raises(zhima.ZhimaError, match=f"The least that they can is {promised[0]['max_error']:g}"):
        model.predict("herd", max_error=promised[0]["max_error"] - 0.001)
    for promise in (promised[0], promised[len(promised) // 2], promised[-1]):
        scored = model.evaluate(rows, max_error=promise["max_error"])
        assert (scored.answered, scored.error) == pytest.approx((promise["answered"], promise["error"]))


def test_an_evaluation_promises_what_the_flag_does(bert, tmp_path):
    model = zhima.train(noisy(150, 0, every=7), tmp_path / "model", model=bert, epochs=0)
    cleaner = noisy(300, 1, every=101)  # whose own bounds would be far lower
    model.evaluate(cleaner, report=tmp_path / "test.html")
    promised = data_of(tmp_path / "test.html")["promised"]
    assert_the_flag_keeps(promised, model, cleaner)
    of_the_run = data_of(run_folder(tmp_path / "model") / "report.html")["promised"]
    assert [x["max_error"] for x in of_the_run] == [x["max_error"] for x in promised]


def test_a_model_with_no_thresholds_promises_nothing(bert, tmp_path):
    zhima.train(noisy(60, 0, every=7), tmp_path / "teacher", model=bert, epochs=0)
    zhima.compress(tmp_path / "teacher", noisy(60, 1, every=7), tmp_path / "student", steps=1, copies=0)
    student = zhima.load(tmp_path / "student")
    with pytest.raises(zhima.ZhimaError, match="this model has none"):
        student.predict("herd", max_error=0.9)
    student.evaluate(noisy(60, 2, every=7), report=tmp_path / "test.html")
    page = data_of(tmp_path / "test.html")
    assert page["coverage"] and page["promised"] == []
    assert not data_of(run_folder(tmp_path / "student") / "report.html").get("promised")
