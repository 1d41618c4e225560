"""bf16 and int8 against fp32."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import published
import pytest
import tiny
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from servers import serving

import zhima
from zhima.nn.kernels import FAST_AT_BF16, inference
from zhima.nn.products import ACTIVATIONS, Int8Product, PackedProduct, int8_levels

TEXTS = [row["text"] for row in tiny.rows()[:12]] + ["good", "the herd " * 12]
each_precision = pytest.mark.parametrize("precision", ["bf16", "int8"])


def is_fast(precision):
    return bool(FAST_AT_BF16 if precision == "bf16" else int8_levels())


def relative_error(found, exact):
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


@pytest.fixture(scope="module")
def classifier(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("precision") / "model"
    zhima.train(tiny.rows(400), out, model=bert, epochs=0)
    return out


@each_precision
@pytest.mark.parametrize("kind", tiny.BACKBONES)
def test_every_backbone_is_near_fp32_whatever_the_batch(folder_of, kind, precision):
    exact, model = zhima.load(folder_of(kind)).embed(TEXTS), zhima.load(folder_of(kind), precision=precision)
    found = model.embed(TEXTS)
    assert found.dtype == np.float32 and relative_error(found, exact) < 0.05
    assert (relative_error(found, exact) > 1e-5) == is_fast(precision)
    assert relative_error(np.concatenate([model.embed(text) for text in TEXTS]), found) < 0.01


@pytest.mark.skipif(not int8_levels(), reason="this CPU has no oneDNN kernels")
@given(
    st.integers(1, 9),
    st.sampled_from([4, 20, 64, 68]),
    st.sampled_from([None, *ACTIVATIONS]),
    st.integers(0, 9),
)
def test_the_products_are_torchs(rows, width, activation, seed):
    generator = torch.Generator().manual_seed(seed)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in ((rows, width), (5, width), (5,)))
    x[:, 0] *= 30  # a channel that dwarfs the others
    exact = ACTIVATIONS.get(activation, torch.clone)(F.linear(x, weight, bias))
    torch.testing.assert_close(PackedProduct(weight, bias)(x, activation), exact, atol=1e-4, rtol=1e-4)
    in_bytes = Int8Product(weight, bias, x.abs().amax(0), int8_levels())
    assert ((in_bytes(x, activation) - exact).abs() <= 0.03 * (x.abs() @ weight.abs().T).amax() + 1e-4).all()
    torch.testing.assert_close(in_bytes(x[:1], activation), in_bytes(x, activation)[:1])


@each_precision
def test_max_error_declines_the_same_rows_as_in_fp32(classifier, precision):
    rng, exact = np.random.default_rng(0), zhima.load(classifier)
    texts = [" ".join(rng.choice(tiny.WORDS, 5)) for _ in range(600)]
    error = min(x["bound"] for x in exact._manifest.training["coverage"] if x["answered"] > 0.5)
    ours, theirs = (
        x.predict(texts, max_error=error) for x in (zhima.load(classifier, precision=precision), exact)
    )
    agreed = [
        (a.label, b.label) for a, b in zip(ours, theirs, strict=True) if not (a.off_topic or b.off_topic)
    ]
    assert all(a == b for a, b in agreed) and len({a is None for a, _ in agreed}) == 2
    assert any(a.score == pytest.approx(b.score, abs=1e-5) for a, b in zip(ours, theirs, strict=True))


def test_the_commands_and_the_server_take_it(classifier, run, tmp_path):
    model = zhima.load(classifier, precision="int8")
    score, flags = (
        pytest.approx(model.predict(TEXTS[0])[0].score),
        ("--text", TEXTS[0], "--precision", "int8"),
    )
    assert json.loads(run("predict", classifier, *flags))["score"] == score
    assert json.loads(run("embed", classifier, *flags))["embedding"] == pytest.approx(
        model.embed(TEXTS[0])[0]
    )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, tiny.rows(seed=1))))
    assert json.loads(run("evaluate", classifier, "rows.jsonl", "--precision=bf16", "--json"))["rows"]
    with serving(classifier, "--precision=int8") as (client, _):
        assert client.post("/predict", json={"inputs": TEXTS[:1]}).json()["predictions"][0]["score"] == score
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS[0])[0].score == score


def test_what_is_saved_or_handed_over_is_exact(classifier, tmp_path):
    model, exact = zhima.load(classifier, precision="int8"), zhima.load(classifier).embed(TEXTS)
    model.embed(TEXTS)
    model.save(tmp_path / "again")
    assert (zhima.load(tmp_path / "again").embed(TEXTS) == exact).all()
    assert model.inspect(TEXTS[0]).html == zhima.load(classifier).inspect(TEXTS[0]).html
    assert model.backbone.words.weight.dtype == torch.float32
    np.testing.assert_allclose(model.embed(TEXTS), exact, atol=1e-5)


def test_threads_with_batches_of_their_own_give_the_same(bert):
    before, texts = torch.get_num_threads(), TEXTS * 60
    try:
        alone, together = (zhima.load(bert, precision="int8", threads=n).embed(texts) for n in (1, 2))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert relative_error(together, alone) < 0.01


def test_a_users_own_layer_is_not_fused_away(bert):
    backbone, ids = zhima.load(bert).backbone, torch.tensor([2, 7, 9, 3])
    attention = backbone.blocks[0].attention.f
    attention.value = torch.nn.Sequential(attention.value, torch.nn.Tanh())
    expected = backbone(ids).detach()
    with inference(backbone):
        torch.testing.assert_close(backbone(ids), expected, atol=1e-5, rtol=1e-4)


def test_generate_has_one_int8(folder_of):
    how = {"max_new_tokens": 12, "top_k": 9}
    asked = zhima.load(folder_of("gpt2")).generate(TEXTS[:3], int8=True, **how)
    assert zhima.load(folder_of("gpt2"), precision="int8").generate(TEXTS[:3], **how) == asked


@each_precision
def test_decoders_write_nearly_the_same(folder_of, tmp_path, precision):
    published.save("flan", tmp_path)
    for folder, write in (
        (folder_of("gpt2"), lambda model: model.generate(TEXTS, max_new_tokens=2)),
        (tmp_path, lambda model: model.predict(TEXTS, max_new_tokens=2, beams=2)),
    ):
        ours, exact = write(zhima.load(folder, precision=precision)), write(zhima.load(folder))
        assert sum(a == b for a, b in zip(ours, exact, strict=True)) > len(TEXTS) / 2


def test_a_precision_that_cannot_be_had(classifier, tmp_path, monkeypatch, capsys):
    with pytest.raises(zhima.ZhimaError, match="fp32, bf16 or int8"):
        zhima.load(classifier, precision="fp16")
    zhima.export(classifier, tmp_path / "export")
    with pytest.raises(zhima.ZhimaError, match="an export in fp32"):
        zhima.load(tmp_path / "export", precision="int8")
    monkeypatch.setattr("zhima.inference.precision.fast_at_bf16", lambda _: False)
    assert zhima.load(classifier, precision="bf16").predict(TEXTS) == zhima.load(classifier).predict(TEXTS)
    assert "no fast bf16" in capsys.readouterr().err


def test_int8_does_not_overflow_without_vnni(bert):
    program = (
        "import numpy, zhima\n"
        f"a, b = (zhima.load({str(bert)!r}, precision=x).embed({TEXTS}) for x in ('int8', 'fp32'))\n"
        "assert numpy.linalg.norm(a - b) < 0.05 * numpy.linalg.norm(b)"
    )
    only_avx2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | only_avx2, check=True)
