"""The YAML of a model's card."""

import shutil

import pytest
import tiny
from huggingface_hub import metadata_load

import zhima


def card_of_copy(model, out):
    zhima.load(model).save(out)
    return metadata_load(out / "README.md")


@pytest.mark.parametrize("readme", ["", "license: mit", "---\nlicense: [\n---", "---\nlicense: {a: 1}\n---"])
def test_a_licence_that_is_not_known_is_not_stated(bert, tmp_path, readme):
    (shutil.copytree(bert, tmp_path / "base") / "README.md").write_text(readme)
    assert card_of_copy(tmp_path / "base", tmp_path / "out").keys() == {"library_name", "pipeline_tag"}


@pytest.mark.parametrize(("kind", "tag"), [("bert", "fill-mask"), ("gpt2", "text-generation")])
def test_a_model_with_no_task_has_the_tag_of_its_head(folder_of, tmp_path, kind, tag):
    assert card_of_copy(folder_of(kind), tmp_path / "out")["pipeline_tag"] == tag


def test_the_licence_passes_to_students_exports_and_copies(bert, tmp_path):
    base = shutil.copytree(bert, tmp_path / "base")
    (base / "README.md").write_bytes(b"---\r\nlicense: other\r\nlicense_name: acme\r\n---\r\n")
    zhima.train(tiny.rows(), tmp_path / "model", model=base, epochs=0)
    zhima.compress(tmp_path / "model", tiny.rows(), tmp_path / "static", student="static", steps=1)
    zhima.export(tmp_path / "static", tmp_path / "export")
    card = card_of_copy(tmp_path / "export", tmp_path / "copy")
    assert (card["license"], card["license_name"]) == ("other", "acme") and "base_model" not in card
