"""`python -m zhima.demo [FOLDER]` trains, scores and uses a classifier, showing each command."""

import shlex
import sys
from pathlib import Path

from zhima.cli import main

TICKETS = (
    "I was charged twice for the March invoice",
    "My order was sent nine days ago and has not turned up",
    "Could you add a way to export my data as a spreadsheet?",
)


def run(*arguments: str) -> None:
    print(f"\n$ zhima {shlex.join(arguments)}", flush=True)
    try:
        main(list(arguments))
    except SystemExit as end:
        if end.code:
            raise


if __name__ == "__main__":
    here, out = Path(__file__).parent, sys.argv[1] if len(sys.argv) > 1 else "runs/demo"
    run("train", str(here / "tickets.csv"), "--out", out, "--overwrite")
    run("evaluate", out, str(here / "tickets_test.csv"))
    run("predict", out, "--top-k", "2", *(part for text in TICKETS for part in ("--text", text)))
