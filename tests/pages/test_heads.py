"""The heads of pretraining, on the pages of `inspect` and `preview`."""

import tiny
import transformers as hf
from browsing import card, data_of

import zhima


def test_inspect_shows_candidates_and_the_next_sentence(visit, tmp_path):
    tiny.write_foreign(tmp_path / "model", tiny.config("bert"), hf.AutoModelForPreTraining)
    model, pair = zhima.load(tmp_path / "model"), {"text": "the [MASK] is here", "text_pair": "very [MASK]"}
    with visit(model.inspect(pair)) as tab:
        for number, candidates in enumerate(model.fill_mask(pair)[0].masks, 1):
            shown = card(tab, f"Mask {number}").locator("svg text").all_text_contents()
            assert shown == [text for x in candidates for text in (x.token, f"{x.score:.1%}")]
        shown = card(tab, "Next sentence").locator("svg text").all_text_contents()
        assert shown[:2] == ["Follows", f"{model.next_sentence(pair)[0].score:.1%}"]
    assert not data_of(model.inspect("the herd")).keys() & {"masks", "next_sentence"}


def test_inspect_feeds_the_models_own_mask(bert, tmp_path):
    zhima.load(bert).save(tmp_path / "model")
    for path in (tmp_path / "model").glob("*token*.json"):
        path.write_text(path.read_text(encoding="utf-8").replace("[MASK]", "<mask>"), encoding="utf-8")
    data = data_of(zhima.load(tmp_path / "model").inspect({"text": "the [MASK]", "text_pair": "good"}))
    assert data["attention"][0]["keys"][1:3] == ["the", "<mask>"]
    assert len(data["masks"]) == 1 and "next_sentence" not in data


def test_preview_words_each_pairs_label(visit, corpus, bert):
    page = zhima.preview_page(corpus, recipes=["bert", "albert", "spanbert"], model=bert, count=1, length=64)
    pairs = {x["recipe"]: [draw["label"] for draw in x["draws"]] for x in data_of(page)["pairs"]}
    assert {recipe: set(labels) for recipe, labels in pairs.items()} == {
        "bert": {"IsNext", "NotNext"},
        "albert": {"in order", "swapped"},
    }
    with visit(page) as tab:
        for label in pairs["bert"][:3]:
            assert card(tab, "BERT, a pair").locator("strong").inner_text() == label
            tab.get_by_text("Draw again").click()
