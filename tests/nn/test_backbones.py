"""What must hold for every backbone."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from parity import assert_close

import zhima
from zhima.inference.packing import Packing, text_vectors
from zhima.text.inputs import Input

TEXTS = ["good", "the fruit tree is not here " * 34, "", "two twin", "a \u200b " + "x" * 300 + " b"]
HEADS = {
    "bert": "fill_mask",
    "ernie": "fill_mask",
    "albert": "fill_mask",
    "mpnet": "fill_mask",
    "modernbert": "fill_mask",
    "gpt2": "generate",
    "openai-gpt": "generate",
}


@pytest.fixture(scope="module", params=tiny.BACKBONES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def trained(kind, folder_of, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    zhima.train(tiny.rows(200), out, model=folder_of(kind), steps=4, keep="last")
    return out


def scores(model, texts):
    results = model.predict([text or "?" for text in texts])  # an empty text has a vector, but no label
    return np.array([[result.scores[label] for label in model.labels] for result in results])


def test_every_backbone_under_every_head(kind, folder_of, trained):
    base, model = zhima.load(folder_of(kind)), zhima.load(trained)
    assert model.evaluate(tiny.rows(80, seed=1)).accuracy > 0.6  # chance is 0.25
    assert model.embed(TEXTS).shape == (len(TEXTS), 32)
    for encoding in model.encode(TEXTS):
        assert encoding.layers.shape == (3, len(encoding.tokens), 32)
        assert len(encoding.ids) == len(encoding.offsets) == len(encoding.tokens)

    assert base.task is None
    for head in ("predict", "fill_mask", "generate"):
        if head == HEADS.get(kind):
            assert len(getattr(base, head)(["my [MASK]", "[MASK]"])) == 2
        else:
            with pytest.raises(zhima.ZhimaError, match=f"{folder_of(kind).name} has no"):
                getattr(base, head)(["my [MASK]"])


def test_a_result_does_not_depend_on_its_batch(trained):
    model = zhima.load(trained)
    for answer in (model.embed, lambda texts: scores(model, texts)):
        alone = np.concatenate([answer([text]) for text in TEXTS])
        np.testing.assert_allclose(answer(TEXTS), alone, atol=1e-5, rtol=0)
        np.testing.assert_allclose(answer(TEXTS[::-1])[::-1], alone, atol=1e-5, rtol=0)
    assert model.predict([]) == model.encode([]) == []
    assert model.embed([]).shape == (0, 32)


def test_all_of_a_long_document_counts(trained):
    model = zhima.load(trained)
    words = ["the"] * (5 * model.backbone.window)
    documents = [
        " ".join([*words[:place], "cider peel fruit", *words[place:]]) for place in (20, len(words) // 2, -2)
    ]
    plain = " ".join(words) + " the the the"
    assert (np.abs(model.embed(documents) - model.embed(plain)).max(1) > 1e-5).all()
    np.testing.assert_allclose(
        model.embed(documents, truncate=10), model.embed([plain] * 3, truncate=10), atol=1e-6
    )


def test_the_last_block_gives_the_rows_asked_for(kind, folder_of):
    model = zhima.load(folder_of(kind))
    examples = model._torch_backend.windower.examples([Input(text) for text in TEXTS])
    batch, backbone = next(Packing(examples, torch.device("cpu")).batches()), model.backbone
    rows = torch.tensor([0, 5, 6, len(batch.ids) - 1])
    assert_close(backbone(batch, rows), backbone(batch)[rows], 1e-5)


@pytest.mark.parametrize(
    "kind", [kind for kind in tiny.BACKBONES if kind not in ("transformer", "elmo")], scope="module"
)
def test_a_trained_folder_opens_in_transformers(kind, trained):
    (encoding,) = zhima.load(trained).encode({"text": "two good twin", "text_pair": "fruit"})
    inputs = hf.AutoTokenizer.from_pretrained(trained)("two good twin", "fruit", return_tensors="pt")
    assert inputs.input_ids[0].tolist() == encoding.ids
    assert_close(encoding.layers[-1], hf.AutoModel.from_pretrained(trained)(**inputs).last_hidden_state[0])


def test_no_inputs_give_vectors_on_the_models_device(bert):
    assert text_vectors(zhima.load(bert).backbone.to("meta"), [], "mean").is_meta


def test_changing_the_backbone_changes_the_results(bert):
    model = zhima.load(bert)
    before = model.embed("good")
    model.backbone.blocks[0].feed_forward.f.up.weight.data.mul_(2)
    assert np.abs(model.embed("good") - before).max() > 1e-3


def test_the_table_has_every_public_backbone():
    public = {kind for kind in vars(zhima.nn).values() if isinstance(kind, type)}
    backbones = {kind for kind in public if issubclass(kind, zhima.nn.Backbone)} - {zhima.nn.Backbone}
    assert {backbone for backbone, _ in zhima.nn.BACKBONES.values()} == backbones
