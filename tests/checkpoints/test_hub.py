"""Hub names, against a stand-in hub on loopback."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import faults
import numpy as np
import pytest
import tiny
from huggingface_hub import metadata_load

import zhima
import zhima.nn

STORED = Path(__file__).parents[1] / "stored"
FIRST, SECOND = "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def answer(self, hub):
        """A status, headers and a body."""
        api = self.path.startswith("/api/models/")
        owner, name, *rest = self.path.partition("?")[0].removeprefix("/api/models").split("/")[1:]
        revision = rest[1] if rest else "main"
        commit, file = hub.refs.get(revision, revision), "/".join(rest[2:])
        if (owner, name) != ("acme", "tiny") or self.headers["Authorization"] != hub.authorization:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if (key := (self.command, "api" if api else file)) in hub.limited and hub.limited[key]:
            return 429, hub.limited[key].pop(), b""
        if not (folder := hub.commits.get(commit)):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if api:
            files = [{"rfilename": str(x.relative_to(folder))} for x in folder.rglob("*") if x.is_file()]
            return 200, {}, json.dumps({"id": "acme/tiny", "sha": commit, "siblings": files}).encode()
        if hub.broken.get(file) == "gated":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if isinstance(hub.broken.get(file), int) or not (folder / file).is_file():
            return hub.broken.get(file, 403), {}, b""  # 403 is what some mirrors say for no such file
        body = (folder / file).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}, body

    def do_HEAD(self):
        hub = self.server.hub
        hub.asked += [self.path] if "acme" in self.path else []
        status, headers, body = self.answer(hub) if "acme" in self.path else (404, {}, b"")
        self.send_response(status)
        for header in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(*header)
        self.end_headers()
        return body[: len(body) // 2] if hub.broken.get(Path(self.path).name) == "cut" else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_CONNECT(self):
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(bert, tmp_path):
    """`broken` maps a file to a status, to "gated", or to "cut" for a download that stops half way."""
    served = shutil.copytree(bert, tmp_path / "served")
    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    (served / "modules.json").write_text(
        json.dumps([{"path": x, "type": f"sentence_transformers.models.{y}"} for x, y in modules.items()])
    )
    (served / "1_Pooling").mkdir()
    (served / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')

    def run(*arguments, harm=faults.skip_waits, **env):
        env = {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path / "home"), **env}
        return faults.child(*arguments, harm=(harm,), env=env)

    def embed(name="acme/tiny", **options):
        status, said = run(
            "embed", name, "--text=good", "--out", tmp_path / "v.npy", "--overwrite", **options
        )
        assert status == 0, said
        return np.load(tmp_path / "v.npy")

    def refusal(name="acme/tiny", **options):
        status, said = run("embed", name, "--text=good", **options)
        assert status == 2 and "Traceback" not in said, said
        return said.splitlines()[-1]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and never listens
        server.hub = hub = SimpleNamespace(run=run, embed=embed, refusal=refusal, asked=[], broken={})
        hub.commits, hub.refs, hub.authorization = {FIRST: served}, {"main": FIRST}, None
        hub.limited = {}  # by method and file, the headers of each 429 that is still to be sent
        hub.address = f"http://127.0.0.1:{server.server_port}"
        hub.nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        hub.cache = tmp_path / "home/hub/models--acme--tiny"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        server.shutdown()


@pytest.fixture(scope="module")
def wide(bert, tmp_path_factory):
    """A model and its export, large enough for the weights to be stored beside the graph."""
    config = zhima.nn.BertConfig(
        vocab_size=len(tiny.VOCABULARY), width=64, layers=1, heads=2, feed_forward=64
    )
    folder = tmp_path_factory.mktemp("wide")
    zhima.from_backbone(zhima.nn.Bert(config), bert).save(folder / "model")
    zhima.export(folder / "model", folder / "export")
    assert (folder / "export/model.onnx.data").stat().st_size
    return folder


def same(found, folder):
    return np.allclose(found, zhima.load(folder).embed("good"), atol=1e-5)


def test_a_cached_model_needs_one_request_or_none(hub, bert):
    assert same(first := hub.embed(), hub.commits[FIRST]) and not same(first, bert)
    hub.asked.clear()
    assert (hub.embed(HF_HUB_OFFLINE="1") == first).all() and not hub.asked
    assert (hub.embed() == first).all() and len(hub.asked) == 1


def test_with_no_network_nothing_waits_and_a_cached_model_opens(hub):
    down = {"harm": faults.forbid_waits, "HF_ENDPOINT": f"http://{hub.nowhere}"}
    assert "Check the name, the network" in hub.refusal(**down)
    first = hub.embed()
    assert (hub.embed(**down) == first).all()
    assert (hub.embed(HF_ENDPOINT=f"https://{hub.nowhere}", HTTPS_PROXY=hub.address) == first).all()
    shutil.rmtree(hub.cache / "zhima")  # as another program leaves the cache
    assert (hub.embed(**down) == first).all()


@pytest.mark.parametrize(
    ("name", "fault"),
    [("modules.json", 403), ("modules.json", 404), ("vocab.txt", 503), ("model.safetensors", "cut")],
)
def test_a_listed_file_that_does_not_arrive_opens_nothing(hub, name, fault):
    hub.broken[name] = fault
    assert f"Downloading {name} of acme/tiny failed" in hub.refusal()
    assert f"the cache has no {name}" in hub.refusal(HF_HUB_OFFLINE="1")
    hub.broken.clear()
    assert same(hub.embed(), hub.commits[FIRST])


def test_a_damaged_cache_says_what_to_delete(hub):
    hub.embed()
    for name in ("model.safetensors", "config.json"):
        (path,) = hub.cache.glob(f"snapshots/*/{name}")
        path.write_bytes(path.read_bytes()[:100])
        assert f"Delete {hub.cache} " in hub.refusal()
    shutil.rmtree(hub.cache)
    hub.embed()


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx.data"])
def test_a_changed_byte_is_refused_in_a_folder_and_on_the_hub(hub, wide, tmp_path, name):
    hub.commits[FIRST] = folder = tmp_path / "saved"
    shutil.copytree(wide / ("export" if "onnx" in name else "model"), folder)
    content = bytearray((folder / name).read_bytes())
    content[-5] ^= 1
    (folder / name).write_bytes(content)
    for model in (folder, "acme/tiny"):
        assert f"{name} is truncated or damaged" in hub.refusal(model)


def test_a_private_or_gated_model_asks_for_a_token(hub):
    hub.broken["config.json"] = "gated"
    assert "Accept its terms on the hub, and set HF_TOKEN" in hub.refusal()
    hub.broken, hub.authorization = {}, "Bearer made-up"
    assert "If it is private, set HF_TOKEN" in hub.refusal()
    assert same(hub.embed(HF_TOKEN="made-up"), hub.commits[FIRST])


LIMITED = [("GET", "api"), ("HEAD", "config.json"), ("GET", "model.safetensors")]


@pytest.mark.parametrize("request_", LIMITED)
def test_a_long_rate_limit_is_reported_at_once(hub, request_):
    hub.limited[request_] = [{"RateLimit": '"api";r=0;t=240'}, {"Retry-After": "300"}]
    for seconds in (300, 240):
        said = hub.refusal(harm=faults.forbid_waits)
        assert "HTTP 429" in said and f"in {seconds} s" in said and "no model" not in said


@pytest.mark.parametrize("request_", LIMITED)
def test_a_short_rate_limit_is_waited_out_aloud(hub, request_):
    hub.limited[request_] = [{"Retry-After": "3"}] + [{}] * 3
    assert "HTTP 429" in hub.refusal()
    status, said = hub.run("embed", "acme/tiny", "--text=good")
    assert status == 0 and "Trying again in 3 s" in said


def test_a_cached_model_opens_under_a_rate_limit(hub):
    first = hub.embed()
    hub.limited["GET", "api"] = [{}]
    assert (hub.embed(harm=faults.forbid_waits) == first).all()


def test_the_card_has_the_name_and_licence_of_the_base(hub, tmp_path):
    (hub.commits[FIRST] / "README.md").write_text("---\nlicense: cc-by-4.0\nbase_model: acme/older\n---\n")
    rows = tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    for model, out in (("acme/tiny@main", "first"), (tmp_path / "first", "second")):
        status, said = hub.run("train", rows, "--model", model, "--epochs=0", "--out", tmp_path / out)
        assert status == 0, said
        assert metadata_load(tmp_path / out / "README.md") == {
            "library_name": "zhima",
            "license": "cc-by-4.0",
            "base_model": "acme/tiny",
            "pipeline_tag": "text-classification",
        }


def test_a_revision_is_a_branch_a_tag_or_a_commit(hub, bert):
    hub.commits[SECOND], hub.refs = bert, {"main": SECOND, "v1": FIRST}
    for offline in "01":
        for name, commit in {"": SECOND, "@v1": FIRST, f"@{FIRST}": FIRST}.items():
            assert same(hub.embed(f"acme/tiny{name}", HF_HUB_OFFLINE=offline), hub.commits[commit])
    assert "no branch, tag or commit 'v2'" in hub.refusal("acme/tiny@v2")


def test_an_export_opens(hub, wide):
    hub.commits[FIRST] = wide / "export"
    assert same(hub.embed(), wide / "model") and same(hub.embed(HF_HUB_OFFLINE="1"), wide / "model")


@pytest.mark.parametrize(("version", "begun"), [(1, hashlib.sha256(b"acme/tiny").hexdigest()), (2, FIRST)])
def test_a_prediction_goes_on_only_with_the_commit_that_began_it(hub, tmp_path, version, begun):
    hub.commits = dict.fromkeys((FIRST, SECOND), STORED / "model-2/classify")
    job, name = shutil.copytree(STORED / f"prediction-{version}/classify", tmp_path / "job"), "acme/tiny"
    about = job / "out.jsonl.partial.json"
    about.write_text(json.dumps(json.loads(about.read_bytes()) | {"model": begun}))
    line = STORED / "inputs/classify.jsonl", "--out", job / "out.jsonl", "--resume"
    if version == 2:
        hub.refs["main"], name = SECOND, f"acme/tiny@{FIRST}"
        status, said = hub.run("predict", "acme/tiny", *line)
        assert status == 2 and "another model" in said and name in said
    status, said = hub.run("predict", name, *line)
    assert status == 0 and "Going on after row 3" in said, said
