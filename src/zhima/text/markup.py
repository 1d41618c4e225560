"""HTML and quoted replies, which mail programs put around what a person wrote."""

import re
from collections.abc import Sequence
from html.parser import HTMLParser

_HTML = re.compile(
    r"</(?:html|body|div|p|span|font|td|li|a|b|strong|blockquote)\s*>|<br\s*/?>|<(?:html|body|div|p)[\s>]",
    re.I,
)
_QUOTE = re.compile(
    r"^[ \t]*(?:>+[ \t]*\S.*\n|.{0,200}(?:wrote|写道)[ \t]*[:：][ \t]*\r?$"
    r"|-{2,}[ \t]*(?:original message|forwarded message|原始邮件|原邮件|转发的?邮件|回复的原邮件)"
    r"|(?:from|发件人)[ \t]*[:：].*\n"
    r"[ \t]*(?:sent|date|to|subject|发送时间|日期|时间|收件人|主题)[ \t]*[:：])"
    r"|\n[ \t]*>+[ \t]*\S|\bOn [^\n]{6,120} wrote:[ \t]*>",
    re.I | re.M,
)
_HIDDEN = "script", "style", "title"
_INLINE = "a", "b", "em", "font", "i", "span", "strong", "u"  # these may fall inside a word


def is_html(text: str) -> bool:
    return "<" in text and bool(_HTML.search(text))


def quotes_a_message(text: str) -> bool:
    if is_html(text):
        return "<blockquote" in text.lower() or quotes_a_message(shown_text(text).replace("<", " "))
    return ("\n" in text or ">" in text) and bool(_QUOTE.search(text))


def rows_that_quote(texts: Sequence[str]) -> list[int]:
    """List the rows that quote a message.

    A quote needs a line break or an angle bracket, so one search can rule out many texts.
    """
    if not any(map("".join(texts).__contains__, "\n<>")):
        return []
    return [row for row, text in enumerate(texts) if quotes_a_message(text)]


def shown_text(html: str) -> str:
    """Extract the words that a browser would show, with a line for each block."""
    parser = _ShownText()
    parser.feed(html.replace("<![", "<!"))  # the parser fails on a marked section that it does not know
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.parts).splitlines())
    return "\n".join(filter(None, lines))


class _ShownText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self.hidden = tag in _HIDDEN

    def handle_endtag(self, tag: str) -> None:
        self.hidden = False
        if tag not in _INLINE:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.parts.append(data)
