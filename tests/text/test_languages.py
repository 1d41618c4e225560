"""The default model follows the language of the texts."""

import csv
from importlib.resources import files

import pytest

from zhima.readers.reading import Reading
from zhima.tasks.examples import read_labelled
from zhima.text.windows import MULTILINGUAL_MODEL
from zhima.workflows.selection.views import CHINESE_BERT, E5, MINILM, NLI, READER, default_views, language_of

TICKETS = [row[0] for row in csv.reader((files("zhima.demo") / "tickets.csv").read_text().splitlines())][1:]
OTHERS = {
    "Dutch": [
        "Mijn pas is geblokkeerd",
        "Waar blijft mijn pakket?",
        "Wachtwoord vergeten",
        "Factuur klopt niet",
    ],
    "Indonesian": ["Kartu saya belum sampai", "Lupa kata sandi", "Barang rusak", "Pengiriman lambat"],
    "Swahili": [
        "Kadi yangu haijafika",
        "Nataka kubadilisha nenosiri",
        "Pesa zangu ziko wapi?",
        "Asante sana",
    ],
    "Russian": ["Карта не пришла", "Забыл пароль", "Где мои деньги?", "Спасибо"],
    "Chinese": ["房间很干净", "忘记密码", "我的卡还没到", "谢谢"],
}


def chosen(rows, **reading):
    data = read_labelled(rows, Reading(**reading))
    return default_views(data, language_of(data))[0].model


def chosen_for(texts):
    return chosen([{"text": text, "label": "ab"[i % 2]} for i, text in enumerate(texts)], text_column="text")


@pytest.mark.parametrize("language", OTHERS)
def test_another_language_gets_the_multilingual_model_even_in_a_fifth_of_the_rows(language):
    assert chosen_for(TICKETS + OTHERS[language] * 15) == MULTILINGUAL_MODEL


def test_the_sample_does_not_fall_in_step_with_the_rows():
    assert chosen_for([*TICKETS[:4], OTHERS["Dutch"][0]] * 2000) == MULTILINGUAL_MODEL


@pytest.mark.parametrize(
    "change",
    [
        lambda text: " ".join(text.split()[-2:]),
        lambda text: f"{text} 😡🙏 — José, Café Zoë",
        lambda text: f"SKU-{len(text) ** 5:x}",
        str.upper,
    ],
    ids=["two words", "accents and emoji", "no language", "capitals"],
)
def test_english_keeps_its_model(change):
    assert chosen_for(map(change, TICKETS)) == MINILM.model


def test_japanese_that_is_mostly_kanji_is_not_taken_for_chinese():
    row = {
        "question": "日本最高峰は?",
        "context": "富士山は日本最高峰の活火山で、世界文化遺産。",
        "answer": "富士山",
    }
    assert chosen([row], task="qa") == MULTILINGUAL_MODEL


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("banking77/train.csv", MINILM.model),
        ("sst2_glue/train.tsv", MINILM.model),
        ("wnut17/wnut17train.conll", E5.model),
        ("xquad/xquad.en.json", READER.model),
        ("cmrc2018/cmrc2018_trial.json", CHINESE_BERT.model),
    ],
)
def test_real_files(name, model, data):
    assert chosen(data / name) == model


def test_the_default_model_follows_the_language_and_the_shape():
    def of(**row):
        return chosen([{**row, "label": "a"}])

    assert of(text="my card is late") == MINILM.model
    assert of(text="my card is late", text_pair="it has not come") == NLI.model
    assert of(text="房间很干净") == of(text="房间很干净", text_pair="不脏") == MULTILINGUAL_MODEL


def test_chinese_questions_get_a_reader_of_their_own():
    def of(context, answer):
        return chosen(
            [{"question": f"{answer}?{i}", "context": context, "answer": answer} for i in range(3)], task="qa"
        )

    assert of("哈尔滨是黑龙江的省会。", "哈尔滨") == CHINESE_BERT.model
    assert of("わたしはとうきょうに住んでいます。", "とうきょう") == MULTILINGUAL_MODEL
