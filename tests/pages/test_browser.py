"""Every page, in Chromium."""

import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
from browsing import DESKTOP, HOSTILE, PHONE, card, data_of, masks_of
from task_data import HEAD_TASKS, rows

import zhima
from zhima.pages.reports import report
from zhima.storage.runs import run_folder

NAME = HOSTILE.replace("/", "")  # a file's name has no slash
TEXT, LONG_WORD = f"芝麻 {HOSTILE}", "donaudampfschiff" * 5
FAULTS = Path(__file__).with_name("faults.js").read_text(encoding="utf-8")
TASKS = ["classify", *HEAD_TASKS, "translate"]
# Each page, and a text that shows it to have been drawn to its end.
PAGES = {
    **{f"{task}-run": "To repeat it" for task in TASKS},
    **{f"{task}-evaluation": "To repeat it" for task in TASKS},
    **{f"{task}-inspect": "⑦ Output" for task in TASKS},
    "compress": "The teacher has",
    "pretraining": "Terms of the training loss",
    "compare": "bert control",
    "elmo": "LSTM 2",
    "xlnet": "Query mask",
    "long": "⑦ Output",
    "preview": "guessed by rules",
    "elmo-preview": LONG_WORD,
}


def labelled(task, seed):
    """A classifier's rows have awkward labels and texts, and some of the labels are wrong."""
    if task != "classify":
        return rows(task, 40, seed)
    names = {"zebra": HOSTILE, "apple": "feature_request"}
    made = [row | {"label": names.get(row["label"], row["label"])} for row in tiny.rows(60, seed=seed)]
    awkward = [f"{x['text']} {TEXT} {LONG_WORD}" for x in tiny.rows(8, seed=seed + 10)]
    return made + [{"text": text, "label": made[i + 1]["label"]} for i, text in enumerate(awkward)]


@pytest.fixture(scope="module")
def page_of(bert, corpus, folder_of, tmp_path_factory):
    """The path of each of `PAGES`."""
    folder = tmp_path_factory.mktemp("pages")

    @cache
    def trained(task):
        how = {"size": "tiny"} if task == "translate" else {"model": bert}
        data = tiny.write_rows(folder / f"{NAME}-{task}.jsonl", labelled(task, 0))
        return zhima.train(data, folder / f"{NAME}-{task}", steps=2, dev=labelled(task, 1), **how)

    @cache
    def compared():
        small = {"steps": 2, "length": 16, "dev_tokens": 200, "task_settings": {"epochs": 0}}
        zhima.compare(corpus, folder / "compared", recipes=["bert"], task_data=tiny.rows(), seeds=2, **small)
        return folder / "compared"

    def previewed(word, **how):
        text = corpus.read_text().replace(".", f" {word}.")
        (folder / f"{NAME}.txt").write_text(text, encoding="utf-8")
        return zhima.preview_page(folder / f"{NAME}.txt", **how)

    def make(name, path):
        match name.rpartition("-")[::2]:
            case task, "run":
                trained(task)
                return run_folder(folder / f"{NAME}-{task}") / "report.html"
            case task, "evaluation":
                test = tiny.write_rows(folder / f"{NAME}.jsonl", labelled(task, 2))
                trained(task).evaluate(test, report=path, **{"beams": 1} if task == "translate" else {})
                return path
            case "classify", "inspect":
                return trained("classify").inspect(TEXT)
            case "multilabel", "inspect":  # it has several labels to choose from
                return trained("multilabel").inspect("stripe herd stripe fruit tree fruit ten decade ten")
            case task, "inspect":
                return trained(task).inspect(rows(task, 1)[0], truncate=12)
            case _, "compress":
                trained("classify")
                zhima.compress(
                    folder / f"{NAME}-classify", labelled("classify", 3), folder / "small", steps=2, copies=0
                )
                return folder / "small.run/report.html"
            case _, "pretraining":
                return compared() / "bert/pretrained.run/report.html"
            case _, "compare":
                return compared() / "report.html"
            case _, "elmo":
                return zhima.load(folder_of("elmo")).inspect(f"{TEXT} {LONG_WORD} " * 2)
            case _, "xlnet":
                return zhima.load(folder_of("xlnet")).inspect("the herd is here now", order=[2, 5, 3, 4])
            case _, "long":
                return zhima.load(bert).inspect(" ".join((tiny.WORDS * 3)[:60]))
            case "elmo", "preview":
                return previewed(LONG_WORD, recipes="elmo")
        return previewed(TEXT)

    @cache
    def page_of(name):
        made = make(name, path := folder / f"{name}.html")
        return made if isinstance(made, Path) else made.save(path) or path

    return page_of


def chosen(tab, *names):
    return [tab.get_by_label(name, exact=True).input_value() for name in names]


def resize(tab, size):
    tab.set_viewport_size(size)
    tab.evaluate("new Promise(requestAnimationFrame)")  # the page hears of it just before a frame


@pytest.mark.parametrize("name", PAGES)
def test_every_page_can_be_read_on_a_phone_and_on_a_desktop(page_of, visit, name):
    with visit(page_of(name), viewport=PHONE) as tab:
        assert tab.evaluate(FAULTS) == [] and PAGES[name] in tab.locator("main").inner_text()
        tab.locator("select, summary, th button").evaluate_all(
            """all => all.forEach(x => {
                if (!x.options) return x.click();
                x.selectedIndex = x.length - 1;
                x.dispatchEvent(new Event("change"));
            })"""
        )
        assert tab.evaluate(FAULTS) == []
        resize(tab, DESKTOP)
        assert tab.evaluate(FAULTS) == []


def test_the_search_for_faults_finds_them(page_of, visit):
    with visit(page_of("classify-run"), viewport=PHONE) as tab:
        styles = "svg { width: 50% } h1 { width: 400px } td { max-width: 40px !important }"
        tab.add_style_tag(content=styles)
        found = " ".join(tab.evaluate(FAULTS))
    assert all(x in found for x in ("scrolls sideways", "text of 6", "crushed"))


def test_a_drawing_that_cannot_fit_scrolls_and_says_so(page_of, visit):
    with visit(page_of("xlnet"), viewport={"width": 320, "height": 600}) as tab:
        assert "Scroll sideways" in card(tab, "Step by step").inner_text() and tab.evaluate(FAULTS) == []


def test_a_users_texts_stay_text(page_of, visit):
    for name in ("classify-inspect", "classify-run", "classify-evaluation"):
        with visit(page_of(name)) as tab:
            assert TEXT in tab.locator("main").inner_text() and NAME in tab.title()


@pytest.mark.parametrize(
    ("name", "key"),
    [("preview", "draw"), ("xlnet", "order"), ("multilabel-inspect", "for"), ("classify-run", "mistakes")],
)
def test_choices_outlast_back_a_reload_and_a_link(page_of, visit, name, key):
    def shown():
        fields = tab.locator("select, input").evaluate_all("all => all.map(x => x.value)")
        return fields, tab.locator("main").inner_text(), tab.locator("html").get_attribute("data-theme")

    with visit(page_of(name)) as tab:
        first, url = shown(), tab.url
        for chooser in tab.locator("select").all():
            chooser.select_option(index=chooser.locator("option").count() - 1)
        for field in tab.locator("input").all():
            field.fill("3 → 2")
        for button in tab.locator("button", has_text=re.compile("dark|Draw again|^Row$")).all():
            button.click()
        expected, link = shown(), tab.url
        assert expected[1] != first[1] and f"{key}=" in link
        tab.goto("about:blank")
        for arrive in (tab.go_back, tab.reload):
            arrive()
            assert shown() == expected
        nonsense = f"{url}#layer=0&head=x&token=-2&attention=1.5&text=&draw=NaN&order=1,1&scores-by-label=99"
        for target, then in ((nonsense, first), (link, expected)):
            with tab.expect_event("load"):  # as when a link is pasted over the open page
                tab.evaluate("url => { location = url; }", target)
            assert shown() == then


def test_the_keyboard_and_the_mouse_choose_heads_and_tokens(bert, visit):
    def click(part):  # the card's picture takes the click, and not its parts
        part.scroll_into_view_if_needed()
        part.click(force=True)

    with visit(zhima.load(bert).inspect("the herd is here")) as tab:
        tab.get_by_label("Token", exact=True).focus()
        for key in ("ArrowUp", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight"):
            tab.keyboard.press(key)
        assert chosen(tab, "Layer", "Head", "Token") == ["2", "2", "3 herd"]
        click(card(tab, "Every head").locator("image").nth(3))
        click(card(tab, "Lines between tokens").get_by_text("here", exact=True).first)
        assert chosen(tab, "Layer", "Head", "Token") == ["1", "4", "5 here"]
        tab.keyboard.press("ArrowLeft")
        assert chosen(tab, "Token") == ["4 is"]
        click(card(tab, "One head").locator("rect[fill-opacity]").first)
        assert chosen(tab, "Token") == ["1 [CLS]"]


def read_by_keys(figure, *keys):
    figure.locator(".scroll[role=group]").focus()
    for key in keys:
        figure.page.keyboard.press(key)
    return figure.locator(".readout").inner_text()


def test_the_keyboard_reads_a_chart(page_of, visit):
    step, accuracy = data_of(page_of("classify-run"))["curves"]["accuracy"][1]
    with visit(page_of("classify-run")) as tab:
        said = read_by_keys(card(tab, "Held-out scores"), "ArrowRight")
        assert said == f"Accuracy: {100 * accuracy:.4g}%. Step: {step}"


@pytest.mark.parametrize(
    ("scores", "ends"), [((0.97908, 0.97918), (95, 100)), ((0, 0), (0, 5)), ((0.5, 0.9), (50, 90))]
)
def test_scores_are_percentages_over_a_least_range(visit, scores, ends):
    with visit(report("", {}, {}, curves={"accuracy": list(enumerate(scores))})) as tab:
        ticks = card(tab, "Held-out scores").locator("text", has_text="%").all_text_contents()
    assert (ticks[0], ticks[-1]) == tuple(f"{x}%" for x in ends)


def test_a_long_text_shows_its_chosen_token_and_heaviest_key(page_of, visit):
    (maps,) = data_of(page_of("long"))["attention"]
    own = maps["worked"]["0,0"]
    odds = np.exp(own["q"] @ own["k"].T / np.sqrt(own["q"].shape[1]))
    with visit(page_of("long"), viewport=PHONE) as tab:
        for token in (0, 31, 32, 61):
            tab.get_by_label("Token", exact=True).select_option(index=token)
            weights, lines = odds[token] / odds[token].sum(), card(tab, "Lines between tokens")
            for view in (lines, card(tab, "One head")):
                assert view.locator("text.own").text_content() == maps["queries"][token]
                assert not view.locator(".cue").inner_text()
            texts = lines.locator("text").all_text_contents()
            assert {maps["keys"][weights.argmax()], f"{weights.max():.2f}"} <= set(texts)
        said = read_by_keys(card(tab, "One head"), "ArrowRight")
        assert said == f"[SEP] → {maps['keys'][1]}: {weights[1]:.2f}"


@pytest.mark.parametrize("kind", ["bert", "gpt2", "xlnet"])
def test_the_worked_output_is_what_the_model_goes_on_with(folder_of, visit, kind):
    model, mixed = zhima.load(folder_of(kind)), []
    model.backbone.blocks[1].attention.f.output.register_forward_pre_hook(lambda _, x: mixed.append(x[0]))
    model.encode("the herd is here")
    expected = mixed[0][3].view(4, -1)[2].tolist()
    with visit(model.inspect("the herd is here", layer=2, head=3)) as tab:
        tab.get_by_label("Token", exact=True).select_option(index=3)
        name, *numbers = (
            read_by_keys(card(tab, "Step by step"), *["ArrowDown"] * 13).replace("−", "-").split()
        )
    assert name == "Output:" and list(map(float, numbers)) == pytest.approx(expected, abs=1e-3)


def test_an_order_typed_on_the_page_gives_the_models_masks(folder_of, page_of, visit):
    model = zhima.load(folder_of("xlnet"))
    with visit(page_of("xlnet")) as tab:
        field = tab.get_by_label("Order", exact=True)
        for typed, problem in (
            ("4 3 5 5", "Token 5 is named twice"),
            ("2,99", "no token 99"),
            ("2 x", "no token x"),
        ):
            field.fill(typed)
            assert problem in tab.get_by_role("status").inner_text()
        for order in ([4, 3, 5, 2], [3, 2], [1, 6]):
            field.fill("→".join(map(str, order)))
            for name, seen in masks_of(model.inspect("the herd is here now", order=order)).items():
                cells = card(tab, f"{name.title()} mask").locator("rect[fill-opacity]")
                drawn = cells.evaluate_all("cells => cells.map(x => x.getAttribute('fill-opacity') > 0)")
                np.testing.assert_array_equal(drawn, seen.ravel())
        tab.get_by_text("Shuffle").click()
        assert field.input_value() in ("1 → 6", "6 → 1")


def test_xlnets_first_token_is_said_to_have_nothing_to_see(folder_of, visit):
    with visit(zhima.load(folder_of("xlnet")).inspect("the herd is", order=[3, 2, 4])) as tab:
        for attention, token, said in ((2, 2, True), (2, 1, False), (1, 2, False)):
            tab.get_by_label("Attention", exact=True).select_option(index=attention)
            tab.get_by_label("Token", exact=True).select_option(index=token)
            for title in ("Lines between tokens", "Step by step"):
                assert (
                    "“herd”, in the order. So its query has nothing to see" in card(tab, title).inner_text()
                ) == said


def test_a_saved_drawing_says_what_it_is_of(page_of, visit):
    def saved(title):
        with tab.expect_download() as download:
            card(tab, title).get_by_text("Save SVG").click()
        text = download.value.path().read_text(encoding="utf-8")
        file = ElementTree.fromstring(text)
        assert 'fill="var(' not in text and len(file[-1]) > 2
        return download.value.suggested_filename, file.find("{*}text").text

    with visit(page_of("xlnet")) as tab:
        tab.get_by_label("Attention", exact=True).select_option(index=2)
        tab.get_by_label("Head", exact=True).select_option("3")
        tab.get_by_label("Order", exact=True).fill("3 2")
        assert saved("Query mask") == ("query-mask-order-3-2.svg", "Query mask: Order 3 → 2")
        assert saved("One head") == (
            "one-head-query-stream-layer-1-head-3-order-2-5-3-4.svg",
            "One head: Query stream, layer 1, head 3, order 2 → 5 → 3 → 4",
        )
    entity = data_of(page_of("tag-inspect"))["prediction"]["claims"][0]["text"]
    with visit(page_of("tag-inspect")) as tab:
        name, title = saved("Which words drove it")
        assert entity in title and entity.split()[-1] in name


def test_an_evaluation_counts_its_mistakes_and_its_command_is_copied(page_of, visit):
    page = data_of(page_of("classify-evaluation"))
    with visit(page_of("classify-evaluation")) as tab:
        mistakes = card(tab, "Most confident mistakes")
        assert "{mistakes} mistakes in {rows} rows".format(**page["reviewed"]) in mistakes.inner_text()
        numbers = mistakes.locator("td[data-name=Row]").all_inner_texts()
        assert numbers == [str(x["row"]) for x in page["mistakes"]]
        tab.get_by_role("button", name="Copy").click()
        assert tab.evaluate("navigator.clipboard.readText()") == page["command"]


def test_both_themes(page_of, visit):
    def brightness():
        return tab.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    for scheme in ("light", "dark"):
        with visit(page_of("compare"), color_scheme=scheme) as tab:
            assert (brightness() > 128) == (scheme == "light")
            tab.get_by_text("Light / dark").click()
            assert (brightness() > 128) != (scheme == "light")


def test_a_page_works_inside_a_notebooks_cell(bert, tmp_path, visit):
    """A frame may have no width when its page starts, as in a cell that is folded."""
    cell = zhima.load(bert).inspect(TEXT)._repr_html_()
    notebook = f'<meta charset="utf-8">{cell}<div hidden>{cell}</div>'
    (tmp_path / "notebook.html").write_text(notebook, encoding="utf-8")
    with visit(tmp_path / "notebook.html") as tab:
        tab.locator("div").evaluate("x => { x.hidden = false; }")
        for frame in tab.locator("iframe").all():
            frame.scroll_into_view_if_needed()
            frame.content_frame.get_by_label("Layer", exact=True).select_option("2")
            for text in (TEXT, "layer 2, head 1", "⑦ Output"):
                frame.content_frame.get_by_text(text).first.wait_for()
        assert len(tab.frames) == 3 and "#" not in tab.url
