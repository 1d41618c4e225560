"""Intents as chatbots, chat logs, surveys and public data sets keep them."""

import json
import zipfile
from itertools import zip_longest

import pytest
import xlsxwriter
import yaml
from saving import WAYS, document, jsonl, labelled, predicted, read, save, table

from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_entries, read_inputs

ENGLISH = {
    "yes": ["that works well for me", "go ahead, please book it", "sure thing my friend"],
    "question": ["when does the desk open", "where do I park the van", "who can sign this off"],
}
CHINESE = {
    "查询订单": ["我的快递到哪里了", "帮我看看订单,谢谢你了", "什么时候可以发货"],
    "申请退款": ["我想把这件衣服退掉", "请把钱退给我吧", "这个东西不想要了"],
}


def pairs(groups):
    return [(text, label) for label, texts in groups.items() for text in texts]


def bullets(texts, indent=""):
    return "".join(f"{indent}- {text}\n" for text in texts)


def layouts(groups):
    rows = [{"text": text, "intent": label} for text, label in pairs(groups)]
    rasa = "".join(f"- intent: {x}\n  examples: |\n{bullets(y, '    ')}\n" for x, y in groups.items())
    words = "- synonym: van\n  examples: |\n    - truck\n- regex: zip\n  examples: |\n    - \\d{5}\n"
    replies = "responses:\n  utter_a:\n  - text: One moment.\n  utter_b:\n  - text: All done.\n"

    def listed(name, key, item=str, **more):
        return [{name: x, key: list(map(item, y)), **more} for x, y in groups.items()]

    def chats(key, who, said, user, assistant, wrap=str):
        opening = [("system", "Name it."), (user, "an example"), (assistant, "other")]
        turns = ([*opening, (user, text), (assistant, label)] for text, label in pairs(groups))
        return [{key: [{who: x, said: wrap(y)} for x, y in own]} for own in turns]

    return {
        "intents.json": document({"intents": listed("tag", "patterns", responses=["I will see to it now"])}),
        "message.json": document({"intents": listed("tag", "patterns", message="I will see to it now")}),
        "capitals.json": document(listed("Intent", "Utterances")),
        "text_list.json": document({"intents": listed("intent", "text", responses=["Yes"], entities=[])}),
        "groups.csv": table(("intent", "examples"), *groups.items()),
        "cell_lines.csv": table(("意图", "问法"), *((x, "\n".join(y)) for x, y in groups.items())),
        "numbered.csv": table(
            ("intent", "Example 1", "Example 2", "Example 3"), *((x, *y) for x, y in groups.items())
        ),
        "replies.json": document(listed("name", "inputs", Replies=["I will see to it now"])),
        "groups.jsonl": jsonl(listed("label", "texts")),
        "own_key.json": document({"data": listed("category", "things people say")}),
        "watson.json": document(
            {
                "name": "desk",
                "description": "Our bot",
                "intents": listed("intent", "examples", lambda x: {"text": x}, description="Some"),
                "entities": [{"entity": "van", "values": [{"value": "van"}]}],
            }
        ),
        "by_label.json": document(groups | {"unused": []}),
        "wrapped.json": document({"version": 2, "intents": {x: {"examples": y} for x, y in groups.items()}}),
        "parts.json": document({x: [{"data": [{"text": z}]} for z in y] for x, y in groups.items()}),
        "rasa.json": document(
            {
                "rasa_nlu_data": {
                    "common_examples": rows,
                    "lookup_tables": [{"name": "vans", "elements": ["a big red van"]}],
                    "entity_synonyms": [],
                }
            }
        ),
        "luis.json": document({"intents": [{"name": x} for x in groups], "utterances": rows}),
        "nlu.yml": f'version: "3.1"\nnlu:\n{words}{rasa}{replies}',
        "tight.yml": "nlu:\n" + rasa.replace("    - ", "    -").replace("|\n", "|\n    # a note\n"),
        "long_form.YAML": yaml.dump({"nlu": listed("intent", "examples", lambda x: {"text": f"{x}\n"})}),
        "by_label.yaml": yaml.dump(groups, sort_keys=False, allow_unicode=True),
        "rows.yaml": yaml.dump(rows),
        "nlu.md": "## synonym:van\n- truck\n"
        + "".join(f"## intent:{x}\n{bullets(y)}" for x, y in groups.items()),
        "outline.md": "".join(f"# {x}\n\n{bullets(y)}\n" for x, y in groups.items()),
        "chat.jsonl": jsonl(chats("messages", "role", "content", "user", "assistant")),
        "parts.jsonl": jsonl(chats("contents", "role", "parts", "user", "model", lambda x: [{"text": x}])),
        "turns.jsonl": jsonl(x["all"] for x in chats("all", "role", "content", "user", "assistant")),
        "filed.jsonl": jsonl(
            x | {"category": "desk"} for x in chats("Dialog", "Role", "Content", "User", "Chatbot")
        ),
        "completion.jsonl": jsonl(
            {"prompt": x["all"][:-1], "completion": x["all"][-1:]}
            for x in chats("all", "role", "content", "user", "assistant")
        ),
        "doccano.csv": table(*([f"__label__{y} {x} "] for x, y in pairs(groups))),
        "sharegpt.json": document(chats("conversations", "from", "value", "human", "gpt")),
        "bare_commas.csv": "label,text\n" + "".join(f"{y},{x}\n" for x, y in pairs(groups)),
        "no_header.txt": "".join(f"{70 + n},{y},{x}\n" for n, (x, y) in enumerate(pairs(groups))),
        "marker.txt": "".join(f"{y}|||{x}\n" for x, y in pairs(groups)),
        "doccano.txt": table(*([f"__label__{y} {x} __comment__ask, then"] for x, y in pairs(groups))),
        "two_headings.csv": table(("text", "label"), ("文本", "标签"), *pairs(groups)),
        "survey.csv": table(("Q1", "Q2"), ("What happened?", "What is this about?"), *pairs(groups)),
    }


@pytest.mark.parametrize("name", layouts(ENGLISH))
def test_each_layout_gives_the_same_rows_however_it_is_saved(tmp_path, name):
    for groups in ENGLISH, CHINESE:
        for way in WAYS:
            data = read(path := save(tmp_path, {name: layouts(groups)[name]}, way))
            assert (data.task, labelled(data)) == ("classify", pairs(groups)), way
            assert list(filter(None, predicted(path, data))) == [text for text, _ in pairs(groups)], way


@pytest.mark.parametrize(
    "columns",
    [
        {"text": ["my box is late", "it came broken"], "label": ["late", "damage"]},
        {"x": ["my box is late", "it came broken", "still not here", "a big dent"], "y": list("abab")},
    ],
)
def test_lists_of_one_length_may_be_columns(tmp_path, columns):
    data = read(save(tmp_path, {"a.json": document(columns)}))
    assert labelled(data) == list(zip(*columns.values(), strict=True))


@pytest.mark.parametrize(
    ("name", "doubtful", "clear", "cause"),
    [
        (
            "merged.csv",
            table(
                ("label", "text"), *((x * (n == 0), z) for x, y in ENGLISH.items() for n, z in enumerate(y))
            ),
            table(
                ("label", "text"), *((x * (n < 2), z) for x, y in ENGLISH.items() for n, z in enumerate(y))
            ),
            "merged cells",
        ),
        (
            "lists.json",
            document({"greeting": ["hi", "hello", "hi"], "booking": ENGLISH["yes"]}),
            document({"label": ["hi", "hello", "hi"], "text": ENGLISH["yes"]}),
            "taken for columns",
        ),
        (
            "greetings.txt",
            "".join(f"{x}, {y}\n" for x in ("Hi", "Hello") for y in ENGLISH["question"]),
            "".join(f"{x},{y}\n" for y, x in pairs({"late": ENGLISH["question"], "book": ENGLISH["yes"]})),
            "If each line is one text",
        ),
    ],
    ids=["merged", "lists", "greetings"],
)
def test_a_file_with_two_readings_is_told_which_it_got(tmp_path, name, doubtful, clear, cause):
    for way in WAYS:
        assert cause in " ".join(read(save(tmp_path, {name: doubtful}, way)).warnings)
        assert cause not in " ".join(read(save(tmp_path, {name: clear}, way)).warnings)


@pytest.mark.parametrize("groups", [ENGLISH, CHINESE], ids=["en", "zh"])
def test_a_sheet_may_have_a_column_of_texts_for_each_label(tmp_path, groups):
    groups = dict(zip(("orders", "refunds"), groups.values(), strict=True))
    even = save(tmp_path, {"a.csv": table(groups, *zip(*groups.values(), strict=True))})
    with pytest.raises(DataError, match='pass task="classify"') as error:
        read(even)
    assert "header=" not in str(error.value)
    assert sorted(labelled(read(even, task="classify"))) == sorted(pairs(groups))
    groups["orders"] = [*groups["orders"], "is it on its way", "when will it come"]
    for way in WAYS:
        path = save(tmp_path, {"b.csv": table(groups, *zip_longest(*groups.values()))}, way)
        assert sorted(labelled(read(path))) == sorted(pairs(groups))


def test_each_exchange_of_a_chat_is_a_row_unless_it_is_in_the_prompt():
    def chat(exchanges):
        roles = "user", "assistant"
        return {
            "messages": [{"role": a, "content": b} for x in exchanges for a, b in zip(roles, x, strict=True)]
        }

    rows, example = pairs(ENGLISH), ("fine by me", "yes")
    assert labelled(read([chat([example, *rows[:3]]), chat([example, *rows[3:]])])) == rows
    fenced = [chat([(x, f'<think>\n</think>\n```json\n{{"intent": "{y}"}}\n```')]) for x, y in rows]
    assert labelled(read(fenced)) == rows


def test_doccano_quotes_a_text_of_several_lines(tmp_path):
    rows = [(f"{text}\nthanks", label) for text, label in pairs(CHINESE)]
    assert (
        labelled(read(save(tmp_path, {"a.txt": table(*([f"__label__{y} {x} "] for x, y in rows))}))) == rows
    )


def test_labels_in_another_language_are_no_translations(tmp_path):
    rows = [(label, text) for label, texts in zip(CHINESE, ENGLISH.values(), strict=True) for text in texts]
    assert read(save(tmp_path, {"a.csv": table(*rows)})).task == "classify"


def test_splits_are_never_labels(tmp_path):
    for files in (
        {"a.json": document(dict(zip(("train", "test"), ENGLISH.values(), strict=True)))},
        {"b/train/1.txt": "one text", "b/test/1.txt": "another"},
    ):
        path = save(tmp_path, files)
        with pytest.raises(DataError, match="\n  text,label\n"):
            read(path if path.is_file() else path / "b")


def test_faulty_yaml_names_its_line(tmp_path):
    for text, message in (
        ("a: [b\nc: d\n", "line 2: this is not valid"),
        ("a: &x [b]\nc: *x\n", "line 2.*alias"),
    ):
        with pytest.raises(DataError, match=message):
            read(save(tmp_path, {"a.yml": text}))


def test_texts_that_spill_into_unnamed_columns(tmp_path):
    """As in Kaggle's SMS messages, which a spreadsheet saved in Windows-1252 after garbling their signs."""
    ham = [("ham", f"see you at {n} then my dear") for n in range(1500)]
    rows = [*ham[:5], ("spam", "Win å£1.50 a week"), ("ham", "Ì_ wait, I‰Û÷m late"), *ham[5:]]
    spilt = [
        ("spam", "Your ringtone is waiting", " PO Box 52", ' MK17"', ""),
        ("ham", "ok", "so", "be", "it"),
    ]
    for header in ("v1", "v2", "", "", ""), ("v1", "v2", "Unnamed: 2", "Unnamed: 3", "Unnamed: 4"), ():
        text = table(header, spilt[0], *((*row, "", "", "") for row in rows), spilt[1])
        (tmp_path / "spam.csv").write_bytes(text.encode("cp1252"))
        assert labelled(read(tmp_path / "spam.csv")) == [
            ('Your ringtone is waiting, PO Box 52, MK17"', "spam"),
            *(row[::-1] for row in rows),
            ("ok,so,be,it", "ham"),
        ]


def test_most_texts_may_have_bare_commas_and_quotes(tmp_path):
    texts = [f"the room {n} was fine" + ", and then" * (n % 4) for n in range(20)] + ['he said, "no" to me']
    for own in texts, [f"第{n}号房间很干净,服务不错" + ",下次再来" * (n % 3) for n in range(20)]:
        lines = "".join(f"{n % 2},{text}\n" for n, text in enumerate(own))
        for name, header in ("a.csv", "label,review\n"), ("a.csv", ""), ("a.txt", ""):
            assert [text for text, _ in labelled(read(save(tmp_path, {name: header + lines})))] == own


@pytest.mark.parametrize(
    "lines",
    [
        ["premise,hypothesis", "it rained a lot,the street is wet", "he ran, she sat,they both moved fast"],
        ["id,text", *(f"{n},where is my parcel now" + ",late" * (n % 2) for n in range(4)), "5,hi you,lost"]
        * 2,
    ],
)
def test_extra_cells_that_may_be_no_text_are_refused(tmp_path, lines):
    with pytest.raises(DataError, match="3 cells"):
        read(save(tmp_path, {"a.csv": "\n".join(lines)}))


def test_a_comma_before_the_last_column_spoils_only_its_row_in_prediction(tmp_path):
    path = save(tmp_path, {"a.csv": "text,id\nall is well,1\nwell, not all,2\n"})
    first, second = (entry.item for entry in read_entries(path, Reading(), None, True))
    assert first.text == "all is well" and "3 cells" in str(second)


def test_prompts_stay_as_they_are_written(tmp_path):
    lines = [f"Fill in <name>number {n}</name> ### Answer:" for n in range(9)]
    assert [x.text for x in read_inputs(save(tmp_path, {"a.txt": "\n".join(lines)}), Reading())] == lines


def test_a_label_that_is_merged_down_holds_for_its_group(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "意图表")
        sheet.write_row(1, 0, ["意图", "文本"])
        sheet.write_column(2, 1, [text for text, _ in pairs(CHINESE)])
        for cells, label in zip(("A3:A5", "A6:A8"), CHINESE, strict=True):
            sheet.merge_range(cells, label)

    def cell(text, more=""):
        return (
            f'<table:table-cell office:value-type="string"{more}><text:p>{text}</text:p></table:table-cell>'
        )

    rows = [cell("label") + cell("text")] + [
        ("<table:covered-table-cell/>" if n % 3 else cell(label, ' table:number-rows-spanned="3"'))
        + cell(text)
        for n, (text, label) in enumerate(pairs(CHINESE))
    ]
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="a">{body}</table:table>'
            "</office:document-content>",
        )
    assert labelled(read(tmp_path / "a.xlsx")) == labelled(read(tmp_path / "a.ods")) == pairs(CHINESE)


def test_labels_that_are_plainly_sets_need_no_flag():
    def labels(cells):
        data = read([{"text": f"a text of number {n}", "label": x} for n, x in enumerate(cells)])
        return data.task, data.labels[-1]

    assert labels(["home,home##garden", "car,car##tyres"] * 3) == ("multilabel", ("car", "car##tyres"))
    assert labels(["家居,家居/花园", "汽车,汽车/轮胎"] * 3) == ("multilabel", ("汽车", "汽车/轮胎"))
    assert labels(["home##garden", "car##tyres"] * 3) == ("classify", "car##tyres")
    numbers = [*map(str, range(20))] * 2 + [f"{n},{n + 8}" for n in range(11)]
    assert labels(numbers) == ("multilabel", ("10", "18"))
    assert labels([f"{n // 10},{n % 10}" for n in range(50)]) == ("regress", 4.9)


def test_an_assistant_may_answer_in_json():
    def chat(text, answer):
        turns = ("user", text), ("assistant", json.dumps(answer))
        return {"messages": [{"role": role, "content": said} for role, said in turns]}

    assert read([chat(x, {"intent": y, "sure": 1}) for x, y in pairs(ENGLISH)]).labels[-1] == "question"
    assert read([chat("a b c", ["x", "y"]), chat("d e f", [])]).labels == [("x", "y"), ()]
    assert read([chat("fly to Oslo", {"city": "Oslo"})]).labels[0].spans == ((7, 11, "city"),)


@pytest.mark.parametrize("ids", [["1", "2", "3"], ["doc-1", "doc-2", "doc-3"], ["kqa", "zzb", "pfe"]])
def test_an_id_before_a_text_is_not_translated(tmp_path, ids):
    texts = ENGLISH["question"]
    path = save(tmp_path, {"a.tsv": "".join(f"{x}\t{y}\n" for x, y in zip(ids, texts, strict=True))})
    assert [item.text for item in read_inputs(path, Reading(task="translate"))] == texts
    path.write_text("".join(f"{x}\t{y}\t{y.upper()}\n" for x, y in zip(ids, texts, strict=True)))
    assert labelled(read(path, task="translate")) == [(text, text.upper()) for text in texts]


@pytest.mark.parametrize(
    ("name", "flags", "task", "rows", "labels"),
    [
        ("snips/dev", {}, "tag", 700, 39),
        ("snips/dev", {"task": "classify"}, "classify", 700, 7),
        ("fewclue/tnews/train_0.json", {}, "classify", 240, 15),
        ("fewclue/eprstmt/train_0.json", {}, "classify", 32, 2),
        ("goemotions/dev.tsv", {}, "multilabel", 5426, 28),
    ],
)
def test_public_data(data, name, flags, task, rows, labels):
    found = read(data / name, **flags)
    assert (found.task, len(found.inputs), len(found.summary["labels"])) == (task, rows, labels)
