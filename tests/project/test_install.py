"""Installing from a wheel and from a git URL, each into a fresh environment."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest
import tiny
from servers import serving

import zhima

ROOT = Path(__file__).parents[2]


def environment(folder):
    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")

    def run(program, *arguments):
        return subprocess.check_output([scripts / program, *arguments], cwd=folder, text=True)

    return scripts, run


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(tmp_path, source):
    _, run = environment(tmp_path)
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
        (target,) = tmp_path.glob("*.whl")
    run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", target)
    assert "accuracy" in run("python", "-m", "zhima.demo")
    assert '"label": "shipping"' in run(
        "zhima", "predict", "runs/demo", "--text", "my parcel has not arrived"
    )


@pytest.mark.slow
def test_an_export_serves_from_an_install_with_no_torch(tmp_path, bert):
    model = zhima.train(tiny.rows(), tmp_path / "model", model=bert)
    zhima.export(tmp_path / "model", tmp_path / "export")
    scripts, run = environment(tmp_path)
    run("pip", "install", "--quiet", "--no-compile", "-r", ROOT / "requirements-serve.txt")
    run("pip", "install", "--quiet", "--no-deps", ROOT)
    assert "torch" not in run("pip", "list")
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows(seed=1))
    assert "accuracy" in run("zhima", "evaluate", "export", "rows.jsonl")
    with serving(tmp_path / "export", python=scripts / "python") as (client, _):
        (found,) = client.post("/predict", json={"inputs": ["herd"]}).json()["predictions"]
    assert found["scores"] == pytest.approx(model.predict("herd")[0].scores, abs=1e-5)
    for command in (["predict", "model", "--text=a"], ["train", "rows.jsonl", "--out=more"]):
        refused = subprocess.run(
            [scripts / "zhima", *command], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert refused.returncode == 2 and "pip install" in refused.stderr
