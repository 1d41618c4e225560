"""Reading a pretraining corpus."""

import gzip
import json
import os
import random
import textwrap
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zhima.corpus import prose
from zhima.corpus.documents import CorpusReading, Documents
from zhima.errors import DataError
from zhima.readers.decoding import HEAD
from zhima.readers.json_rows import json_values

ENGLISH = (
    "It was the best of times for the people of the town, and few of them knew it. The river ran low that "
    "year, and the mill stood idle from June until the first rains came down from the hills in the autumn."
)
CHINESE = "话说天下大势，分久必合，合久必分。周末七国分争，并入于秦。及秦灭之后，楚汉分争，又并入于汉。" * 3


def grouped(paragraphs):
    documents = []
    for text, opens in paragraphs:
        if opens:
            documents.append([])
        documents[-1].append(text)
    return documents


@pytest.fixture
def corpus(tmp_path):
    def make(content, name="corpus.txt", **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Documents(tmp_path / name, CorpusReading(**reading))

    return make


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("A a.\nB b.\n\n \n\t\nC c.\nD d.\n", [["A a.", "B b."], ["C c.", "D d."]]),
        ("A a.\n\nB b.\n\nC c.\n", [["A a.", "B b.", "C c."]]),
        ("red shoes\nblue hat\nold coat", [["red shoes", "blue hat", "old coat"]]),
        (
            " \n = A = \n \n x .\n \n = = B = = \n \n y .\n = z ; w = \n \n = C = \n",
            [["= A =", "x .", "= = B = =", "y .", "= z ; w ="], ["= C ="]],
        ),
        ("# A\n\n## B\n```\n# c\n```\n# D\n", [["# A", "## B", "```", "# c", "```"], ["# D"]]),
        (
            "第一回 起\n\n　　甲。\n\n第二回合他输了。\n\n第2章\n",
            [["第一回 起", "甲。", "第二回合他输了。"], ["第2章"]],
        ),
        (f"{textwrap.fill(ENGLISH)}\n\n" * 2, [[ENGLISH] * 2]),
        (f"{textwrap.fill(ENGLISH, 60)}\n" * 3, [[ENGLISH] * 3]),
        (f"{textwrap.fill(CHINESE, 30)}\n\n" * 2, [[CHINESE] * 2]),
        (
            f"CHAPTER I.\n\n{textwrap.fill(ENGLISH)}\n\nCHAPTER II.\n",
            [["CHAPTER I.", ENGLISH], ["CHAPTER II."]],
        ),
        ('{"a": 1} is JSON.\n[1] is too.', [['{"a": 1} is JSON.', "[1] is too."]]),
        ('["Hm," he said.]\nNo.', [['["Hm," he said.]', "No."]]),
        ("1 In the beginning.\n1 And then.", [["1 In the beginning.", "1 And then."]]),
        ("\tIndented.\n\tAgain.", [["Indented.", "Again."]]),
    ],
)
def test_layouts(corpus, text, documents, end):
    assert grouped(corpus(text.replace("\n", end)).paragraphs()) == documents


@pytest.mark.parametrize(
    ("documents", "sizes"),
    [("files", [4]), ("headings", [3, 1]), ("blank-lines", [2, 2]), ("lines", [1] * 4)],
)
def test_the_setting_decides(corpus, documents, sizes):
    found = grouped(corpus("A.\nB.\n\nC.\n# D\n", documents=documents).paragraphs())
    assert list(map(len, found)) == sizes


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": 1, "text": "A b.\\n\\nC d."}\n\n{"text": null}\n{"text": "E f."}\n'),
        ("a", '{"text": "A b.\\nC d."}\n{"id": 2}\n{"text": "E f."}'),
        ("a.json", json.dumps([{"text": ["A b.", "C d."]}, {"text": " "}, {"text": "E f."}], indent=1)),
        ("a.csv", 'label,text\nx,"A b.\nC d."\ny,\nz,E f.\n'),
    ],
)
def test_rows_are_documents(corpus, capsys, name, content, pack):
    documents = corpus(pack(content.encode()), name)
    for _ in range(2):
        assert grouped(documents.paragraphs()) == [["A b.", "C d."], ["E f."]]
    assert capsys.readouterr().err.count("1 row with an empty text") == 1


def test_columns(corpus):
    table = "title,body\nA long day out,It rained all day\nA short night in,It snowed all night\n"
    with pytest.raises(DataError, match="text_column=") as raised:
        corpus(table, "a.csv")
    assert "pair" not in str(raised.value)
    assert grouped(corpus(table, text_column=2).paragraphs())[0] == ["It rained all day"]
    assert len(grouped(corpus(table, text_column=["title", "body"]).paragraphs())[0]) == 2


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CHINESE, encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "gb18030")),
        ("話說天下大勢，分久必合，合久必分。", "big5"),
        ("The café was naïve.", "cp1252"),
        (ENGLISH, "utf-16-be"),
    ],
)
def test_encodings(corpus, text, encoding):
    documents = corpus((f"{text}\n\n" * 4000).encode(encoding))
    assert [paragraph.text for paragraph in documents.paragraphs()] == [text] * 4000
    assert {paragraph.text for paragraph in documents.paragraphs(0.1)} == {text}


def test_the_head_may_end_inside_a_character(corpus):
    assert list(corpus("a\n" * (HEAD // 2 - 1) + "aé").paragraphs())[-1].text == "aé"


@pytest.mark.parametrize(("name", "line"), [("a.txt", "{}\n"), ("a.jsonl", '"{}"\n'), ("a.tsv", "{}\t1\n")])
def test_a_late_bad_byte_is_placed(corpus, name, line):
    with pytest.raises(DataError, match=f"{name}, line 3001: this is not utf-8"):
        list(corpus(line.format(f"{ENGLISH} é").encode() * 3000 + b"\xff\n", name).paragraphs())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n\t\n", "empty"),
        (gzip.compress(b"\n", mtime=0), "empty"),
        (random.Random(0).randbytes(5000), "not a text file"),
        (b"%PDF-1.4\n1 0 obj\n", "not a text file"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
        (b'\x10\0\0\0\0\0\0\0{"weight": {}}', "not a text file"),
        (b"\0" * 100, "not a text file"),
        (gzip.compress(ENGLISH.encode(), mtime=0)[:-20], "damaged"),
        (b'{"id": 1, "text": ""}\n', "no text"),
        (b'{"text": "a"}\n{"text": "b"}\n{"text": "c\n', "line 3: this is not valid JSON"),
    ],
    ids=range(11),
)
def test_unusable_files_fail_at_once(corpus, content, message):
    with pytest.raises(DataError, match=message):
        corpus(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("-", "several times"),
        (os.devnull, "several times|no file"),
        ("my missing file.txt", "no file or folder"),
        (["It rained.", "It snowed."], '"text"'),
        (["很好。" * 500], '"text"'),
        ([], "no text"),
        ([{"text": " "}], "no text"),
        (7, "not int"),
    ],
)
def test_unusable_sources(source, message):
    with pytest.raises(DataError, match=message):
        Documents(source, CorpusReading())


def test_folders(tmp_path, capsys):
    (tmp_path / "b").mkdir()
    for name, content in {
        "c": b"C.",
        "b/x.txt": b"B.",
        "a": b"A.",
        ".h": b"H.",
        "e": b"",
        "z": b"\0\0",
    }.items():
        (tmp_path / name).write_bytes(content)
    documents = Documents([tmp_path, str(tmp_path / "a")], CorpusReading())
    documents.report()
    assert grouped(documents.paragraphs()) == [["A."], ["B."], ["C."]]
    assert capsys.readouterr().err.count("warning") == 1


def test_the_key_follows_the_input_and_the_reading(corpus, tmp_path):
    class Settings(CorpusReading):
        steps: int = 5

    key = corpus("A.").key
    assert Documents(tmp_path / "corpus.txt", Settings()).key == key
    assert Documents(tmp_path / "corpus.txt", Settings(documents="lines")).key != key
    assert corpus("A. B.").key != key
    keys = [Documents([{"text": text}], CorpusReading()).key for text in "aab"]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("name", "line"),
    [("a.txt", "{} é.\n"), ("a.txt", "{} é. "), ("a.jsonl", '{{"text": "{} é."}}\n'), ("a.gz", "{} é.\n")],
)
def test_samples_are_even_and_mark_their_gaps(corpus, name, line):
    content = "".join(map(line.format, range(10**6, 10**6 + 40_000))).encode()
    documents = corpus(gzip.compress(content) if name == "a.gz" else content, name)
    sample = list(documents.paragraphs(0.1))
    assert sample == list(documents.paragraphs(0.1))
    numbers = []
    for document in grouped(sample):
        run = [int(word) - 10**6 for word in " ".join(document).split() if word.isdigit()]
        assert run == list(range(run[0], run[-1] + 1))
        numbers += run
    assert numbers == sorted(set(numbers))
    assert all(700 < sum(number // 10_000 == at for number in numbers) < 1400 for at in range(4))
    assert list(documents.paragraphs(1e-9))


@pytest.mark.parametrize(
    "unit", ["好", "Word after word. ", textwrap.fill(ENGLISH * 9) + " and\n"], ids=range(3)
)
def test_memory_is_flat(corpus, unit):
    documents = corpus(unit * (4_000_000 // len(unit)))
    documents.report()
    tracemalloc.start()
    longest = max(len(paragraph.text) for paragraph in documents.paragraphs())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert longest <= prose.LONGEST
    assert peak < 2_000_000


PIECES = [
    "\n",
    "\n\n",
    " ",
    "\u2028",
    "# A",
    "= B =",
    "```",
    "好。",
    "Go. ",
    "x" * 2500,
    " " * 4100,
    ENGLISH[:70],
]


@given(
    st.lists(st.sampled_from(PIECES)).map("".join),
    st.sampled_from(["auto", "files", "headings", "blank-lines", "lines"]),
    st.sampled_from([0, 70]),
    st.integers(50, 9000),
)
def test_no_character_is_lost_or_moved(text, documents, width, step):
    layout = prose.find_formatting(text, documents)._replace(width=width)
    found = list(prose.paragraphs((text[at : at + step] for at in range(0, len(text), step)), layout))
    texts = [paragraph.text for paragraph in found]
    assert "".join("".join(texts).split()) == "".join(text.split())
    assert all(part.splitlines() == [part.strip()] and len(part) <= prose.LONGEST for part in texts)
    assert not found or found[0].opens_document


@given(st.lists(st.dictionaries(st.text(), st.text() | st.booleans())), st.booleans(), st.integers(1, 40))
def test_json_may_be_cut_into_blocks_anywhere(rows, array, step):
    text = json.dumps(rows, indent=1) if array else "\n".join(map(json.dumps, rows))
    blocks = (text[at : at + step] for at in range(0, len(text), step))
    assert [value for _, value in json_values(blocks, "a", array)] == rows


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("wikitext2_raw", 120),
        ("zh_novels", 121),
        ("tinyshakespeare", 1),
        ("chnsenticorp/train.txt", 9600),
        ("banking77/train.csv", 10003),
    ],
)
def test_real_corpora(data, name, count):
    assert len(grouped(Documents(data / name, CorpusReading()).paragraphs())) == count


def test_a_corpus_under_a_tilde_is_known_by_its_real_folder(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Some text.")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert Documents("~", CorpusReading()).named == {tmp_path.resolve()}
