"""Installing from a wheel and from a git URL, each into a fresh environment."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")

    def run(program, *arguments):
        return subprocess.check_output([scripts / program, *arguments], cwd=tmp_path, text=True)

    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
        (target,) = tmp_path.glob("*.whl")
    run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", target)
    assert "accuracy" in run("python", "-m", "zhima.demo")
    assert '"label": "shipping"' in run(
        "zhima", "predict", "runs/demo", "--text", "my parcel has not arrived"
    )
