"""What a column's name or a cell's look says about its role."""

import re
from collections.abc import Collection, Iterable

from zhima.readers.sheet_columns import SHEET_COLUMNS

_TEXT = re.compile(
    r"(text|sentence|sent|content|review|comment|body|message|tweet|utterance|query|question|document|title|"
    r"subject|description|feedback|premise|hypothesis|string|tokens|input|"
    r"文本|内容|评论|评价|句子|正文|标题|问题|描述|內容|評論|標題|問題)+(pair|[ab]|s)?"
)
_LABEL = re.compile(
    r"(gold)?(labels?|category|categories|class|intent|sentiment|polarity|target|topic|tags?|quality|"
    r"标签|类别|分类|情感|意图|標籤|類別|分類)|classindex"
)
_ID = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|uuid|guid)|no\.?|#|unnamed: \d+|.*(编号|序号|編號|序號))|.*[a-z]I[dD]"
)
_BOOKKEEPING = re.compile(
    "(?i)_.*|annotator|lead_time|project|timestamp|.*_(at|by|hash|count)|"
    + "|".join(name for name in SHEET_COLUMNS if name != "file")
)
_PAIRS = {
    "text": ("textpair",),
    "premise": ("hypothesis",),
    "question": ("answer", "sentence", "passage", "context"),
    "query": ("passage", "document"),
    "前提": ("假设", "假設"),
    "问题": ("答案", "回答"),
    "問題": ("答案", "回答"),
}
_SPLIT = re.compile(
    r"(train(ing)?|dev(el(opment)?)?|val(id(ation)?)?|test(ing)?|eval|训练|验证|测试)(set|data|集|[ab]|\d)?"
)
_HANZI = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
WORDS = "tokens", "words", "token", "word", "form", "char", "词", "字", "词语"
TAGS = "ner_tags", "ner", "tags", "tag", "labels", "label", "标签", "upos", "pos_tags", "pos", "xpos", "词性"


def name_key(name: str) -> str:
    """Normalise a column's name for comparison: no case, spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]", "", name).casefold()


def is_text_name(name: str) -> bool:
    """True if this is a usual name for a column of texts."""
    return bool(_TEXT.fullmatch(re.sub(r"[#\d]", "", name_key(name))))


def named_pairs(names: Iterable[str]) -> list[list[str]]:
    """Find the pairs of names that mark two sides of a text pair, such as `premise` and `hypothesis`."""

    def seconds(first: str) -> list[str]:
        numbered = [first.replace("1", "2")] if "1" in first else []
        lettered = [first[:-1] + "b"] if first.endswith("a") else []
        plain = is_text_name(first) or first in ("s1", "q1")
        return [*_PAIRS.get(first, ()), *(numbered + lettered if plain else ())]

    keyed = [(name, name_key(name)) for name in names]
    found: dict[str, list[str]] = {}
    for name, key in keyed:
        found.setdefault(key, []).append(name)
    return [[a, b] for a, key in keyed for second in seconds(key) for b in found.get(second, ())]


def is_label_name(name: str) -> bool:
    """True if this is a usual name for a column of labels."""
    return bool(_LABEL.fullmatch(name_key(name)))


def is_id_name(name: str) -> bool:
    """True if this names an ID, or other bookkeeping such as a timestamp or an annotator."""
    return bool(_ID.fullmatch(name) or _BOOKKEEPING.fullmatch(name)) and not is_label_name(name)


def are_splits(names: Collection[str]) -> bool:
    """True if these name the parts of a data set, such as `train` and `test`, and so are no classes."""
    return sum(bool(_SPLIT.fullmatch(name_key(name))) for name in names) >= max(len(names) / 2, 2)


def by_name(names: Iterable[str], wanted: Iterable[str | None]) -> str | None:
    """Find the first of `wanted` among `names`, whatever its case or spacing.

    Numbered columns never match, since a position means nothing in another file.
    """
    keys = {name_key(name): name for name in names if not name.isdecimal()}
    return next((keys[key] for name in wanted if (key := name_key(name or "")) in keys), None)


def all_by_name(names: Collection[str], wanted: Iterable[str]) -> tuple[str, ...]:
    """Find each of `wanted` among `names`. Returns an empty tuple if any is missing."""
    found = [by_name(names, [name]) for name in wanted]
    return tuple(filter(None, found)) if all(found) else ()


def count_words(text: str) -> float:
    """Count words roughly, with two hanzi to a word. Numbers, dates and times are not words."""
    rest, hanzi = _HANZI.subn(" ", text[:500])
    return hanzi / 2 + sum(any(map(str.isalpha, word)) for word in rest.split())
