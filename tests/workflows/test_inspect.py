"""The numbers on an attention page are the model's own."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from browsing import data_of, masks_of, weights_of
from task_data import HEAD_TASKS, rows, tokenizer

import zhima
from zhima import nn
from zhima.tasks.claims import Gap
from zhima.tasks.tag import Entity, Tagged, _claim
from zhima.text.inputs import Input
from zhima.text.readable import readable
from zhima.workflows.inspect.attention import _quantised_roots
from zhima.workflows.inspect.attribution import _gap

TEXT = "the herd is here and very good"
EIGHT_BITS = 2 / 255


@pytest.mark.parametrize("kind", ["bert", "albert", "gpt2", "xlnet", "mpnet", "modernbert"])
def test_the_weights_are_those_of_transformers(folder_of, kind):
    model = zhima.load(folder_of(kind))
    theirs = hf.AutoModel.from_pretrained(folder_of(kind), attn_implementation="eager")
    ids = torch.tensor([model.encode(TEXT)[0].ids])
    expected = torch.cat(theirs(ids, output_attentions=True).attentions).detach().numpy()
    maps = data_of(model.inspect(TEXT))["attention"][0]
    np.testing.assert_allclose(weights_of(maps), expected, atol=EIGHT_BITS, rtol=0)
    assert np.abs(weights_of(maps) - expected[:, ::-1]).max() > 5 * EIGHT_BITS
    assert maps["keys"] == model.encode(TEXT)[0].tokens

    own = maps["worked"]["1,2"]
    scores = own["q"] @ own["k"].T / np.sqrt(own["q"].shape[1]) + own.get("bias", 0)
    np.testing.assert_allclose(torch.tensor(scores).softmax(-1), expected[1, 2], atol=1e-5)


def test_a_weight_in_a_byte_is_right_to_two_decimals():
    weights = torch.cat([torch.rand(100_000, generator=torch.Generator().manual_seed(0)), torch.arange(2)])
    stored, exact = weights_of({"roots": _quantised_roots(weights).numpy()}), weights.double().numpy()
    clear = np.abs(100 * exact % 1 - 0.5) > 1e-4  # of a tie, which float32 may round either way
    np.testing.assert_array_equal(stored.round(2)[clear], exact.round(2)[clear])
    assert np.abs(stored - exact).max() < EIGHT_BITS


def test_xlnets_masks_are_those_of_the_papers_figure(tmp_path):
    spelling = tokenizer("xlnet-unigram")
    spelling.save(tmp_path, 64)
    config = nn.XlnetConfig(vocab_size=len(spelling), width=16, layers=2, heads=2, feed_forward=16)
    model = zhima.from_backbone(nn.Xlnet(config), tmp_path)
    drawn = model.inspect("Oslo or Paris?", order=[3, 2, 4, 1], truncate=6)
    page, masks = data_of(drawn), masks_of(drawn)
    content = np.array([[1, 1, 1, 1], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 1, 1]])
    for name, maps, expected in zip(
        ("content", "query"), page["attention"][1:], (content, content - np.eye(4)), strict=True
    ):
        np.testing.assert_array_equal(masks[name][:4, :4], expected)
        np.testing.assert_array_equal(maps["roots"] > 0, np.broadcast_to(masks[name], (2, 2, 6, 6)))
        assert not masks[name][:4, 4:].any()


def test_a_translator_has_cross_attention(tmp_path, monkeypatch):
    model = zhima.train(rows("translate", 40), tmp_path, size="tiny", steps=3)
    page = data_of(model.inspect(Input("eins zwei drei vier", "一二")))
    cross, encoder, decoder = page["attention"]
    assert cross["keys"] == encoder["keys"] and cross["roots"].shape[2:] == (
        len(decoder["keys"]),
        len(encoder["keys"]),
    )
    np.testing.assert_allclose(weights_of(cross).sum(-1), 1, atol=0.02)
    assert not np.triu(decoder["roots"], 1).any() and np.triu(encoder["roots"], 1).any()
    assert data_of(model.inspect("eins zwei"))["translation"] == model.predict("eins zwei")[0].translation
    assert page["texts"] == ["eins zwei drei vier"] and page["translation"] == "一二"

    end = model._torch_backend.checkpoint.tokenizer.end
    monkeypatch.setattr(model._torch_backend, "translate", lambda *_: [[end + 1, end + 2, end]])
    queries = data_of(model.inspect("eins zwei"))["attention"][0]["queries"]
    assert len(queries) == 3 and queries[-1] == "<end>"


def test_a_translator_reads_the_given_translation(run, tmp_path):
    zhima.train(rows("translate", 40), tmp_path / "model", size="tiny", steps=1)
    run("inspect", "model", "--text=eins zwei", "--text-pair=六五", "--out=page.html")
    assert data_of(tmp_path / "page.html")["translation"] == "六五"


def test_elmo_has_its_layers_and_mix(folder_of):
    model = zhima.load(folder_of("elmo"))
    model.backbone.mix.s.data = torch.tensor([1.0, 2.0, 5.0]).log()
    elmo = data_of(model.inspect("the 芝麻 the"))["elmo"]
    assert elmo["words"] == ["the", "芝", "麻", "the"] and elmo["mix"] == pytest.approx([1 / 8, 2 / 8, 5 / 8])
    assert elmo["cosines"][0, 0, 3] == pytest.approx(1) and elmo["cosines"][2, 0, 3] < 0.99


def test_a_words_effect_is_the_change_without_it(bert, tmp_path):
    model = zhima.train(tiny.rows(), tmp_path, model=bert)
    (claim,) = data_of(model.inspect("the herd is"))["prediction"]["claims"]
    p = np.array(
        [x.scores[claim["text"]] for x in model.predict(["the herd is", "herd is", "the is", "the herd"])]
    )
    odds = np.log(p / (1 - p))
    np.testing.assert_allclose(claim["effects"], odds[0] - odds[1:], atol=1e-4)


def test_an_entitys_effects_are_in_log_odds():
    sure, less = (Entity("Ada", "PER", 0, 3, score) for score in (0.9999, 0.999))
    support = _claim(sure).support
    found = [support(Tagged(entities, None), Gap()) for entities in ([sure], [less], [])]
    assert found == pytest.approx(np.log([9999, 999, 1 / 99]))


@pytest.mark.parametrize(
    ("text", "start", "end", "left"),
    [
        ("a b c", 2, 3, "a c"),
        ("a b", 0, 1, "b"),
        ("a b", 2, 3, "a"),
        ("a, b", 1, 2, "a b"),
        ("芝麻", 0, 1, "麻"),
    ],
)
def test_a_word_leaves_no_trace(text, start, end, left):
    assert _gap(text, 0, start, end).cut(Input(text)).text == left


@pytest.mark.parametrize("task", HEAD_TASKS)
def test_every_task_shows_its_prediction(bert, tmp_path, task):
    model, (item,) = zhima.train(rows(task, 60), tmp_path, model=bert, epochs=0), rows(task, 1)
    found, (result,) = data_of(model.inspect(item))["prediction"], model.predict(item)
    said = {
        "multilabel": lambda: next(iter(result.scores)),
        "regress": lambda: f"{result.value:g}",
        "tag": lambda: result.entities[0].label,
        "qa": lambda: result.answer or "No answer",
        "choice": lambda: result.text,
    }
    assert said[task]() in found["claims"][0]["text"]
    assert len(found["claims"][0]["effects"]) == len(found["words"]) and any(found["claims"][0]["effects"])
    assert task != "qa" or len(found["others"]) > 1
    model.inspect(
        {"text": "good", "text_pair": "peel" if task == "qa" else None, "choices": item.get("choices")}
    )


def test_bytes_of_one_character_are_named_after_it():
    spelling = tokenizer("byte-bpe")
    assert readable(spelling, spelling.split([Input("龘")])[0][0].tolist()) == ["龘·1", "龘·2", "龘·3"]


def test_a_page_of_berts_size_is_small_and_longer_texts_are_refused(bert):
    config = nn.BertConfig(vocab_size=len(tiny.VOCABULARY), feed_forward=8)
    model = zhima.from_backbone(nn.Bert(config), bert)
    page = model.inspect("good " * 126, layer=12, head=3)
    (maps,) = data_of(page)["attention"]
    assert maps["roots"].shape == (12, 12, 128, 128) and list(maps["worked"]) == ["11,2"]
    assert len(page.html.encode()) < 5e6
    with pytest.raises(zhima.ZhimaError, match=r"up to 256 tokens.*truncate=256"):
        model.inspect("good " * 255)


def test_the_command_and_its_refusals(bert, folder_of, run, tmp_path):
    line = "inspect", bert, "--out=page.html", "--text"
    run(*line, "good " * 500, "--truncate=64")
    assert len(data_of(tmp_path / "page.html")["attention"][0]["keys"]) == 64
    assert "--truncate 64" in run(*line, "good " * 63, status=2)
    assert "no token" in run(*line, " ", status=2)
    assert "layers 1 to 2" in run(*line, "a", "--layer=3", status=2)
    assert "Only XLNet" in run(*line, "a", "--order=1", status=2)
    assert "token numbers" in run(*line, "a", "--order=first", status=2)
    assert "ends in .html" in run(*line, "a", "--out=rows.csv", status=2)
    for order, problem in (
        ("2→2", "Token 2 is named twice"),
        ("2,9", "no token 9"),
        ("[2; 8]", "no token 8"),
    ):
        said = run("inspect", folder_of("xlnet"), *line[2:], "good", f"--order={order}", status=2)
        assert problem in said and "2:good" in said
