"""Hub names, against a stand-in hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import zhima


@pytest.fixture
def hub(bert):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            known, file = self.path.startswith("/acme/tiny/"), bert / self.path.rpartition("/")[2]
            body = file.read_bytes() if known and file.is_file() else b""
            self.send_response(200 if body else 404)
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def embed(name, endpoint, home, **more):
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(home), "NO_PROXY": "127.0.0.1", **more}
    command = [sys.executable, "-m", "zhima", "embed", name, "--text", "good"]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_a_model_comes_from_the_endpoint_and_then_works_offline(hub, bert, tmp_path):
    endpoint, asked = hub
    online = embed("acme/tiny", endpoint, tmp_path)
    np.testing.assert_allclose(
        json.loads(online.stdout)["embedding"], zhima.load(bert).embed("good")[0], atol=1e-6
    )
    asked.clear()
    offline = embed("acme/tiny", endpoint, tmp_path, HF_HUB_OFFLINE="1")
    assert (offline.stdout, offline.stderr, asked) == (online.stdout, "", [])


@pytest.mark.parametrize(("offline", "words"), [("0", "no such model on the hub"), ("1", "HF_HUB_OFFLINE")])
def test_an_unknown_model_gets_one_line(hub, tmp_path, offline, words):
    result = embed("acme/other", hub[0], tmp_path, HF_HUB_OFFLINE=offline)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert words in result.stderr
