"""`zhima compare` and `zhima.compare`."""

import json
import tomllib
from dataclasses import replace

import corpora
import numpy as np
import pytest
import tiny
from scipy import stats

import zhima
from zhima.cli import main
from zhima.storage.runs import read_record
from zhima.text.inputs import Input
from zhima.text.learned import learned_rows
from zhima.workflows.control_rate import descend
from zhima.workflows.downstream import Downstream
from zhima.workflows.tfidf import tfidf_labels

SMALL = "--steps=3", "--task-set=steps=2", "--task-set=lr=0.005", "--set=dev_tokens=64", "--batch-size=4"


@pytest.fixture
def task(tmp_path):
    return tiny.write_rows(tmp_path / "task.jsonl", tiny.rows(60))


def test_every_recipe_has_one_budget_and_its_own_control(corpus, task, tmp_path, run, capsys):
    line = "compare", corpus, "--task-data", task, *SMALL, "--seeds=2", "--recipe=gpt2", "--recipe=elmo"
    assert "none is left to score" in run(*line, "--out=a", "--task-test", task, status=2)
    test = tiny.write_rows(tmp_path / "test.jsonl", tiny.rows(60, seed=1) + tiny.rows(5))
    line = *line, "--out=a", "--task-test", test
    with pytest.raises(SystemExit):
        main([*map(str, line), "--json"])
    out, err = capsys.readouterr()
    result, said = json.loads(out), err.splitlines()
    assert result == json.loads((tmp_path / "a/compare.json").read_text())
    assert [(x["name"], x["steps"]) for x in result["results"]] == [("gpt2", 3), ("elmo", 6)]
    assert len(set(said)) == len(said) and any("Not scoring" in x for x in said)
    assert [x.split()[1] for x in said if not x.startswith("warning")] == [str(n + 1) for n in range(12)]

    elmo = result["results"][1]
    for model, scores in (("pretrained", elmo), ("control", elmo["control"])):
        found = [zhima.load(f"a/elmo/{model}-seed-{seed}").evaluate(test) for seed in range(2)]
        each = [x.accuracy for x in found]
        spread = pytest.approx(np.std(each, ddof=1))
        assert scores["accuracy"] == {"mean": np.mean(each), "sd": spread, "each": each}
    for key, rival in (("gain", elmo["control"]), ("over_tfidf", result["tfidf"])):
        assert elmo[key]["mean"] == pytest.approx(elmo["accuracy"]["mean"] - rival["accuracy"]["mean"])
    for name, words in (("gpt2", "tokenizer.json"), ("elmo", "words.json")):
        trained, control = (tmp_path / "a" / name / x for x in ("pretrained", "control"))
        same = [(trained / x).read_bytes() == (control / x).read_bytes() for x in ("config.json", words)]
        assert all(same) and corpora.record(control)["steps"] == 0

    def made():
        return {x: x.stat().st_mtime_ns for x in tmp_path.glob("a/*/*/model.safetensors")}

    before = made()
    run(*line, status=2)
    table = run(*line, "--resume")
    assert "±" in table and "TF-IDF" in table and made() == before
    run(*line, "--resume", "--overwrite", "--steps=2")
    assert all((x == before[path]) == ("control" in path.parent.name) for path, x in made().items())


def test_configs_share_a_budget(corpus, task, tmp_path, run):
    for rate in (15, 40):
        (tmp_path / f"r{rate}.toml").write_text(f'recipe = "bert"\nsteps = {rate}\nmasker.rate = 0.{rate}\n')
    line = "compare", corpus, "--task-data", task, "--config=r15.toml", "--config=r40.toml", "--seeds=1"
    assert "different budgets" in run(*line, "--out=b", status=2)
    run(*line, *SMALL, "--out=b")
    stored = tomllib.loads((tmp_path / "b/r40/pretrained.run/run.toml").read_text())
    assert (stored["steps"], stored["masker"]["rate"]) == (3, 0.4)


@pytest.mark.parametrize("fault", ["terms = 'absent.txt'", "dev = 'absent.txt'", "masker.rate = 2"])
def test_a_later_configs_fault_is_found_before_the_first_run(corpus, task, tmp_path, run, fault):
    for name, line in (("good", ""), ("bad", fault)):
        (tmp_path / f"{name}.toml").write_text(f"recipe = 'ernie'\n{line}")
    run(
        "compare",
        corpus,
        "--task-data",
        task,
        "--config=good.toml",
        "--config=bad.toml",
        "--out=out",
        status=2,
    )
    assert not (tmp_path / "out").exists()


def test_a_newer_comparison_is_left_alone(corpus, task, tmp_path, run):
    (tmp_path / "compare.json").write_text('{"format_version": 99}')
    line = "compare", corpus, "--task-data", task, "--recipe=gpt", "--out=.", "--resume"
    assert "Upgrade zhima" in run(*line, status=2)


def test_python_takes_a_custom_recipe_and_scores_rows_that_no_run_saw(corpus, tmp_path):
    own = replace(zhima.recipes.RECIPES["bert"], name="mine", masker=zhima.recipes.RECIPES["spanbert"].masker)
    settings = {key: x for key, x in corpora.small("bert", steps=2).items() if key != "recipe"}
    rows, records = [{"body": x["text"], "kind": x["label"]} for x in tiny.rows(60)], []
    settings |= {"task_data": rows, "seeds": 1, "task_settings": {"steps": 1, "label_column": "kind"}}
    result = zhima.compare(corpus, tmp_path, recipes=[own], callback=records.append, **settings)
    assert result == json.loads((tmp_path / "compare.json").read_text())
    stored = tomllib.loads((tmp_path / "mine/pretrained.run/run.toml").read_text())
    assert stored["masker"]["kind"] == type(own.masker).__name__
    runs = [f"mine/{x}" for x in ("pretrained", "pretrained-seed-0", "control", "control-seed-0")]
    trials = [name for name in dict.fromkeys(x["run"] for x in records) if "control-rates" in name]
    assert list(dict.fromkeys(x["run"] for x in records)) == [*runs[:3], *trials, runs[3]]

    (row,) = result["results"]
    used = tomllib.loads((tmp_path / "mine/control-seed-0.run/run.toml").read_text())["lr"]
    errors = {x["lr"]: x["brier"] for x in row["control_rates"]}
    assert len(errors) == len(trials) >= 3
    assert used == row["control_lr"] and errors[used] == min(errors.values())
    task = Downstream(rows, None, {"label_column": "kind"})
    inner = task.for_validation()
    assert {*inner.inputs, *(x for x, _ in inner.learned)} == {x for x, _ in task.learned}
    assert not {*inner.inputs} & {*task.inputs, *(x for x, _ in inner.learned)}

    scored, model = Downstream(rows, None, {"label_column": "kind"}).inputs, tmp_path / runs[1]
    learned = read_record(model, json.loads((model / "zhima.json").read_text())["run"]).learned
    assert result["scored_rows"] == len(scored) == 12 and len(learned) and not learned_rows(scored, learned)
    with pytest.raises(zhima.ZhimaError, match="its folder"):
        zhima.compare(corpus, tmp_path / "b", recipes=replace(own, name="../up"), **settings)


@pytest.mark.parametrize(("best", "tried"), [(9, [9, 27, 3]), (27, [9, 27, 81]), (0.1, [9, 27, 3, 1])])
def test_the_search_for_a_rate_follows_the_error_down(best, tried):
    def error_at(lr):
        return abs(np.log(lr / best))

    assert list(descend(9, error_at(9), error_at)) == tried


def test_the_interval_of_a_gain_is_paired():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 12)) for _ in range(810)]
    rows = [{"text": word, "label": "xy"[i % 2]} for i, word in enumerate(words)]
    task = Downstream(rows[:10], rows[10:], {})
    worse = rng.random(800) < 0.5
    better = worse | (rng.random(800) < 0.1)
    gain = task.gain(*([np.where(right, task.labels, "z")] for right in (better, worse)))
    paired = stats.ttest_rel(better * 1.0, worse * 1.0).confidence_interval()
    assert gain["mean"] == pytest.approx(better.mean() - worse.mean())
    assert gain["interval"] == pytest.approx(list(paired), abs=0.003)  # unpaired, it is ±0.05


@pytest.mark.parametrize(
    ("texts", "asked"),
    [
        (["my card is lost", "a refund please"], ["cards", "refunded"]),
        (["房间很干净", "服务太差了"], ["干净", "差"]),
        (["👍", "👎"], ["👍 👍", "👎"]),
    ],
)
def test_tfidf_reads_parts_of_words_and_chinese(texts, asked):
    assert tfidf_labels(list(map(Input, texts)), ["a", "b"], list(map(Input, asked))) == ["a", "b"]
