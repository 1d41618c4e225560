"""The READMEs and the tutorials, run as they are written, and the demo files that they use."""

import json
import re
import shlex
import shutil
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd
import pytest
import tiny
from fastapi.testclient import TestClient

from zhima.cli import main
from zhima.workflows.selection import views

ROOT = Path(__file__).parents[2]
INBOX_TUTORIALS = ["docs/tutorials/inbox.md", "docs/zh/tutorials/inbox.md"]
PAGES = ["README.md", "README.zh.md", *INBOX_TUTORIALS, "docs/tutorials/pretraining.md"]
INSTALLING = ("make ", "python3 -m venv ", "source ", "pip install ")

NUMBER = r"[-+]?\d+(?:[,.]\d+)*(?:e-\d+)?"
# The parts of a printed line that depend on the model or the data, besides its numbers.
VARYING = [
    r"(?<=rows: ).*",  # a group's keywords
    r"^  \S.*",  # its typical texts
    r"^[* ]  0\.\d.*",  # a candidate
    r"^(Ġ|\[CLS\]).*",  # a previewed example
    r'(?<="label": )[^,]*|(?<="scores": \{)[^}]*|(?<="off_topic": )\w+|(?<="text": ").*(?=")',
]


def blocks(page):
    """Return the language and the text of each block of code."""
    return re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def shape(line):
    """Turn a line of documented output into a pattern, in which `...` stands for anything."""
    for varying in VARYING:
        line = re.sub(varying, "...", line)
    parts = " ".join(line.split()).split("...")
    return ".*".join(NUMBER.join(map(re.escape, re.split(NUMBER, part))) for part in parts)


def unmatched(documented, printed):
    """List the documented lines that have the shape of no printed line."""
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    return [x for x in documented.splitlines() if not any(re.fullmatch(shape(x), line) for line in lines)]


class Terminal:
    """Runs a page's commands in this process, with two steps of training and no limit on the error."""

    def __init__(self, capsys, monkeypatch):
        self.capsys, self.monkeypatch, self.app = capsys, monkeypatch, None
        monkeypatch.setattr("zhima.serve.listening.listen", self.keep_app)
        monkeypatch.setattr("zhima.serve.listening.run_until_stopped", lambda *_: None)
        monkeypatch.setattr("zhima.cli.memory.limit_memory_growth", lambda: None)

    def keep_app(self, app, *_, **__):
        self.app = app

    def run(self, block):
        """Run a block of shell commands, and return what they print."""
        self.capsys.readouterr()
        if script := re.fullmatch(r"python - <<'EOF'\n(.*)EOF\n", block, re.S):
            exec(script[1], {})
        else:
            for line in block.replace("\\\n", " ").splitlines():
                if not line.startswith(INSTALLING):
                    self.run_line(line)
        return "".join(self.capsys.readouterr())

    def run_line(self, line):
        line = re.sub(r"--steps \d+", "--steps 2", re.sub(r"--max-error \S+", "--max-error 1", line))
        match shlex.split(line):
            case ["mkdir", folder]:
                Path(folder).mkdir()
            case ["cd", folder]:
                self.monkeypatch.chdir(folder)
            case ["cp", pattern, folder]:
                for path in ROOT.glob(pattern):
                    shutil.copy(path, folder)
            case ["curl", "-fLO", url]:  # the demo's tickets stand in for Banking77
                name = url.rpartition("/")[2]
                rows = pd.read_csv(
                    tiny.DEMO / {"train.csv": "tickets.csv", "test.csv": "tickets_test.csv"}[name]
                )
                if name == "test.csv":  # as there, some test rows are training rows too
                    rows = pd.concat([rows, pd.read_csv(tiny.DEMO / "tickets.csv")])
                rows.rename(columns={"label": "category"}).to_csv(name, index=False)
            case ["curl", address, "-d", body]:
                with TestClient(self.app) as client:
                    print(client.post(address.removeprefix("localhost:8000"), content=body).text)
            case ["zhima", command, *arguments]:
                extra = {"label": ["--no-browser"], "serve": ["--port=0"]}.get(command, [])
                with pytest.raises(SystemExit) as end:
                    main([command, *arguments, *extra])
                assert end.value.code == 0, self.capsys.readouterr().err
            case _:
                pytest.fail(f"This test cannot run: {line}")


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs_and_prints_what_it_shows(page, bert, tmp_path, capsys, monkeypatch):
    stand_in = views.View(model=str(bert))
    monkeypatch.setitem(views._DEFAULTS, "texts", {language: [stand_in] for language in views.TEMPLATES})
    monkeypatch.setattr(views, "MINILM", stand_in)
    monkeypatch.setattr(views, "GRANITE", stand_in)
    monkeypatch.setattr("zhima.workflows.pretrain.advice.Advice.epochs", lambda *_: 1)
    (tmp_path / "clone").mkdir()
    monkeypatch.chdir(tmp_path / "clone")
    terminal, printed, stale = Terminal(capsys, monkeypatch), "", []
    for language, block in blocks(page):
        if language == "bash":
            printed = terminal.run(block)
        elif language == "python":
            exec(block, {})
        elif lines := unmatched(block, printed):
            stale.append((lines, printed))
    assert stale == []
    if page in INBOX_TUTORIALS:
        (filled,) = set(re.findall(r"\w+_filled\.csv", (ROOT / page).read_text(encoding="utf-8")))
        picked, filled = pd.read_excel("next.xlsx", engine="openpyxl"), pd.read_csv(filled)
        assert list(picked) == list(filled) and len(picked) == len(filled)


def test_a_change_of_wording_is_caught_and_a_change_of_number_is_not():
    documented = 'accuracy 91.67% (95% interval ...)\n{"label": null, "score": 0.396...}'
    assert unmatched(documented, 'accuracy 5.0% (95% interval 1% to 9%)\n{"label": "a", "score": 0.51}') == []
    assert len(unmatched(documented, 'correct 5.0% (95% interval 1% to 9%)\n{"label": "a", "p": 0.51}')) == 2


@pytest.mark.parametrize(
    "page", [INBOX_TUTORIALS[0], pytest.param(INBOX_TUTORIALS[1], marks=pytest.mark.slow)]
)
def test_the_tutorials_model_keeps_its_limit_on_errors(page, run, monkeypatch):
    """With real models. In English the first default model wins, so the others are left out."""
    if page == INBOX_TUTORIALS[0]:
        monkeypatch.setitem(views._DEFAULTS["texts"], "en", [views.MINILM])
    shutil.copytree(tiny.DEMO, ".", ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    lines = [shlex.split(block)[1:] for _, block in blocks(page) if block.startswith("zhima ")]
    train, evaluate = (line for line in lines if line[0] in ("train", "evaluate"))
    run(*train)
    scored = json.loads(run(*evaluate, "--json"))
    assert scored["answered"] > 0.5
    assert scored["error"] <= float(evaluate[evaluate.index("--max-error") + 1])


@pytest.mark.parametrize("language", ["", "_zh"], ids=["en", "zh"])
def test_the_demo_files_agree(language):
    names = f"tickets{language}", f"inbox{language}", f"inbox{language}_filled", f"tickets{language}_test"
    tickets, inbox, filled, test = (pd.read_csv(tiny.DEMO / f"{name}.csv").to_numpy() for name in names)
    assert list(inbox[:, 0]) == list(tickets[:, 0])
    assert all(list(tickets[row - 2]) == [text, label] for text, label, row, *_ in filled)
    assert set(test[:, 1]) == set(tickets[:, 1]) and not set(test[:, 0]) & set(tickets[:, 0])


def test_the_chinese_test_rows_are_many_and_new():
    known, test = (pd.read_csv(tiny.DEMO / f"tickets_zh{part}.csv")["文本"] for part in ("", "_test"))
    pairs = (SequenceMatcher(None, a, b) for a in test for b in known if len({*a} & {*b}) > 3)
    assert len(test) >= 120 and max(pair.ratio() for pair in pairs) < 0.6
