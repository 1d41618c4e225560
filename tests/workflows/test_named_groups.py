"""A workbook of `zhima cluster`, read back after someone has worked on it."""

import json

import openpyxl
import pytest
import tiny

import zhima
from zhima.errors import DataError
from zhima.readers.cluster_sheets import GROUP_TITLES
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_inputs, read_labelled
from zhima.text.inputs import Input
from zhima.workflows.labelling.files import read_files
from zhima.workflows.labelling.groups import named_groups

GROUPS = {f"message number {i} from a customer": i % 3 + 1 for i in range(12)}
NAMES = {1: "refund", 2: None, 3: "bug"}
EXPECTED = {Input(text): NAMES[group] for text, group in GROUPS.items() if NAMES[group]}


@pytest.fixture
def save(tmp_path):
    """Write the workbook as another program would, after a `change` to its two sheets."""

    def save(change=lambda rows, groups: None, names=NAMES):
        book = openpyxl.Workbook()
        rows, groups = book.active, book.create_sheet("groups")
        rows.title = "rows"
        for line in (("note", "group"), *GROUPS.items()):
            rows.append(line)
        for line in (GROUP_TITLES, *((n, name, 4, "a, b", "a typical text") for n, name in names.items())):
            groups.append(line)
        change(rows, groups)
        book.save(path := tmp_path / "groups.xlsx")
        return path

    return save


def reverse(sheet):
    lines = list(sheet.values)[1:]
    sheet.delete_rows(2, len(lines))
    for line in reversed(lines):
        sheet.append(line)


def rename(rows, groups):
    rows.title, groups.title = "消息", "分组"


def add_headings(rows, groups):
    for sheet in (rows, groups):
        sheet.insert_rows(1, 2)
        sheet["A1"] = "Inbox of May"


def add_a_sheet(rows, groups):
    rows.parent.create_sheet("counts", 0).append(["group", "count"])


def store_numbers_as_text(rows, groups):
    for cell in rows["B"][1:]:
        cell.value = f" {cell.value}"


@pytest.mark.parametrize(
    "change",
    [
        lambda rows, groups: None,
        lambda rows, groups: (reverse(rows), reverse(groups)),
        lambda rows, groups: rows.parent.move_sheet(groups, -1),
        lambda rows, groups: groups.delete_cols(3, 5),
        lambda rows, groups: groups.delete_rows(3),
        lambda rows, groups: groups.insert_cols(1),
        rename,
        add_headings,
        add_a_sheet,
        store_numbers_as_text,
    ],
)
def test_names_reach_their_rows_and_the_rows_are_unlabelled(save, change):
    path = save(change)
    assert named_groups(path) == EXPECTED
    data = read_files(path, Reading(), {}, may_lack_labels=True)
    assert not data.labels and {x.text for x in data.unlabelled} == GROUPS.keys()
    assert {x.text for x in read_inputs(path, Reading())} == GROUPS.keys()


def test_spellings_of_a_name_are_merged_and_so_are_merged_cells(save):
    assert {*named_groups(save(names={1: "Refund", 2: " refund", 3: "Refund"})).values()} == {"Refund"}
    named = named_groups(save(lambda rows, groups: groups.merge_cells("B2:B3")))
    assert list(named.values()) == ["refund", "refund", "bug"] * 4


def test_a_rows_own_label_is_read_and_its_group_is_not(save):
    def label_two(rows, groups):
        rows["C1"], rows["C2"], rows["C3"] = "label", "billing", "bug"

    data = read_files(path := save(label_two), Reading(), {}, may_lack_labels=True)
    assert (data.labels, len(data.unlabelled)) == (["billing", "bug"], 10)
    assert named_groups(path) == EXPECTED


def test_data_finds_no_labels_unless_a_flag_asks_for_the_groups(save, run):
    found = json.loads(run("data", path := save(), "--json"))
    assert (found["text_columns"], found["label_column"], found["rows"]) == (["note"], None, 12)
    assert read_labelled(path, Reading(label_column="group")).labels == list(map(str, GROUPS.values()))
    assert len(list(read_inputs(path, Reading(sheet="groups", text_column="keywords")))) == 3


def test_flags_for_the_source_file_do_not_hold_for_the_workbook(save):
    assert named_groups(save(), Reading(header=False, sheet="May")) == EXPECTED


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda rows, groups: rows.delete_cols(2), "sheet 'rows' has no column 'group'"),
        (lambda rows, groups: rows.delete_cols(1), "sheet 'rows' has its groups, and no texts"),
        (lambda rows, groups: groups.delete_cols(1), "sheet 'groups' needs its columns"),
        (lambda rows, groups: groups.delete_cols(2), "sheet 'groups' needs its columns"),
        (lambda rows, groups: groups.append([1, "other"]), "row 5: .* named both 'refund' and 'other'"),
        (lambda rows, groups: groups.append([None, "other"]), "row 5: .* beside no group"),
        (lambda rows, groups: rows.cell(4, 2, "bug"), "row 4: .* 'bug' is no number"),
        (lambda rows, groups: rows.parent.create_sheet() and rows.parent.remove(rows), "no sheet 'rows'"),
    ],
)
def test_damage_is_named(save, change, problem):
    with pytest.raises(DataError, match=problem):
        named_groups(save(change))


def test_anything_else_has_no_names(save, tmp_path):
    (tmp_path / "a.csv").write_text("text,group\ngood,1\n")
    (tmp_path / "cut.xlsx").write_bytes(save().read_bytes()[:-50])
    others = ["-", "x" * 5000, [{"text": "good"}], *(tmp_path / x for x in ("", "a.csv", "cut.xlsx", "no"))]
    assert not any(map(named_groups, others))
    assert named_groups(save(names={1: None, 2: "?"})) == {}
    assert named_groups(save(lambda rows, groups: rows.parent.remove(groups))) == {}


def test_named_groups_train_a_model_and_a_rows_own_label_overrules(bert, run):
    rows = tiny.rows(90, ("zebra", "apple", "10"))
    groups = [
        (f"{x['text']} {i}", i % 3 + 1, "own" if i % 3 == 2 and i < 45 else None) for i, x in enumerate(rows)
    ]
    book = openpyxl.Workbook()
    book.active.title = "rows"
    for line in (("text", "group", "label"), *groups):
        book.active.append(line)
    names = book.create_sheet("groups")
    for line in (GROUP_TITLES, (1, "zebra", 30), (2, "apple", 30), (3, "Apple ", 30)):
        names.append(line)
    book.save("groups.xlsx")
    run("train", "groups.xlsx", f"--model={bert}", "--epochs=0", "--out=model")
    model = zhima.load("model")
    assert sorted(label.lower() for label in model.labels) == ["apple", "own", "zebra"]
    said = [x.label.lower() for x in model.predict([text for text, *_ in groups[:45]])]
    assert sum(a == b for a, b in zip(said, ["zebra", "apple", "own"] * 15, strict=True)) >= 36
