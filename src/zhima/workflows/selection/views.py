"""The ways of reading a text that are compared, by language and task."""

import random
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt

from zhima.storage.manifest import without_path
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.text.windows import MULTILINGUAL_MODEL

Language = Literal["en", "zh", "other"]

_ROWS_IDENTIFIED = 1000
_MOSTLY, _IN_ONE_OTHER, _IN_ALL_OTHERS = 0.8, 0.05, 0.1  # of the texts; English tweets have strays


class View(BaseModel):
    """An encoder, a layer, and what is read there."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    layers: PositiveInt | None = None  # only this many of the lowest are kept
    template: str | None = None  # the head reads the states at its masks
    poles: tuple[str, str] | None = None  # two opposite words for the mask, whatever the labels are called
    outsider: bool = False  # it is seldom the best, so it plays no part unless it surely beats the others
    frozen_layers: NonNegativeInt = 0  # in fine-tuning
    cost: PositiveFloat | None = None  # multiply-adds a token, where that is known before a download

    def __str__(self) -> str:
        """Name the view as a model's record does, with no path of the user's."""
        name = without_path(self.model).rpartition("/")[2]
        layers = f"layer {self.layers}" if self.layers else None
        return ", ".join(filter(None, (name, layers, self.template and f'"{self.template}"')))


# A general template, and one for sentiment.
TEMPLATES: dict[Language, list[dict[str, Any]]] = {
    "en": [
        {"template": "{text} This is about [MASK]."},
        {"template": "{text} It was [MASK].", "poles": ("great", "terrible")},
    ],
    "zh": [
        {"template": "[MASK][MASK]新闻：{text}#[MASK][MASK]#"},
        {"template": "[MASK]满意。{text}", "poles": ("很", "不")},
    ],
    "other": [],
}

MINILM = View(model="sentence-transformers/all-MiniLM-L6-v2", cost=10.6e6)
E5 = View(model="intfloat/e5-small-v2", cost=21.2e6)
DISTILROBERTA = View(model="distilbert/distilroberta-base", cost=42.5e6, outsider=True, frozen_layers=3)
PARAPHRASE = View(model=MULTILINGUAL_MODEL, cost=21.2e6)
GRANITE = View(model="ibm-granite/granite-embedding-97m-multilingual-r2", cost=28.3e6)
CHINESE_BERT = View(model="google-bert/bert-base-chinese", cost=85e6, frozen_layers=9)
NLI = View(model="cross-encoder/nli-MiniLM2-L6-H768")
READER = View(model="deepset/tinyroberta-squad2")


MASKED_LMS: dict[Language, str] = {  # for a template of the user's own
    "en": DISTILROBERTA.model,
    "zh": CHINESE_BERT.model,
    "other": "google-bert/bert-base-multilingual-cased",
}


def templated(view: View, language: Language) -> list[View]:
    """Return the view under each of the language's templates."""
    return [view.model_copy(update=template) for template in TEMPLATES[language]]


def lowest(view: View, layers: int, of: int) -> View:
    """Keep a view's lowest layers, which are cheaper, and for tagging often better."""
    cost = view.cost and view.cost * layers / of
    return View(model=view.model, layers=layers, cost=cost)


# Each list is from the cheapest up. The first is always read, and the others as the budget allows.
_DEFAULTS: dict[str, dict[Language, list[View]]] = {
    "texts": {
        "en": [MINILM, E5, *templated(DISTILROBERTA, "en")],
        "zh": [PARAPHRASE, GRANITE, *templated(CHINESE_BERT, "zh")],
        "other": [PARAPHRASE, GRANITE],
    },
    "pairs": {"en": [NLI], "zh": [PARAPHRASE], "other": [PARAPHRASE]},
    "words": {
        "en": [lowest(E5, 6, 12), lowest(DISTILROBERTA, 4, 6)],
        "zh": [lowest(CHINESE_BERT, 4, 12), lowest(CHINESE_BERT, 8, 12)],
        "other": [lowest(PARAPHRASE, 6, 12), PARAPHRASE],
    },
    "questions": {"en": [READER], "zh": [View(model=CHINESE_BERT.model)], "other": [PARAPHRASE]},
}
# With no labelled row to choose by, the first view wins. These read the labels' names best.
_BEST_AT_NAMES = E5, templated(CHINESE_BERT, "zh")[0], GRANITE


def default_views(data: Labelled[Any], language: Language, scored: bool = True) -> list[View]:
    """List the views for a file. `scored` is whether it has rows enough to compare them on."""
    views = _DEFAULTS[shape_of(data)][language]
    if scored:
        return views
    best = [view for view in _BEST_AT_NAMES if view in views]
    return best + [view for view in views if view not in best and not view.template]


def quick_view(data: Labelled[Any]) -> View:
    """Choose the one view for work that cannot compare several. It must also group texts well."""
    language = language_of(data)
    if shape_of(data) == "texts":
        return MINILM if language == "en" else GRANITE
    return default_views(data, language)[0]


def shape_of(data: Labelled[Any]) -> str:
    """Name what a head reads of each row: texts, pairs, words or questions."""
    task = TASKS[data.task]
    has_pairs = task.reads_choices or any(item.pair is not None for item in data.inputs + data.unlabelled)
    if getattr(task, "by_token", False):
        return "questions" if has_pairs else "words"
    return "pairs" if has_pairs else "texts"


def language_of(data: Labelled[Any]) -> Language:
    from zhima.text.languages import other_languages  # which an install for serving does not have

    rows = data.inputs + data.unlabelled
    sample = random.Random(0).sample(rows, min(len(rows), _ROWS_IDENTIFIED))
    others = other_languages(
        text[:500] for item in sample for text in (item.text, item.pair or "", " ".join(item.choices or ()))
    )
    if others.get("zh", 0) > _MOSTLY:
        return "zh"
    mixed = max(others.values(), default=0) > _IN_ONE_OTHER or sum(others.values()) > _IN_ALL_OTHERS
    return "other" if mixed else "en"
