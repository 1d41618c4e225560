"""`zhima label` through its routes. The page itself is tested in tests/pages."""

import json
import random
import resource
import socket
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import httpx
import pytest
import tiny
from fastapi.testclient import TestClient
from servers import labelling

import zhima
from zhima.readers.reading import Reading
from zhima.serve.labelling import Credentials, make_labelling_app
from zhima.workflows.label.opening import open_desk

ANIMALS, FRUITS = (tiny.TOPICS[name].split() for name in ("zebra", "apple"))


def texts(count=80):
    rng, found = random.Random(0), {}
    while len(found) < count:
        label, words = rng.choice([("animal", ANIMALS), ("fruit", FRUITS)])
        found[" ".join([rng.choice(tiny.FILLER), *rng.choices(words, k=3)])] = label
    return found


TRUTH = texts()


@pytest.fixture
def inbox(tmp_path):
    (path := tmp_path / "inbox.csv").write_text("\n".join(["text", *TRUTH]) + "\n")
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.jsonl"


@contextmanager
def opened(files, out, model=None, labels=None, **reading):
    """The routes without a process. Only with a `model` does the learner run."""
    with open_desk([str(x) for x in files], out, Reading(**reading), labels, model and str(model)) as desk:
        keys = Credentials()
        headers = {"Authorization": f"Bearer {keys.token}"}
        client = TestClient(make_labelling_app(desk, keys), "http://127.0.0.1:8000", headers=headers)
        client.keys = keys
        with desk.learning(str(model), "cpu", None, 0) if model else nullcontext(), client:
            yield client


def answer(client, shown, label, was=None):
    return client.post("/api/answer", json={"id": shown["id"], "label": label, "was": was})


def upcoming(client):
    return client.get("/api/next").json()["next"]


def label_some(client, count, truth=TRUTH.get):
    shown, given = upcoming(client), {}
    for _ in range(count):
        given[shown["text"]] = truth(shown["text"])
        shown = answer(client, shown, given[shown["text"]]).raise_for_status().json()["next"]
    return given


def settled(client):
    for _ in range(1200):
        state = client.get("/api/state").json()
        assert not state["problem"]
        if state["learned"] == state["version"] and state["read"] == state["to_read"]:
            return state
        time.sleep(0.05)
    pytest.fail("the learner did not catch up")


def saved(out, key="label"):
    return {row["text"]: row[key] for row in map(json.loads, out.read_bytes().splitlines())}


def test_the_head_learns_and_train_reads_the_labels(inbox, out, bert, run):
    before = inbox.read_bytes()
    with opened([inbox], out, bert) as client:
        given = label_some(client, 40)
        state, shown = settled(client), upcoming(client)
        unlabelled = [x for i in range(80) if (x := client.get(f"/api/texts/{i}").json())["label"] is None]
    assert saved(out) == given and inbox.read_bytes() == before
    assert len(unlabelled) == 40 and sum(x["guess"] == TRUTH[x["text"]] for x in unlabelled) >= 34
    assert shown["scores"][0]["label"] == shown["guess"] and shown["text"] not in given
    assert {x["name"]: x["count"] for x in state["labels"]} == {
        name: list(given.values()).count(name) for name in ("animal", "fruit")
    }
    point = state["curve"][-1]
    assert point["labels"] == 40 and point["low"] <= point["value"] <= point["high"]

    run(*state["command"].split()[1:], "--model", bert, "--epochs", 0)
    record = json.loads(Path("runs/model/zhima.json").read_bytes())
    assert record["training"]["rows"] == 40 and sorted(record["labels"]) == ["animal", "fruit"]


def test_a_wrong_label_is_listed_first_and_can_be_corrected(inbox, out, bert):
    with opened([inbox], out, bert) as client:
        wrong = upcoming(client)
        right = TRUTH[wrong["text"]]
        answer(client, wrong, other := {"animal": "fruit", "fruit": "animal"}[right])
        label_some(client, 70)
        settled(client)
        first = client.get("/api/labelled").json()["rows"][0]
        assert (first["text"], first["doubtful"], first["guess"]) == (wrong["text"], True, right)
        answer(client, wrong, right, was=other).raise_for_status()
        found = client.get("/api/labelled", params={"search": wrong["text"].upper()}).json()
    assert found["rows"][0]["label"] == saved(out)[wrong["text"]] == right


def test_named_groups_give_guesses_but_no_labels(inbox, out, bert):
    with opened([inbox], out, bert) as client:
        while (groups := client.get("/api/groups").json()["groups"]) is None:
            settled(client)
        for group in groups:
            client.post("/api/groups", json={"group": group["group"], "name": TRUTH[group["typical"][0]]})
        assert settled(client)["labelled"] == 0 and upcoming(client)["guess"] in ("animal", "fruit")
    assert set(saved(out).values()) == {None}


def entities(text):
    start = text.index("herd") if "herd" in text else None
    return [] if start is None else [{"start": start, "end": start + 4, "label": "ZOO"}]


@pytest.mark.parametrize("task", ["multilabel", "tag"])
def test_the_other_tasks_and_their_empty_answers(out, bert, task):
    (inbox := out.with_name("emoji.csv")).write_text(
        "text" + "".join(f"\n😀 芝麻 {x}" for x in TRUTH), "utf-8"
    )
    truth = entities if task == "tag" else lambda text: [x for x in ("herd", "tree") if x in text]
    with opened([inbox], out, bert, task=task) as client:
        given = label_some(client, 60, truth)
        settled(client)
        assert upcoming(client)["guess"] is not None
    assert [] in given.values()
    model = zhima.train([inbox, out], out.with_name("model"), model=bert, epochs=0)
    assert model.task == task and model._manifest.training["rows"] == 60
    (result,) = model.predict(["😀 芝麻 my grass herd gallop"])
    assert [x.text for x in result.entities] == ["herd"] if task == "tag" else result.labels == ["herd"]


@pytest.mark.parametrize("spans", [[(0, 99)], [(3, 3)], [(0, 4), (2, 6)], [(-1, 2)]])
def test_an_entity_must_fit_its_text(inbox, out, spans):
    with opened([inbox], out, task="tag") as client:
        refused = answer(client, upcoming(client), [{"start": a, "end": b, "label": "X"} for a, b in spans])
    assert refused.status_code == 422 and not saved(out)


def test_undo_skip_rename_and_merge(inbox, out):
    with opened([inbox], out) as client:
        first = upcoming(client)
        second = client.post("/api/skip", json={"id": first["id"]}).json()["next"]
        third = answer(client, second, "Cats").json()["next"]
        assert len({first["id"], second["id"], third["id"]}) == 3
        answer(client, third, " cats ")
        answer(client, first, "dogs")
        assert saved(out) == {second["text"]: "Cats", third["text"]: "Cats", first["text"]: "dogs"}
        answer(client, third, None, was="Cats")
        client.post("/api/rename", json={"old": "Cats", "new": "DOGS"})
        assert saved(out) == {second["text"]: "dogs", first["text"]: "dogs"}


def test_it_starts_from_names_and_a_files_own_labels(tmp_path, out):
    (sheet := tmp_path / "sheet.csv").write_text("text,label\nthe herd,animal\nmy tree,fruit\ngood cider,\n")
    (names := tmp_path / "names.txt").write_text("animal: a beast\nfruit\nnumber\n")
    with opened([sheet], out, labels=str(names)) as client:
        onward = client.get("/api/next").json()
    assert onward["next"]["text"] == "good cider"
    assert [(x["name"], x["count"]) for x in onward["state"]["labels"]] == [
        ("animal", 1),
        ("fruit", 1),
        ("number", 0),
    ]


def test_labels_stay_with_their_texts_when_the_source_changes(inbox, out):
    with opened([inbox], out) as client:
        given = label_some(client, 10)
    gone = next(iter(given))
    inbox.write_text("\n".join(["text", "a new one", *(x for x in reversed(TRUTH) if x != gone)]))
    with opened([inbox], out) as client:
        assert {x["text"]: x["label"] for x in client.get("/api/labelled").json()["rows"]} == given
        given |= label_some(client, 71, lambda text: "rest")
        assert upcoming(client) is None
    assert saved(out) == given and len(given) == 81


def test_a_second_tab_cannot_undo_the_first_unawares(inbox, out):
    with opened([inbox], out) as client:
        shown = upcoming(client)
        assert [answer(client, shown, x).status_code for x in ("one", "one", "other")] == [200, 200, 409]
    assert saved(out) == {shown["text"]: "one"}


def test_an_edit_or_a_deletion_of_the_file_loses_nothing(inbox, out):
    with opened([inbox], out) as client:
        given = label_some(client, 3)
        with out.open("a") as file:
            file.write('{"zhima_labels": 1, "text": "typed in", "label": "fruit", "by": "me"}')
        given |= {"typed in": "fruit"} | label_some(client, 1)
        assert saved(out) == given
        out.unlink()
        given |= label_some(client, 1)
    assert saved(out) == given and b'"by": "me"' in out.read_bytes()


def test_every_cut_of_the_file_keeps_the_whole_lines(inbox, out):
    with opened([inbox], out) as client:
        given = label_some(client, 3, lambda text: "水果")
    whole = out.read_bytes()
    for length in range(whole.index(b"\n") + 1, len(whole), 7):
        out.write_bytes(whole[:length])
        with opened([inbox], out) as client:
            added = label_some(client, 1)
        assert saved(out) == dict(list(given.items())[: whole[: length + 1].count(b"\n")]) | added


def test_what_is_refused_at_the_start(inbox, out, run):
    out.write_text('{"text": "mine", "label": "x"}\n')
    assert "is not a file of `zhima label`" in run("label", inbox, "--out", out, status=2)
    assert ".jsonl" in run("label", inbox, "--out", inbox, status=2)
    line = '{"zhima_labels": %d, "text": "a", "label": "x"}\n'
    out.write_text(line % 1)
    assert "has labels for classify" in run("label", inbox, "--out", out, "--task", "tag", status=2)
    out.write_text(line % 1 + "{damaged\n" + line % 1)
    assert "line 2" in run("label", inbox, "--out", out, status=2)
    out.write_text(line % 99)
    assert "Upgrade zhima" in run("label", inbox, "--out", out, status=2)
    assert out.read_text() == line % 99


def test_a_private_inbox_gives_private_labels(inbox, out):
    inbox.chmod(0o600)
    with opened([inbox], out) as client:
        label_some(client, 2)
    assert out.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://127.0.0.1:8001"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_no_one_else_reads_or_writes(inbox, out, headers, status):
    with opened([inbox], out) as client:
        replies = [client.get(path, headers=headers) for path in ("/", "/api/next", "/api/labelled")]
        replies.append(client.post("/api/answer", json={"id": 0, "label": "x"}, headers=headers))
    assert {x.status_code for x in replies} == {status} and not saved(out)
    assert not any("access-control-allow-origin" in x.headers for x in replies)


def test_the_browsers_ticket_works_once(inbox, out):
    with opened([inbox], out) as client:
        address, bare = f"/?ticket={client.keys.ticket}", {"Authorization": ""}
        assert [client.get(address, headers=bare).status_code for _ in range(2)] == [200, 401]


def test_a_second_process_a_full_disk_and_a_kill(inbox, out, bert, run):
    with labelling(inbox, "--out", out, "--model", bert) as (client, address, process):
        assert address.startswith("http://127.0.0.1:")
        with socket.socket() as other:  # the port is free on any other address, so it listens on this alone
            other.bind(("127.0.0.2", httpx.URL(address).port))
        given = label_some(client, 5)
        assert "Another `zhima label`" in run("label", inbox, "--out", out, status=2)

        room = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (out.stat().st_size + 20, room[1]))
        shown = upcoming(client)
        for _ in range(2):  # by appending, and then by replacing
            refused = answer(client, shown, "fruit")
            assert (refused.status_code, refused.json()["kind"]) == (507, "disk") and saved(out) == given
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, room)

        given |= label_some(client, 1)
        threading.Timer(0.05, process.kill).start()
        with suppress(httpx.TransportError):
            while len(given) < len(TRUTH):
                given |= label_some(client, 1)
        process.wait()
    with opened([inbox], out) as client:
        listed = {x["text"]: x["label"] for x in client.get("/api/labelled").json()["rows"]}
    assert given.items() <= listed.items() and len(listed) - len(given) <= 1
