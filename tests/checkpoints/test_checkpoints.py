"""The files that a model may come in, and those that are refused."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import zhima
from zhima import nn

TEXTS = ["good", "two twin and the herd"]


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "model")


def edit_weights(folder, change):
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors")


def assert_same(a, b):
    np.testing.assert_array_equal(zhima.load(a).embed(TEXTS), zhima.load(b).embed(TEXTS))


def assert_refused(folder, words):
    with pytest.raises(zhima.ZhimaError, match=words) as caught:
        zhima.load(folder)
    assert "\n" not in str(caught.value)


def test_shards(bert, tmp_path):
    hf.AutoModel.from_pretrained(bert).save_pretrained(tiny.write_vocabulary(tmp_path), max_shard_size="30KB")
    assert_same(bert, tmp_path)
    sorted(tmp_path.glob("model-*"))[1].unlink()
    assert_refused(tmp_path, "no shard model-00002")


def test_an_old_pickle_with_tensorflows_names_and_tied_copies(bert, folder):
    state = hf.AutoModelForMaskedLM.from_pretrained(bert).state_dict()
    old = {
        n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x for n, x in state.items()
    }
    (folder / "model.safetensors").unlink()
    torch.save(old, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert zhima.load(folder).fill_mask("my [MASK]") == zhima.load(bert).fill_mask("my [MASK]")


def test_a_pickle_that_holds_more_than_tensors_is_refused(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"weights": Path("elsewhere")}, folder / "pytorch_model.bin")
    assert_refused(folder, "holds more than tensors")


def test_spanberts_release_has_a_bare_config_half_precision_and_no_heads(bert, folder):
    config = json.loads((folder / "config.json").read_text())
    kept = [
        key for key in config if key.endswith(("_size", "_layers", "n_heads", "_embeddings", "_act", "_prob"))
    ]
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in kept}))
    edit_weights(folder, lambda tensors: {n: x.half() for n, x in tensors.items() if n.startswith("bert.")})
    np.testing.assert_allclose(zhima.load(folder).embed(TEXTS), zhima.load(bert).embed(TEXTS), atol=0.01)
    with pytest.raises(zhima.ZhimaError, match="no masked-language-model head"):
        zhima.load(folder).fill_mask("[MASK]")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda t: {n: x for n, x in t.items() if "1.output.dense.bias" not in n},
            "1.output.dense.bias' is missing",
        ),
        (lambda t: t | {"bert.adapter.weight": torch.ones(1)}, "no place for: adapter.weight"),
        (lambda t: t | {"cls.predictions.bias": torch.ones(3)}, r"predictions.bias' has shape \[3\]"),
        (lambda t: {n: x.to(torch.int8) for n, x in t.items()}, "quantised"),
    ],
)
def test_every_tensor_is_accounted_for(folder, change, words):
    edit_weights(folder, change)
    assert_refused(folder, words)


@pytest.mark.parametrize(
    ("kind", "change", "words"),
    [
        ("bert", {"model_type": "llama"}, "architecture 'llama'"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type='relative_key'"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("bert", {"hidden_act": "mish"}, "activation 'mish'"),
        ("bert", {"num_attention_heads": 5}, "5 heads do not divide"),
        ("bert", {"vocab_size": 20}, "vectors for 20"),
        ("albert", {"inner_group_num": 2}, "inner_group_num"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("xlnet", {"attn_type": "uni"}, "attn_type"),
    ],
)
def test_an_unsupported_setting_is_refused_by_name(folder_of, tmp_path, kind, change, words):
    folder = shutil.copytree(folder_of(kind), tmp_path / "model")
    tiny.edit_json(folder / "config.json", **change)
    assert_refused(folder, words)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "zhima.json"])
def test_a_truncated_file(bert, tmp_path, name):
    zhima.load(bert).save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    assert_refused(tmp_path, name.removesuffix(".json"))


def test_a_newer_format(bert, tmp_path):
    zhima.load(bert).save(tmp_path)
    tiny.edit_json(tmp_path / "zhima.json", format_version=99, task="unheard of")
    assert_refused(tmp_path, "format version 99")


def with_modules(folder, mode, *more):
    kinds = [("Transformer", ""), ("Pooling", "1_Pooling"), *((kind, f"2_{kind}") for kind in more)]
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
    return folder


@pytest.mark.parametrize(
    ("mode", "pool"),
    [("cls_token", lambda x: x[0]), ("max_tokens", lambda x: x.max(0)), ("lasttoken", lambda x: x[-1])],
)
def test_a_sentence_transformers_pooling_is_used_and_saved(folder, tmp_path, mode, pool):
    model = zhima.load(with_modules(folder, mode, "Normalize"))
    expected = np.stack([pool(encoding.layers[-1]) for encoding in model.encode(TEXTS)])
    np.testing.assert_allclose(
        model.embed(TEXTS), expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-6
    )
    model.save(tmp_path / "saved")
    assert_same(folder, tmp_path / "saved")


@pytest.mark.parametrize(
    ("modules", "words"), [(["weightedmean_tokens"], "weightedmean"), (["cls_token", "Dense"], "Dense")]
)
def test_an_unknown_sentence_transformers_module_is_refused(folder, modules, words):
    assert_refused(with_modules(folder, *modules), words)


def test_a_backbone_that_transformers_cannot_describe_gets_our_own_format(bert, tmp_path):
    config = nn.GptConfig(vocab_size=len(tiny.VOCABULARY), width=8, layers=1, heads=2, feed_forward=5)
    model = zhima.from_backbone(nn.Gpt(config), bert)
    model.save(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] == "zhima-gpt"
    assert zhima.load(tmp_path).generate("two") == model.generate("two")


@pytest.mark.parametrize("renames", range(6))
def test_a_folder_holds_the_old_model_or_the_new_at_every_moment(
    bert, folder_of, tmp_path, monkeypatch, renames
):
    zhima.load(bert).save(tmp_path)
    new = zhima.load(folder_of("albert"))
    with pytest.raises(zhima.ZhimaError, match="overwrite=True"):
        new.save(tmp_path)
    allowed, replace = iter(range(renames)), os.replace

    def failing(path, target):
        if next(allowed, None) is None:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(zhima.ZhimaError, match="No space left"):
        patch.setattr(os, "replace", failing)
        new.save(tmp_path, overwrite=True)
    assert_same(tmp_path, folder_of("albert") if renames else bert)
    new.save(tmp_path, overwrite=True)
    assert_same(tmp_path, folder_of("albert"))
    assert not (tmp_path / ".incoming").exists()
