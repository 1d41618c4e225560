"""Where sentences start, in English and Chinese, by rules."""

import re

CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"  # kana and Chinese characters
CHINESE = re.compile(f"[{CJK}]")
# Everything after the first mark is optional and possessive, so no input makes the search go back.
_END = re.compile(
    r"([.!?…。！？｡](?:[.!?…。！？｡]| [.!?](?!\w))*+)"
    r"""((?:["'”’»)\]」』）》】]| [)\]”」』）]| ''(?= |$))*+)\s*+"""
)
_CHINESE_END = re.compile("[。！？｡]")
_HANZI = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_WORD_BEFORE = re.compile(r"(?:[^\W_]|\.)*")  # matched against reversed text
_LETTERS = re.compile(r"(?:[^\W\d]{1,2}\.)*[^\W\d]")  # J, U.S, Ph.D
_NEXT_WORD = re.compile(r"""["'“‘(]?(\w{0,12}\.?)""")
_NEVER_LAST = re.compile(
    "mr|mrs|ms|messrs|drs?|prof|rev|hon|gen|col|maj|capt|lt|sgt|cpl|adm|gov|sen|rep|pres|mt|e\\.g|i\\.e|eg|ie|"
    "cf|viz|vs|v|approx|p\\.?s"
)
_BEFORE_NUMBER = re.compile("nos?|vols?|pp|figs?|eq|ch|sec|art|op|ca|ext|tel|est|mar|sat|sun")
_SELDOM_LAST = re.compile(
    "etc|al|inc|ltd|co|corp|bros|jr|sr|st|ft|ave|blvd|rd|dept|univ|lbs?|oz|spp?|jan|feb|apr|jun|jul|aug|sept?|"
    "oct|nov|dec|mon|tues?|thu|thurs|fri"
)
# After an abbreviation a capital may belong to a name, but these words do not.
_OPENERS = re.compile(
    "A|An|The|Th(?:is|at|ese|ose|ere|ey|en)|I|It|Its|He|She|We|You|His|Her|My|Our|Their|In|On|At|As|If|For|"
    "But|And|So|However|After|When|While|What|How|Why|Please"
)


def sentence_starts(text: str) -> list[int]:
    """Return the offset of each sentence's first character in one paragraph. The first is always 0."""
    starts, counted, quotes = [0], 0, 0
    for found in _END.finditer(text):
        at = found.end()
        if at == len(text) or not _ends_sentence(text, found):
            continue
        # A straight quote opens and closes alike, so only counting tells whose it is.
        if text[at] == '"' or found[0][-1] == '"':
            quotes += text.count('"', counted, at)
            counted = at
            if quotes % 2 and found[0][-1] == '"':
                at -= 1
            elif quotes % 2 and text[at : at + 2] in ('" ', '"'):
                at += 2
                if not text[at : at + 1].strip() or text[at] in ",;:.!?)":
                    continue
        if starts[-1] < found.start():
            starts.append(at)
    return starts


def _ends_sentence(text: str, found: re.Match[str]) -> bool:
    marks, closers = found.groups()
    start, following = found.start(), text[found.end()]
    if following in ",;:，；：、":
        return False
    if _CHINESE_END.search(marks):
        return True
    if not found[0][-1].isspace():  # 3.14 and example.com, unless the text is Chinese
        if marks == "." and not _HANZI.match(text[start - 1 : start]):
            return False
        return bool(_HANZI.match(following) or (closers and following in "“「"))
    if marks != ".":
        trails_off = marks[-1] in ".…" and marks[0] in ".…"
        return not (following.islower() and (closers or trails_off))

    word = _WORD_BEFORE.match(text[max(start - 12, 0) : start][::-1])[0][::-1]  # type: ignore[index]
    key = word.lower()
    if _NEVER_LAST.fullmatch(key):
        return False
    if _BEFORE_NUMBER.fullmatch(key):
        return not following.isdigit()
    if word.isdigit():  # unless it numbers an item
        return start > len(word) or len(word) > 2
    if _SELDOM_LAST.fullmatch(key) or (
        _LETTERS.fullmatch(word) and text[start - 2 : start - 1] not in ("'", "’")
    ):
        return bool(_OPENERS.fullmatch(_NEXT_WORD.match(text, found.end())[1]))  # type: ignore[index]
    return True
