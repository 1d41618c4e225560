"""What a run uses where the user has not chosen. docs/benchmarks.md has the evidence."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from zhima.data.examples import Labelled
from zhima.nn.backbone import Backbone
from zhima.nn.devices import fast_at_bf16
from zhima.tasks.packing import token_budget
from zhima.text.windows import MULTILINGUAL_MODEL
from zhima.training.settings import Settings

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ENGLISH_PAIR_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_CPU_OPERATIONS = 1e14  # about a quarter of an hour on two cores
_MOST_EPOCHS = 4
_SKEW = 3  # the commonest label against the mean of the others
_FEW_ROWS, _FEW_ROWS_A_LABEL = 300, 15


def choose_model(data: Labelled) -> tuple[str, str]:
    """The model, and what it is the default for."""
    sample = data.inputs[:: max(len(data.inputs) // 2000, 1)]
    letters = [c for item in sample for c in item.text[:500] + (item.pair or "")[:500] if c.isalpha()]
    if sum(not c.isascii() for c in letters) > len(letters) / 100:
        return MULTILINGUAL_MODEL, "Chinese and other languages"
    if any(item.pair is not None for item in sample):
        return ENGLISH_PAIR_MODEL, "pairs of English texts"
    return ENGLISH_MODEL, "English"


def is_skewed(labels: Sequence[str]) -> bool:
    most, *others = sorted(Counter(labels).values(), reverse=True)
    return most >= _SKEW * statistics.mean(others) or most >= _SKEW**2 * others[-1]


def for_data(settings: Settings, labels: Sequence[str], has_dev: bool) -> Settings:
    few = len(labels) < _FEW_ROWS or statistics.median(Counter(labels).values()) < _FEW_ROWS_A_LABEL
    # A tenth, but at least 100 rows if a fifth has them, and no more than a steady score needs.
    held = min(max(len(labels) / 10, min(100, len(labels) / 5)), 3000)
    return settings.filled(
        cross_validate=few and not has_dev and not settings.has_budget,
        held_out=round(held / len(labels), 6),
        metric="macro_f1" if is_skewed(labels) else "accuracy",
        patience=0 if settings.epochs or settings.steps else 2,
    )


def for_model(settings: Settings, backbone: Backbone, rows: int, tokens: int) -> Settings:
    if not settings.has_budget:
        affordable = _CPU_OPERATIONS / (6 * backbone.cost * max(tokens, 1))
        epochs = max(int(min(affordable, _MOST_EPOCHS)), 1) if backbone.device.type == "cpu" else _MOST_EPOCHS
        settings = settings.filled(epochs=0 if settings.cross_validate else epochs)
    epoch = math.ceil(rows / settings.batch_size)
    return settings.filled(
        lr=backbone.fine_tuning_rate,
        eval_every=epoch * math.ceil(20 / epoch),
        micro_batch_tokens=token_budget(backbone.device),
        precision="bf16" if fast_at_bf16(backbone.device) else "fp32",
    )
