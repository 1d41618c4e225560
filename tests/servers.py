"""`zhima serve` in a process of its own, on a free port of loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager

import httpx


@contextmanager
def serving(model, *flags, python=sys.executable):
    line = [python, "-m", "zhima", "serve", model, "--port=0", "--threads=1", *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:\d+", said)
            assert found, said + process.stderr.read()
            with httpx.Client(base_url=found[0], timeout=60, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


@contextmanager
def labelling(*arguments, **how):
    """`zhima label`. Yields a client that has the token, the printed address, and the process."""
    line = [sys.executable, "-m", "zhima", "label", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **how) as process:
        try:
            address = process.stdout.readline().strip()
            base, _, token = address.partition("?token=")
            assert token, "the command printed no address"
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=base, headers=headers, timeout=60, trust_env=False) as client:
                yield client, address, process
        finally:
            process.kill()
