"""Whole jobs on the page of `zhima label`, against the real command and a small model."""

import json
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
from browsing import DESKTOP, HOSTILE, PHONE, card
from playwright.sync_api import expect
from servers import labelling

from zhima.pages.page import labelling_page, make_page

FAULTS = (Path(__file__).parent / "faults.js").read_text(encoding="utf-8")
MANY = ["2fa", "top 10", *(f"topic {i}" for i in range(148))]
ENTITIES = [f"👨‍👩‍👧 𠮷 {i} 张三在北京 met Ada Lovelace" for i in range(12)]
expect.set_options(timeout=30_000)  # some waits are for the model to open


@pytest.fixture(scope="module")
def servers(bert, tmp_path_factory):
    """One for each job, started when first asked for. Tests share them, so each takes the next text."""
    rows = tiny.rows(160)
    pairs = [{"text": f"{HOSTILE} {i}", "text_pair": f"the pair {i}"} for i in range(8)]
    jobs = {
        "fresh": ([{"text": row["text"]} for row in rows[:40]], []),
        "classify": (rows[:120] + [{"text": row["text"]} for row in rows[120:]], []),
        "multilabel": (pairs, ["--task=multilabel", "--labels=many.txt"]),
        "tag": ([{"text": text} for text in ENTITIES], ["--task=tag", "--labels=kinds.txt"]),
    }
    with ExitStack() as stack:

        def start(name):
            if name not in started:
                folder, (made, flags) = tmp_path_factory.mktemp(name), jobs[name]
                (folder / "texts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in made))
                (folder / "many.txt").write_text("\n".join(MANY))
                (folder / "kinds.txt").write_text("person\nplace")
                line = ["texts.jsonl", "--out=out/labels.jsonl", "--model", bert, "--threads=1", *flags]
                client, address, process = stack.enter_context(labelling(*line, cwd=folder))
                out = folder / "out" / "labels.jsonl"
                started[name] = SimpleNamespace(client=client, address=address, process=process, out=out)
            return started[name]

        started = {}
        yield start


@pytest.fixture
def open_page(browser):
    """Each page fails its test on an error, a dialog, or a request to anywhere but its own server."""
    faults = []
    with ExitStack() as stack:

        def open_page(server, viewport=DESKTOP, **how):
            context = browser.context.browser.new_context(viewport=viewport, **{"locale": "en-GB"} | how)
            stack.callback(context.close)
            tab, own = context.new_page(), (server.address.partition("?")[0], "data:")
            tab.on("pageerror", lambda x: faults.append(x.stack))
            tab.on("dialog", lambda x: (faults.append("a dialog"), x.dismiss()))
            tab.on("request", lambda x: x.url.startswith(own) or faults.append(x.url))
            tab.goto(server.address)
            return ready(tab)

        yield open_page
    assert not faults


def ready(tab):
    tab.wait_for_function("() => document.querySelector('.card')?.ariaBusy === 'false'")
    return tab


def press(tab, *keys):
    """Begin to answer at a moment when the card is ready, so that late guesses cannot hold the keys again."""
    tab.wait_for_function("""() => {
        const card = document.querySelector(".card");
        return card?.ariaBusy === "false" && card.dispatchEvent(new Event("input"));
    }""")
    for key in keys:
        tab.keyboard.press(key)


def shown(tab):
    return tab.locator(".shown").first.inner_text()


def options(tab):
    return tab.locator(".label-name").all_inner_texts()


def lines(server):
    return [json.loads(line) for line in server.out.read_text(encoding="utf-8").splitlines()]


@contextmanager
def saving(tab):
    with tab.expect_response("**/api/answer") as reply:
        yield
    assert reply.value.ok
    ready(tab)


def answer(tab, *keys):
    with saving(tab):
        press(tab, *keys)


def with_guesses(tab):
    expect(tab.locator(".score").first).to_be_visible()
    return ready(tab)


def click(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def test_only_the_labelling_page_may_connect():
    assert "img-src data:; connect-src 'self'\">" in labelling_page("texts")
    assert "connect-src" not in make_page("preview", {"title": "texts"}).html


def test_groups_are_named_merged_and_skipped(servers, open_page):
    server = servers("fresh")
    tab = open_page(server)
    assert tab.locator(".shown").text_content()  # a text to label, before there are groups
    expect(tab.get_by_label("Name of group 1", exact=True)).to_be_visible()
    press(tab, "Tab", *"one", "Enter", *"ONE", "Enter")
    expect(tab.locator(".group .status").nth(1)).to_contain_text("merged")
    assert {(x["label"], x["group_name"]) for x in lines(server)} == {(None, "one")}
    tab.get_by_label("Name of group 2", exact=True).fill("two")
    click(tab, "Start labelling")
    assert sorted(options(with_guesses(tab))) == ["one", "two"]
    expect(card(tab, "Progress")).to_contain_text("0 of 40 labelled")


def test_an_input_method_keeps_its_keys(servers, open_page):
    server = servers("fresh")
    tab = open_page(server, locale="zh-CN")
    assert tab.locator("html").get_attribute("lang") == "zh-Hans"
    tab.get_by_role("button", name="标注", exact=True).click()
    text, devtools = shown(tab), tab.context.new_cdp_session(tab)

    def key(name, code):
        devtools.send(
            "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": name, "windowsVirtualKeyCode": code}
        )

    devtools.send("Input.imeSetComposition", {"text": "tui", "selectionStart": 3, "selectionEnd": 3})
    key("1", 49)
    key("Enter", 13)
    devtools.send("Input.insertText", {"text": "退款"})
    key("Enter", 229)  # as Safari sends it, after the composition has ended
    assert tab.locator(".card").get_attribute("aria-busy") == "false"
    assert options(tab) == ["新建“退款”"]
    answer(tab, "Enter")
    assert [(x["text"], x["label"]) for x in lines(server) if x["label"]] == [(text, "退款")]
    expect(card(tab, "进度")).to_contain_text("已标注 1 / 40 条")


def test_a_failure_keeps_the_text_and_the_answer(servers, open_page):
    server = servers("fresh")
    tab = open_page(server)
    click(tab, "Label")
    text, alarm, aside = shown(tab), tab.locator(".alarm").first, server.out.with_name("aside")
    server.out.rename(aside)
    server.out.mkdir()  # which not even root can write as a file
    press(tab, *"later", "Enter")
    expect(alarm).to_contain_text("The label was NOT saved. The file cannot be written.")
    server.out.rmdir()
    aside.rename(server.out)
    answer(tab, "Enter")
    assert (lines(server)[-1]["text"], lines(server)[-1]["label"]) == (text, "later")
    expect(alarm).to_be_hidden()

    text = shown(tab)
    server.process.kill()
    expect(tab.locator(".offline")).to_contain_text("The server does not answer.")
    press(tab, *"lost", "Enter")
    expect(alarm).to_contain_text("The label was NOT saved. The server does not answer.")
    assert (shown(tab), tab.get_by_role("combobox").input_value()) == (text, "lost")


def test_classifying_by_keyboard(servers, open_page):
    server = servers("classify")
    tab = with_guesses(open_page(server))
    expected = [(shown(tab), options(tab)[0])]
    with saving(tab):
        tab.keyboard.down("Enter")
        tab.keyboard.press("1")  # too soon for the next text to have been read
    tab.keyboard.down("Enter")  # still held
    tab.keyboard.up("Enter")
    digits = dict(zip(options(with_guesses(tab)), tab.locator("#options kbd").all_inner_texts(), strict=True))
    assert digits["2"] == "2"  # a label that is a digit has that key, wherever it is in the list
    expected.append((shown(tab), "zebra"))
    answer(tab, digits["zebra"])
    expected.append((shown(tab), "2nd line"))
    answer(tab, *" 2nd line", "Enter")
    assert [(x["text"], x["label"]) for x in lines(server)] == expected

    skipped = shown(tab)
    press(tab, "Shift+Enter")
    expect(card(tab, "Progress")).to_contain_text("1 skipped")
    press(tab, "Control+z")
    expect(tab.locator(".shown")).to_have_text(skipped)
    answer(tab, "Control+z")
    assert (shown(tab), len(lines(server))) == (expected[-1][0], 2)
    expect(card(tab, "Estimated accuracy")).to_contain_text("95% interval")
    expect(card(tab, "Estimated accuracy").locator("polyline")).to_be_attached()
    assert tab.evaluate(FAULTS) == []


def test_a_second_tab_cannot_overwrite_unawares(servers, open_page):
    server = servers("classify")
    tab = with_guesses(open_page(server))
    first = server.client.get("/api/next").json()
    other = tab.context.new_page()
    # The model may pick another text between one tab's request and the other's.
    tab.context.route("**/api/next", lambda route: route.fulfill(json=first), times=2)
    tab.reload()
    other.goto(server.address)
    order = options(ready(other))
    answer(tab, *"mine", "Enter")
    expect(card(other, "Labels")).to_contain_text("mine")
    assert options(other) == order
    press(other, *"theirs", "Enter")
    expect(other.locator(".alarm").first).to_contain_text("NOT saved. It was changed in another tab")
    expect(other.locator(".card")).to_contain_text("Now labelled: mine")
    answer(other, "Enter")
    assert (lines(server)[-1]["text"], lines(server)[-1]["label"]) == (first["next"]["text"], "theirs")


def test_the_list_and_the_side_panel(servers, open_page):
    server = servers("classify")
    tab = open_page(server, permissions=["clipboard-read", "clipboard-write"])
    click(tab, "Labelled")
    rows = tab.locator(".rows button")
    expect(rows).to_have_count(100)
    click(tab, "Next")
    expect(card(tab, "Labelled")).to_contain_text("101–")
    text = rows.first.locator(".row-text").inner_text()
    tab.get_by_role("searchbox").fill(text)
    expect(rows).to_have_count(1)
    rows.first.press("Enter")
    expect(tab.locator(".card")).to_be_visible()
    answer(tab, *"odd", "Enter")
    expect(rows.locator(".chip")).to_have_text("odd")

    def rename(old, new):
        tab.get_by_title(f"Rename “{old}”").press("Enter")
        tab.keyboard.insert_text(new)
        tab.keyboard.press("Enter")

    rename("odd", HOSTILE)
    expect(rows.locator(".chip")).to_have_text(HOSTILE)
    topic = next(iter(tiny.TOPICS))
    rename(HOSTILE, topic.upper())
    expect(tab.get_by_role("dialog")).to_contain_text(f"into “{topic}”?")
    assert lines(server)[-1]["label"] == HOSTILE and tab.evaluate(FAULTS) == []
    click(tab, "Merge")
    expect(rows.locator(".chip")).to_have_text(topic)
    click(tab, "Copy")
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    assert tab.evaluate("navigator.clipboard.readText()").startswith(
        "zhima train texts.jsonl out/labels.jsonl"
    )

    state = server.client.get("/api/state").json() | {"problem": "Out of memory."}
    tab.route("**/api/state", lambda route: route.fulfill(json=state))
    expect(card(tab, "Progress")).to_contain_text("Your labels are still saved. Out of memory.")


def test_multilabel_to_the_end(servers, open_page):
    server = servers("multilabel")
    tab = open_page(server, color_scheme="dark")
    assert len(options(tab)) == 150 and shown(tab).startswith(HOSTILE)
    expect(tab.locator(".pair")).to_contain_text("the pair")
    assert tab.evaluate(FAULTS) == []
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"
    press(tab)
    first = options(tab)[0]
    press(tab, "1", *"topic 147", "Enter", *"new", "Enter", *"new", "Enter")
    expect(tab.locator("#options :checked")).to_have_count(2)
    answer(tab, "Enter")
    answer(tab, "0")
    assert [x["labels"] for x in lines(server)] == [[first, "topic 147"], []]

    for _ in range(5):
        server.client.post(
            "/api/answer", json={"id": server.client.get("/api/next").json()["next"]["id"], "label": []}
        )
    tab.reload()
    press(tab, "Shift+Enter")
    expect(tab.locator(".card")).to_contain_text("Only skipped texts are left: 1.")
    press(tab, "Tab", "Enter")
    expect(tab.locator(".shown").first).to_be_visible()
    answer(tab, "0")
    expect(tab.locator(".card")).to_contain_text("Every text has a label.")


def word(tab, text):
    return tab.locator(".marking span").filter(has_text=re.compile(f"^{text}$"))


def entities(server):
    line = lines(server)[-1]
    return [(line["text"][x["start"] : x["end"]], x["label"]) for x in line["entities"]]


def test_marking_entities_by_mouse_and_keyboard(servers, open_page):
    server = servers("tag")
    tab = open_page(server)
    word(tab, "Ada").drag_to(word(tab, "Lovelace"))
    press(tab, "2")
    word(tab, "Ada").click()
    press(tab, "1")
    press(tab, *["ArrowLeft"] * 3, "Shift+ArrowLeft", "2")
    word(tab, "👨‍👩‍👧").click()
    press(tab, *"family", "Enter", "ArrowRight", "1", "ArrowLeft", "Delete")
    answer(tab, "Enter")
    marked = [("👨‍👩‍👧", "family"), ("北京", "place"), ("Ada Lovelace", "person")]
    assert entities(server) == marked
    answer(tab, "Control+z")
    assert lines(server) == []
    answer(tab, "Enter")
    assert entities(server) == marked

    expect(tab.locator(".card")).not_to_contain_text("no guess")
    guessed = ready(tab).locator("mark small").all_inner_texts()
    assert len(lines(server)) == 1
    answer(tab, "Enter")
    assert [name for _, name in entities(server)] == guessed


def test_marking_entities_by_touch(servers, open_page):
    server = servers("tag")
    tab = open_page(server, PHONE, has_touch=True, is_mobile=True, color_scheme="dark")
    press(tab)
    with saving(tab):
        tab.get_by_role("button", name="No entities").tap()
    assert entities(server) == []
    tab.get_by_role("button", name="Labelled").tap()
    tab.locator(".rows button", has_text="No entities").first.tap()
    expect(tab.locator(".card")).to_be_visible()
    word(ready(tab), "张").tap()
    word(tab, "三").tap()
    tab.get_by_role("option", name="person").tap()
    devtools = tab.context.new_cdp_session(tab)
    for kind, text in (("touchStart", "北"), ("touchMove", "京"), ("touchMove", "met"), ("touchEnd", None)):
        box = text and word(tab, text).bounding_box()
        points = [{"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}] if box else []
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(tab.locator("span.selected")).to_have_text(["北", "京", "met"])
    tab.get_by_role("option", name="person").tap()
    assert tab.evaluate(FAULTS) == []
    with saving(tab):
        tab.get_by_role("button", name="Save").tap()
    marked = [x for line in lines(server) for x in line["entities"] if x["label"] == "person"]
    assert {"张三", "北京 met"} <= {x["text"] for x in marked}
