"""What a reader does with a page: scrolling, tapping, sorting and typing."""

import pytest
import tiny
from browsing import DESKTOP, PHONE, card, data_of
from task_data import rows

import zhima
from zhima.pages.reports import report

LONG = " ".join(tiny.WORDS[:28])


def tap(part):
    """Where it is, with none of the scrolling that Playwright's own `tap` does first."""
    box = part.bounding_box()
    part.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def scroll(part, block):
    part.evaluate("(x, block) => x.scrollIntoView({ block })", block)


def overlap(one, other):
    a, b = one.bounding_box(), other.bounding_box()
    return a["y"] < b["y"] + b["height"] and b["y"] < a["y"] + a["height"]


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_sticky_lists_leave_the_page_where_it_is(bert, visit, viewport):
    with visit(zhima.load(bert).inspect(LONG), viewport=viewport) as tab:
        scroll(card(tab, "Lines between tokens"), "center")
        before = tab.evaluate("scrollY")
        tab.get_by_label("Layer", exact=True).focus()
        for key in ("ArrowDown", "Tab", "ArrowDown", "Tab", "ArrowDown"):
            tab.keyboard.press(key)
        assert "layer=2&head=2&token=" in tab.url and tab.evaluate("scrollY") == before > 300


def test_a_tap_on_the_lower_row_of_lines_picks_the_word_that_is_tapped(bert, visit):
    with visit(zhima.load(bert).inspect(LONG), viewport=PHONE) as tab:
        lines = card(tab, "Lines between tokens")
        scroll(lines, "center")
        upper, lower = (lines.locator(f"text[y='{y}']").filter(has_not_text="…") for y in (14, 196))
        assert upper.all_text_contents() != lower.all_text_contents()
        for place in (1, -2):
            word = lower.nth(place).text_content()
            tap(lower.nth(place))
            assert tab.get_by_label("Token", exact=True).input_value().split()[1] == word


def test_a_tap_on_a_key_of_cross_attention_reads_its_weight(tmp_path, visit):
    model = zhima.train(rows("translate", 20), tmp_path / "model", size="tiny", steps=1)
    with visit(model.inspect({"text": "eins zwei drei", "text_pair": "一二三"}), viewport=PHONE) as tab:
        lines, token = card(tab, "Lines between tokens"), tab.get_by_label("Token", exact=True)
        scroll(lines, "center")
        before, key = token.input_value(), lines.locator("text[y='196']").first
        tap(key)
        assert token.input_value() == before
        assert f"→ {key.text_content()}: " in lines.locator(".readout").text_content()


def test_a_readout_never_covers_the_row_that_it_reads(bert, visit):
    with visit(zhima.load(bert).inspect(LONG), viewport=PHONE) as tab:
        steps = card(tab, "Step by step")
        cursor, readout = steps.locator(".cursor"), steps.locator(".readout")
        row = steps.locator("text", has_text=tiny.WORDS[20]).first
        row.evaluate("x => scrollBy(0, x.getBoundingClientRect().bottom - innerHeight + 8)")
        tap(row)
        assert readout.inner_text().startswith(f"k of {tiny.WORDS[20]}:") and not overlap(cursor, readout)
        for key in ["ArrowDown"] * 20 + ["ArrowUp"] * 20:
            tab.keyboard.press(key)
            assert not overlap(cursor, readout) and not overlap(cursor, tab.locator(".sticky"))


def test_a_table_says_the_order_that_it_is_in(visit):
    labels = {
        name: {"precision": 1 - f1, "recall": f1, "f1": f1, "rows": 9}
        for name, f1 in (("a", 0.9), ("b", 0.2))
    }
    with visit(report("", {}, {"labels": labels})) as tab:
        table = card(tab, "Scores by label")
        for said, first in (
            ("The weakest first.", "b"),
            ("Sorted by Precision, lowest first.", "a"),
            ("Sorted by Precision, highest first.", "b"),
        ):
            assert table.locator(".note").first.inner_text() == said
            assert table.locator("td").first.inner_text() == first
            table.get_by_role("button", name="Precision").click()


def test_a_curve_shows_through_an_equal_one(visit):
    same = [(0, 0.5), (10, 0.8), (20, 0.9)]
    with visit(report("", {}, {}, curves={"accuracy": same, "macro_f1": same})) as tab:
        scores = card(tab, "Held-out scores")
        under, over = scores.locator("polyline").all()
        assert not under.get_attribute("stroke-dasharray") and over.get_attribute("stroke-dasharray")
        dot, ring = scores.locator("circle").all()[::3]
        assert ring.get_attribute("fill") == "none" and ring.bounding_box()["x"] < dot.bounding_box()["x"]


def test_the_promised_line_is_drawn_only_from_stored_thresholds(visit):
    seen = [{"answered": x, "error": x / 10, "bound": 0.01} for x in (0.2, 0.6, 1)]
    stored = [x | {"bound": bound} for x, bound in zip(seen, (1, 0.0812, 0.15), strict=True)]
    with visit(report("", {}, {"review": {"coverage": seen, "stored_coverage": stored}})) as tab:
        chart = card(tab, "Answers against errors")
        chart.get_by_role("group").press("ArrowDown")
        assert chart.locator(".readout").inner_text().startswith("--max-error 0.082 answers 60.0%")
    with visit(report("", {}, {"review": {"coverage": seen}})) as tab:
        chart = card(tab, "Answers against errors")
        assert "Promised" not in chart.inner_text() and chart.locator("polyline").count() == 1


def test_elmos_heat_maps_have_a_colour_key(folder_of, visit):
    page = zhima.load(folder_of("elmo")).inspect("the herd is here")
    with visit(page, viewport=PHONE) as tab:
        for layer in data_of(page)["elmo"]["layers"]:
            key = card(tab, layer).locator("svg .key")
            assert key.locator("text").all_text_contents() == ["Cosine", "−1", "−0.5", "0", "0.5", "1"]
            one, diagonal = key.locator("path").last, card(tab, layer).locator("rect[fill-opacity]").first
            assert all(one.get_attribute(x) == diagonal.get_attribute(x) for x in ("fill", "fill-opacity"))


def test_xlnets_context_is_marked(folder_of, visit):
    def marked(title):
        return set(card(tab, title).locator("text.context:not(.faint)").all_text_contents())

    with visit(zhima.load(folder_of("xlnet")).inspect("the herd is", order=[4, 2])) as tab:
        assert tab.locator(".token.context span").all_inner_texts() == ["3 herd"]
        assert marked("Query mask") == marked("Content mask") == {"3 herd"}
        assert "“herd”, is context" in card(tab, "Query mask").inner_text()
        assert not marked("One head")  # plain attention has no order
        tab.get_by_label("Attention", exact=True).select_option(index=2)
        assert marked("One head") == marked("Lines between tokens") == {"herd"}
        assert tab.get_by_label("Token", exact=True).input_value() == "3 herd (context)"
        tab.get_by_label("Order", exact=True).fill("3")
        assert marked("Query mask") == {"2 the", "4 is"}


def test_an_order_takes_any_usual_separator(folder_of, visit):
    orders = (
        "4;2;3",
        "4-2-3",
        "4 > 2 > 3",
        "4->2->3",
        "[4, 2, 3]",
        "4、2、3",
        "4/2/3",
        "4|2|3",
        "４，２，３",
        "4. 2. 3.",
    )
    with visit(zhima.load(folder_of("xlnet")).inspect("the herd is")) as tab:
        for order in orders:
            tab.get_by_label("Order", exact=True).fill("2")
            tab.get_by_label("Order", exact=True).fill(order)
            assert card(tab, "Query mask").locator(".subject").inner_text() == "Order 4 → 2 → 3"
