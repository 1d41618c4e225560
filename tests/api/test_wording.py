"""Python's messages name keywords, and the command line's name flags."""

import ast
import pickle
import re
from pathlib import Path

import pytest
import tiny
import typer

import zhima
from zhima.cli import app
from zhima.console import listed, warn
from zhima.errors import DataError, Interrupted, ModelError
from zhima.errors.wording import flag_wording, worded

TWO_LABELS = "text,team,tier\n" + "".join(
    f"{row['text']},{row['label']},{'ab'[i % 2]}\n" for i, row in enumerate(tiny.rows(24, ("zebra", "apple")))
)


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Choose another --out, or add --overwrite.", "Choose another out=, or add overwrite=True."),
        ("Pass --header or --no-header.", "Pass header=True or header=False."),
        ("Is --label-column right?", "Is label_column= right?"),
        ("Pass --task classify or --task tag.", 'Pass task="classify" or task="tag".'),
        ("Give --label-column a name: 'a', 'b'.", "Give label_column= a name: 'a', 'b'."),
        ("If 'a.b' is, pass --label-column a.b.", "If 'a.b' is, pass label_column=\"a.b\"."),
        ("Pass --truncate 256, or give --dev FILE.", "Pass truncate=256, or give dev=FILE."),
        (
            "Check that file's --encoding, not the labels' names.",
            "Check that file's encoding=, not the labels' names.",
        ),
        ("To use 'a', pass --label-column 'a'.", "To use 'a', pass label_column='a'."),
        ("Or --set documents=files.", 'Or documents="files".'),
        ("Raise it with --set backbone.positions=N.", 'Raise it with backbone={"positions": N}.'),
        ("Repeat --text-column to join them.", "Give text_column= a list to join them."),
    ],
)
def test_flags_become_keywords(message, in_python):
    assert worded(message) == worded(in_python) == in_python
    with flag_wording():
        assert worded(message) == message


@pytest.mark.parametrize(
    "own",
    [
        "`zhima train FILE --model MODEL --out DIR`",
        repr("why does --overwrite fail"),
        repr("it's --overwrite again"),
        "'it's --overwrite again'",
        "runs/--overwrite",
        "--out.csv",
        "a--out",
        "--verbose",
        listed(["--task", "use --out here", "'--model'"]),
    ],
)
def test_the_users_own_words_and_shell_commands_stay(own):
    assert worded(f"See {own} and --dev.") == f"See {own} and dev=."


def test_a_path_with_a_flag_in_it_stays(bert, tmp_path):
    model, out = zhima.load(bert), tmp_path / "old --model runs" / "a --overwrite"
    model.save(out)
    with pytest.raises(ModelError) as raised:
        model.save(out)
    assert str(raised.value).startswith(f"{out} already holds a model. Choose another out=")
    assert str(DataError("see --sheet.", "no --out such.csv", 2)) == "no --out such.csv, line 2: see sheet=."


def test_python_and_the_command_line_each_get_their_own(run):
    Path("rows.csv").write_text(TWO_LABELS, encoding="utf-8")
    assert "Give --label-column a name" in run("train", "rows.csv", "--out=m", status=2)
    assert "--out is a sheet" in run("suggest", "rows.csv", "--out=a.txt", status=2)  # by way of the API
    run("train", "rows.csv", "--threads=1", "--no-such-flag", status=2)
    with pytest.raises(DataError, match="Give label_column= a name"):
        zhima.train("rows.csv", "m")
    with pytest.raises(zhima.ZhimaError, match=r"^out= is a sheet"):
        zhima.suggest("rows.csv", out="a.txt")


def test_warnings_are_worded_too(capsys):
    warn("100% of them are left out. See --sheet.")
    with flag_wording():
        warn("See --sheet.")
    assert (
        capsys.readouterr().err == "warning: 100% of them are left out. See sheet=.\nwarning: See --sheet.\n"
    )


def test_every_command_keeps_its_flags():
    """These two options switch the wording."""
    for name, command in typer.main.get_command(app).commands.items():
        assert any(x.callback for x in command.params if x.name in ("threads", "text_column")), name


@pytest.mark.parametrize(
    "make",
    [
        lambda: ModelError("Add --overwrite."),
        lambda: DataError("Add --overwrite.", "a --out b.csv", 3, "row"),
        lambda: Interrupted("Add --overwrite.", 2),
    ],
)
def test_errors_survive_pickling(make):
    error = make()
    again = pickle.loads(pickle.dumps(error))
    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))
    assert "overwrite=True" in str(again) and "overwrite=True" in repr(again)


def test_every_flag_in_a_message_has_a_keyword():
    root, left = Path(zhima.__file__).parent, set()
    for path in root.rglob("*.py"):
        if path.relative_to(root).parts[0] not in ("cli", "serve", "demo", "pages", "errors"):
            source = path.read_text(encoding="utf-8")
            nodes = list(ast.walk(ast.parse(source))) if "--" in source else []
            templates = [x.values for x in nodes if isinstance(x, ast.JoinedStr)]
            skipped = {x.value for x in nodes if isinstance(x, ast.Expr)}.union(*templates)  # and docstrings
            strings = [x.value for x in nodes if isinstance(x, ast.Constant) and x not in skipped]
            strings += [
                "".join(x.value if isinstance(x, ast.Constant) else "{}" for x in y) for y in templates
            ]
            for text in (x for x in strings if isinstance(x, str) and " " in x):
                left |= {*re.findall(r"--[a-z][\w-]+", re.sub("`.*?`", "", worded(text)))}
    assert left == set()
