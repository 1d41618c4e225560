"""The server: its answers, its limits, and how it behaves under load."""

import asyncio
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import tiny
import torch
import uvicorn
from servers import serving
from task_data import HEAD_TASKS, numbers, rows

import zhima
from zhima.serve import listening
from zhima.serve.app import make_app
from zhima.serve.queues import BatchQueue
from zhima.serve.routes import costs, routes_of
from zhima.text.inputs import Input


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("served")
    zhima.train(tiny.rows(), out / "model", model=bert)
    zhima.export(out / "model", out / "export")
    return out / "export"


@asynccontextmanager
async def client_of(model, key=None, queue=16384, body=1 << 20):
    transport = httpx.ASGITransport(make_app(model, key, queue, body))
    async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
        yield client


def ask(model, path, body=None, key=None, limit=1 << 20, **how):
    async def once():
        async with client_of(model, key, body=limit) as client:
            return await (client.post(path, json=body, **how) if body or how else client.get(path))

    return asyncio.run(once())


class Held:
    """Records a model's batches, and holds up those with the word `hold` until it is released."""

    def __init__(self, model):
        self.batches, self.release, predict = [], threading.Event(), model.predict

        def held(inputs, **options):
            self.batches.append([item.text for item in inputs])
            if any("hold" in item.text for item in inputs):
                assert self.release.wait(30)
            if any("crash" in item.text for item in inputs):
                raise RuntimeError("a secret")
            return predict(inputs, **options)

        model.predict = held


def send(client, *inputs, **options):
    return asyncio.ensure_future(client.post("/predict", json={"inputs": inputs, **options}))


def on_each_batch(model, hook):
    norm = next(x for x in model.backbone.modules() if isinstance(x, torch.nn.LayerNorm))
    norm.register_forward_pre_hook(hook)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("task", [*HEAD_TASKS, "translate"])
def test_every_task_answers_as_in_python(bert, tmp_path, task):
    how = {"size": "tiny", "steps": 1} if task == "translate" else {"model": bert, "epochs": 0}
    model, inputs = zhima.train(rows(task, 30), tmp_path, **how), rows(task, 3)
    assert ask(model, "/predict", {"inputs": inputs}).json() == {
        "predictions": list(map(asdict, model.predict(inputs)))
    }
    example = ask(model, "/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    assert (
        ask(model, "/predict", example["content"]["application/json"]["schema"]["examples"][0]).status_code
        == 200
    )


def test_the_routes_are_those_that_the_model_has(folder_of, folder):
    bert, gpt = zhima.load(folder_of("bert")), zhima.load(folder_of("gpt2"))
    assert ask(bert, "/health").json()["routes"] == ["/embed", "/fill-mask"]
    assert ask(gpt, "/health").json()["routes"] == ["/embed", "/generate"]
    assert ask(zhima.load(folder), "/health").json()["routes"] == ["/predict", "/embed"]
    assert ask(bert, "/predict", {"inputs": ["a"]}).status_code == 404
    assert ask(bert, "/docs").status_code == 200

    def found(model, path, text, **options):
        return ask(model, path, {"inputs": [text, text], **options}).json()["predictions"]

    assert found(bert, "/embed", "good")[0] == {"embedding": bert.embed(["good"] * 2)[0].tolist()}
    assert found(bert, "/fill-mask", "[MASK]", top_k=2) == list(
        map(asdict, bert.fill_mask(["[MASK]"] * 2, top_k=2))
    )
    how = {"temperature": 1.0, "seed": 3, "max_new_tokens": 5}
    assert found(gpt, "/generate", "a", **how) == list(map(asdict, gpt.generate(["a", "a"], **how)))
    assert ask(gpt, "/generate", {"inputs": ["a"], "beams": 2, "top_k": 2}).status_code == 422
    assert ask(gpt, "/generate", {"inputs": ["a"], "beams": 17}).status_code == 422


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (b'{"inputs": []}', 200, "predictions"),
        (b'{"inputs": ["' + b"a " * 5000 + b'"]}', 413, "10,000 bytes"),
        (b'{"inputs": ' + b"[" * 16 + b"]" * 16 + b"}", 422, "nested"),
        (b"[" * 9000, 422, "nested"),
        (b"\xff{", 422, "not JSON"),
        (b'["a"]', 422, "is an object"),
        (b'{"inputs": "a"}', 422, "valid list"),
        (b'{"inputs": ["a"], "beams": 2}', 422, "no setting 'beams'"),
        (b'{"inputs": ["a"], "top_k": 0}', 422, "top_k"),
        (b'{"inputs": ["a"], "truncate": 1}', 422, "at least 3"),
        (b'{"inputs": ["\\ud800"]}', 422, "broken character"),
        (b'{"inputs": [' + b"0," * 2048 + b"0]}", 422, "at most 2048"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_limits_and_malformed_bodies(folder, content, status, said):
    answer = ask(zhima.load(folder), "/predict", limit=10_000, content=content)
    assert (answer.status_code, said in answer.text) == (status, True), answer.text


def test_a_body_of_unstated_length_is_limited_too(folder):
    async def endless():
        while True:
            yield b" " * 1000

    assert ask(zhima.load(folder), "/predict", content=endless()).status_code == 413


def test_the_key(folder):
    model, body = zhima.load(folder), {"inputs": ["a"]}
    tries = [{}, {"Authorization": "Bearer no"}, {"Authorization": "Bearer k"}, {"X-API-Key": "k"}]
    assert [ask(model, "/predict", body, "k", headers=x).status_code for x in tries] == [401, 401, 200, 200]
    assert ask(model, "/health", key="k").status_code == 200
    assert "securitySchemes" in ask(model, "/openapi.json", key="k").text


def test_requests_share_batches_and_a_bad_input_fails_alone(folder):
    model, right = zhima.load(folder), zhima.load(folder)
    held = Held(model)

    async def crowd():
        async with client_of(model) as client:
            first = send(client, "hold")
            await until(lambda: held.batches)
            pair = {"text": "a", "text_pair": "b"}
            rest = [
                send(client, "herd"),
                send(client, 7, "cider", pair),
                send(client, "crash"),
                send(client, "two", top_k=1),
            ]
            await asyncio.sleep(0.2)
            held.release.set()
            return await asyncio.gather(first, *rest)

    _, plain, mixed, crashed, limited = asyncio.run(crowd())
    assert held.batches[1] == ["herd", "cider", "a", "crash"]
    assert plain.json()["predictions"][0]["label"] == right.predict("herd")[0].label
    assert [next(iter(x)) for x in mixed.json()["predictions"]] == ["error", "label", "error"]
    assert (mixed.status_code, crashed.status_code) == (200, 500) and "secret" not in crashed.text
    assert len(limited.json()["predictions"][0]["scores"]) == 1


def test_a_huge_text_stalls_nobody_and_a_full_queue_says_when_to_return(folder):
    model = zhima.load(folder)
    held = Held(model)

    async def crowd():
        async with client_of(model, queue=100) as client:
            huge = send(client, "hold " + "good " * 20_000)
            await until(lambda: held.batches)
            statuses = [(await send(client, text)).status_code for text in ("good", "good " * 5000)]
            waiting = send(client, "hold " + "good " * 80)
            await until(lambda: len(held.batches) == 3)
            refused = await send(client, "good " * 20)
            held.release.set()
            statuses += [(await request).status_code for request in (huge, waiting)]
            return statuses, refused, (await client.get("/health")).json()

    statuses, refused, health = asyncio.run(crowd())
    assert statuses == [200, 503, 200, 200] and health["queued_tokens"] == 0
    assert refused.status_code == 503 and int(refused.headers["Retry-After"]) >= 1


def test_under_overload_each_request_gets_its_own_answer_or_503(folder):
    texts = [f"{row['text']} " * 30 for row in tiny.rows(400)]
    expected = zhima.load(folder).predict(texts)
    with serving(folder, "--queue-tokens=400") as (client, _), ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(lambda text: client.post("/predict", json={"inputs": [text] * 3}), texts))
    assert {answer.status_code for answer in answers} == {200, 503}
    for answer, right in zip(answers, expected, strict=True):
        if answer.status_code == 200:
            np.testing.assert_allclose(numbers(answer.json()), numbers([right] * 3), atol=1e-5)


def test_sigterm_drains(folder):
    body = json.dumps({"inputs": ["good herd " * 50_000]})
    with serving(folder) as (client, process), ThreadPoolExecutor() as pool:
        answer = pool.submit(client.post, "/predict", content=body)
        while not (client.get("/health").json()["queued_tokens"] or answer.done()):
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert answer.result().status_code == 200
        assert process.wait(30) == 0 and not process.stderr.read()


def test_a_port_in_use_is_one_line(folder, run):
    with serving(folder) as (client, _):
        assert "See --host and --port" in run("serve", folder, "--port", client.base_url.port, status=2)


def test_an_empty_key_is_refused(folder, run, monkeypatch):
    monkeypatch.setenv("ZHIMA_API_KEY", "")
    assert "let everyone in" in run("serve", folder, "--port=0", status=2)


def test_costs_follow_the_work(bert):
    model = zhima.load(bert)

    def cost(route, text, **options):
        return costs(model, route, routes_of(model)[route].request(inputs=[], **options), [Input(text)])[0]

    assert cost("fill-mask", "good [MASK] " * 100) == 100 * model.backbone.window
    assert cost("embed", "good " * 3000, truncate=8) == 8
    assert ask(model, "/fill-mask", {"inputs": ["[MASK] " * 101], "top_k": 1000}).status_code == 422


def test_what_is_not_a_number_fails_alone(bert):
    model = zhima.load(bert)
    model.backbone.embeddings.positions.weight.data[9] = float("nan")
    for route, key in (("/embed", "embedding"), ("/fill-mask", "masks")):
        found = ask(model, route, {"inputs": ["good [MASK]", "herd " * 9 + "[MASK]"]}).json()["predictions"]
        assert [list(x) for x in found] == [[key], ["error"]]


def test_the_inputs_of_a_client_that_has_gone_are_dropped():
    queue, release, seen = BatchQueue(10, 1000), threading.Event(), []

    def answer(inputs):
        seen.extend(inputs)
        assert release.wait(30)
        return inputs

    async def hang_up():
        asked = asyncio.ensure_future(queue.submit(0, answer, [(i, 10) for i in range(50)]))
        await until(lambda: seen)
        asked.cancel()
        await until(lambda: queue.tokens == 10)
        release.set()
        return await queue.submit(0, answer, [("next", 10)])

    assert asyncio.run(hang_up()) == ["next"] and seen == [0, "next"] and queue.tokens == 0


@pytest.mark.parametrize("kind", ["model", "export", "generate"])
def test_one_long_input_stops_when_its_client_has_gone(folder, folder_of, kind):
    model = zhima.load(folder_of("gpt2") if kind == "generate" else folder.parent / kind)
    path, body = "/predict", {"inputs": ["good " * 200_000]}
    if kind == "generate":
        path, body = "/generate", {"inputs": ["good"], "max_new_tokens": 50}
    release, batches = threading.Event(), []

    def hold(*_):
        batches.append(1)
        assert release.wait(30)

    if kind == "export":
        session = model._backend.session
        model._backend.session = SimpleNamespace(run=lambda *given: hold() or session.run(*given))
    else:
        on_each_batch(model, hold)

    async def hang_up():
        app, messages = make_app(model, None, 16384, 1 << 20), asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": json.dumps(body).encode()})
        scope = {"type": "http", "method": "POST", "path": path, "headers": [], "query_string": b""}
        asked = asyncio.ensure_future(app(scope, messages.get, asyncio.Queue().put))
        await until(lambda: batches)
        messages.put_nowait({"type": "http.disconnect"})
        await asked
        release.set()
        await until(lambda: not app.state.queued())
        stopped_after = len(batches)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            return stopped_after, (await client.post(path, json={"inputs": ["good " * 3000], "truncate": 9}))

    stopped_after, later = asyncio.run(hang_up())
    assert stopped_after <= 2 and later.status_code == 200  # an export may run a batch in two parts


def test_a_header_must_arrive_in_time_but_an_answer_need_not(folder, monkeypatch):
    monkeypatch.setattr(listening, "_SECONDS_FOR_A_HEADER", 0.5)
    model, body = zhima.load(folder), b'{"inputs": ["hold"]}'
    held, half = Held(model), b"POST /predict HTTP/1.1\r\nHost: here\r\n"
    app = make_app(model, None, 16384, 1 << 20)
    server = uvicorn.Server(uvicorn.Config(app, http=listening._Connection, lifespan="off", log_config=None))

    async def talk(listener):
        running = asyncio.ensure_future(server.serve([listener]))
        await until(lambda: server.started)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(half + b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        await until(lambda: held.batches)
        async with asyncio.timeout(30):
            for sent in (b"", half):
                other, other_writer = await asyncio.open_connection(*listener.getsockname())
                other_writer.write(sent)
                assert await other.read() == b""
                other_writer.close()
            held.release.set()
            assert (await reader.readuntil(b"}]}")).startswith(b"HTTP/1.1 200")
            writer.write(half)
            assert await reader.read() == b""
        writer.close()
        server.should_exit = True
        await running

    with listening.bind("127.0.0.1", 0) as listener:
        asyncio.run(talk(listener))


@pytest.mark.parametrize(("device", "count"), [("cpu", 3), ("mps", 1)])
def test_on_mps_all_queues_share_one_thread(folder_of, monkeypatch, device, count):
    monkeypatch.setattr("zhima.inference.memory._free_bytes", lambda _: 8 << 30)
    model, threads = zhima.load(folder_of("gpt2")), set()
    on_each_batch(model, lambda *_: threads.add(threading.get_ident()))

    async def ask_each_queue():
        monkeypatch.setattr(type(model.backbone), "device", SimpleNamespace(type=device))
        async with client_of(model) as client:
            monkeypatch.undo()
            for path, text in (("/embed", "good"), ("/embed", "good " * 3000), ("/generate", "good")):
                assert (await client.post(path, json={"inputs": [text]})).status_code == 200

    asyncio.run(ask_each_queue())
    assert len(threads) == count


def test_a_null_field_is_accepted(folder):
    model = zhima.load(folder)
    for path in ("/predict", "/embed"):
        nulls = ask(model, path, {"inputs": [{"text": None}, {"text": "good", "text_pair": None}]})
        assert nulls.json() == ask(model, path, {"inputs": ["", "good"]}).json()


def test_a_client_that_does_not_read_cannot_stop_the_end(bert):
    body = json.dumps({"inputs": ["good"] * 2048}).encode()
    request = b"POST /embed HTTP/1.1\r\nHost: here\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    with serving(bert) as (client, process), socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", client.base_url.port))
        deaf.sendall(request)
        assert deaf.recv(12) == b"HTTP/1.1 200"
        process.send_signal(signal.SIGTERM)
        assert process.wait(40) == 0
