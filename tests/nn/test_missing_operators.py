"""torch's private operators may be missing or changed, and the answers stay the same."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

import zhima
from zhima.nn import int8_decoding, kernels, products


def absent(*_):
    raise RuntimeError("no such operator")


@pytest.fixture
def replace_operators(monkeypatch):
    def forget():
        products.onednn_works.cache_clear()
        products.int8_levels.cache_clear()
        int8_decoding._int8_works.cache_clear()

    def replace(library, **operators):
        overloaded = {
            name: SimpleNamespace(default=x) for name, x in operators.items() if "pointwise" in name
        }
        monkeypatch.setattr(torch.ops, library, SimpleNamespace(**operators | overloaded))
        forget()

    yield replace
    forget()


@pytest.mark.parametrize(
    "operators",
    [
        {},
        {"_reorder_linear_weight": absent, "_linear_pointwise": absent},
        {"_reorder_linear_weight": lambda w, _: w, "_linear_pointwise": lambda x, w, *_: 2 * x @ w.T},
    ],
    ids=["missing", "failing", "wrong"],
)
def test_inference_and_training_fall_back(bert, tmp_path, monkeypatch, replace_operators, operators):
    expected = zhima.load(bert).embed(["good", "bad herd"])
    replace_operators("mkldnn", **operators)
    monkeypatch.setattr(kernels, "_TRAINS_WITH_ONEDNN", True)
    monkeypatch.setattr(kernels, "_MIN_ONEDNN_ELEMENTS", 0)
    np.testing.assert_allclose(zhima.load(bert).embed(["good", "bad herd"]), expected, atol=1e-5)
    assert zhima.train(tiny.rows(), tmp_path / "model", model=bert, steps=1).predict("good")[0].label


def test_generation_falls_back_to_fp32(folder_of, monkeypatch, replace_operators, capsys):
    expected = zhima.load(folder_of("gpt2")).generate("good", max_new_tokens=5)
    replace_operators("quantized")
    monkeypatch.setattr("zhima.inference.generate._LARGE_PROJECTION", 0)
    model = zhima.load(folder_of("gpt2"))
    assert model.generate("good", max_new_tokens=5) == expected
    assert model.generate("good", max_new_tokens=5, int8=True) == expected
    assert capsys.readouterr().err.count("runs in fp32") == 1


def test_int8_falls_back_to_fp32(bert, replace_operators, capsys):
    replace_operators("onednn")
    assert (zhima.load(bert, precision="int8").embed("good") == zhima.load(bert).embed("good")).all()
    assert "no fast int8" in capsys.readouterr().err


@pytest.mark.skipif(not products.HAS_ONEDNN, reason="this CPU has no oneDNN kernels")
def test_the_tested_torch_passes_the_trial():
    assert products.onednn_works() and products.int8_levels() and int8_decoding._int8_works()
