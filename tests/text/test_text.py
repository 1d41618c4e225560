"""Tokenizers and windows."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
import tiny
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st

import zhima
from zhima.checkpoints.source import Folder
from zhima.checkpoints.tokenizer_files import read_tokenizer
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.windows import Windower, divide, shorten
from zhima.text.words import WordTokenizer

TEXTS = [
    "The Quick brown fox, it's said, jumped 1,000 times!",
    "Café Zürich… ﬁne",
    "🙂 Oslo",
    "我在北京大学",
    "a  b   red",
]
TEXTS.append(unicodedata.normalize("NFD", TEXTS[1]))


def windows(tokenizer, *texts):
    ((window,),) = Windower(tokenizer, 512).examples([Input(*texts)])
    return window.ids.tolist(), window.segments.tolist()


def test_xlnets_vocabulary(data, tmp_path):
    shutil.copyfile(data / "tok_xlnet/spiece.model", tmp_path / "spiece.model")
    ours, theirs = read_tokenizer(Folder(tmp_path), "xlnet"), hf.XLNetTokenizer.from_pretrained(tmp_path)
    for text in TEXTS:
        expected = theirs(text, "``so'' it goes", return_token_type_ids=True)
        assert windows(ours, text, "``so'' it goes") == (expected.input_ids, expected.token_type_ids)
    tokens = Windower(ours, 512).tokens(Input("cat", "dog"))
    assert [token.text for token in tokens] == ["▁cat", "<sep>", "▁dog", "<sep>", "<cls>"]


def test_gpt1s_vocabulary(data, tmp_path):
    shutil.copyfile(data / "tok_gpt1/encoder_bpe_40000.json", tmp_path / "vocab.json")
    shutil.copyfile(data / "tok_gpt1/vocab_40000.bpe", tmp_path / "merges.txt")
    ours, theirs = (
        read_tokenizer(Folder(tmp_path), "openai-gpt"),
        hf.OpenAIGPTTokenizer.from_pretrained(tmp_path),
    )
    assert len(ours) == 40478
    assert [windows(ours, text)[0] for text in TEXTS] == theirs(TEXTS).input_ids


def test_ernies_numbered_vocabulary(data):
    lines = (data / "tok_ernie1/vocab.txt").read_text(encoding="utf-8").split("\n")
    vocabulary = {token: int(i) for token, _, i in (line.rpartition("\t") for line in lines if line)}
    ours = read_tokenizer(Folder(data / "tok_ernie1"), "ernie")
    assert [windows(ours, text)[0] for text in TEXTS] == hf.BertTokenizer(vocabulary)(TEXTS).input_ids


@pytest.mark.parametrize(
    ("name", "kind", "files"),
    [
        (tiny.MINILM, "bert", ["vocab.txt"]),
        pytest.param("google-bert/bert-base-cased", "bert", ["vocab.txt"], marks=pytest.mark.slow),
        pytest.param(
            "FacebookAI/roberta-base", "roberta", ["vocab.json", "merges.txt"], marks=pytest.mark.slow
        ),
        pytest.param("openai-community/gpt2", "gpt2", ["vocab.json", "merges.txt"], marks=pytest.mark.slow),
        pytest.param(
            "sentence-transformers/all-mpnet-base-v2", "mpnet", ["vocab.txt"], marks=pytest.mark.slow
        ),
        pytest.param("albert/albert-base-v2", "albert", ["spiece.model"], marks=pytest.mark.slow),
    ],
)
def test_a_bare_vocabulary_gives_the_released_tokenizer(tmp_path, name, kind, files):
    from huggingface_hub import hf_hub_download

    for file in files:
        shutil.copyfile(hf_hub_download(name, file), tmp_path / file)
    ours, theirs = read_tokenizer(Folder(tmp_path), kind), hf.AutoTokenizer.from_pretrained(name)
    assert [windows(ours, text, "And so")[0] for text in TEXTS] == [
        theirs(t, "And so").input_ids for t in TEXTS
    ]


def test_added_tokens_keep_their_ids(tmp_path):
    tiny.write_vocabulary(tmp_path)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"zhima": len(tiny.VOCABULARY)}))
    assert windows(read_tokenizer(Folder(tmp_path), "bert"), "zhima")[0] == [2, len(tiny.VOCABULARY), 3]


def test_offsets_index_the_original_string(bert):
    for text, encoding in zip(TEXTS, zhima.load(bert).encode(TEXTS), strict=True):
        covered = "".join(text[start:end] for start, end in encoding.offsets)
        assert covered == "".join(text.split()) or "\u0301" in text  # a dropped accent may end a token
    (encoding,) = zhima.load(bert).encode("🙂 Good")
    assert (encoding.tokens[2], encoding.offsets[2]) == ("good", (2, 6))


@given(st.text())
def test_elmos_words_cover_the_text(text):
    (tokens,) = WordTokenizer(50).tokens(Input(text))
    assert all(token.text and text[token.start : token.end] == token.text for token in tokens)
    assert "".join(token.text for token in tokens) == "".join(text.split())


def test_elmos_words():
    (tokens,) = WordTokenizer(50).tokens(Input('"Well," the U.S. team said (twice). 你好 ...'))
    assert " ".join(token.text for token in tokens) == '" Well , " the U.S. team said ( twice ) . 你 好 ...'


@given(st.lists(st.integers(0, 400), min_size=1, max_size=2), st.integers(2, 64))
def test_windows_fit_and_leave_nothing_out(lengths, room):
    parts = [
        [range(n)[span] for n, span in zip(lengths, spans, strict=True)] for spans in divide(lengths, room)
    ]
    assert all(0 < sum(map(len, part)) <= room or not any(lengths) for part in parts)
    for side, n in enumerate(lengths):
        read = [i for part in parts for i in part[side]]
        assert read in (list(range(n)), list(range(n)) * len(parts))


@given(st.lists(st.integers(0, 100), min_size=1, max_size=2), st.integers(2, 64))
def test_truncation_fills_the_room_and_empties_no_side(lengths, room):
    kept = shorten(lengths, room)
    assert sum(kept) == min(sum(lengths), room)
    assert all(min(n, 1) <= k <= n for n, k in zip(lengths, kept, strict=True))


def test_each_mask_of_a_long_text_is_filled_from_its_own_surroundings(bert):
    model = zhima.load(bert)
    start, end = "[MASK] two [MASK] " + "the " * 59, "my " * 61 + "[MASK]"
    expected = [mask for result in model.fill_mask([start, end]) for mask in result.masks]
    (found,) = model.fill_mask(start + "good " * 100 + end)
    assert [[c.token for c in mask] for mask in found.masks] == [[c.token for c in mask] for mask in expected]
    with pytest.raises(zhima.ZhimaError, match="nothing to fill"):
        model.fill_mask("no gap")


@pytest.mark.parametrize("bad", [None, 3, [{"words": "x"}], [{"text": [1]}], ["\ud800"], b"bytes"])
def test_an_input_that_is_not_text_is_refused(bert, bad):
    with pytest.raises(zhima.ZhimaError):
        zhima.load(bert).embed(bad)


def test_a_missing_text_is_embedded_as_an_empty_one_with_a_warning(bert, capsys):
    model = zhima.load(bert)
    np.testing.assert_array_equal(model.embed(["good", None]), model.embed(["good", ""]))
    assert "row 2" in capsys.readouterr().err


@pytest.mark.parametrize("added", [[], ["good herd"], ["[x]"]])
def test_many_texts_are_tokenised_as_each_would_be_alone(added):
    tokenizer = SubwordTokenizer(hf.AutoTokenizer.from_pretrained(tiny.MINILM).backend_tokenizer)
    tokenizer.backend.add_tokens(added)
    parts = [*"   \t\n\u00a0\u0301\x00\u03a3É卡", "good", "herd", "'s", "[SEP]", "[x]", "a" * 60]
    rng = np.random.default_rng(0)
    texts = ["".join(parts[i] for i in rng.integers(len(parts), size=n % 12)) for n in range(600)]
    found = tokenizer.split([Input(text, pair) for text, pair in zip(texts[::2], texts[1::2], strict=True)])
    expected = [tokenizer.backend.encode(text, add_special_tokens=False).ids for text in texts]
    assert [side.tolist() for sides in found for side in sides] == expected
    # By now the words are cached.
    assert [ids.tolist() for ids in tokenizer.split_texts(list(map(Input, texts))).sequences()] == expected
