"""The chance that the second text of a pair follows the first."""

from collections.abc import Sequence

from zhima.errors import DataError
from zhima.inference.packing import text_vectors
from zhima.nn.backbone import Backbone
from zhima.nn.heads import Classifier
from zhima.tasks.results import PairScore
from zhima.tasks.task import check_numbers
from zhima.text.inputs import Input, portions
from zhima.text.tokenizer import Ids, Window
from zhima.text.windows import Windower, shorten


def score_pairs(
    backbone: Backbone, head: Classifier, windower: Windower, inputs: Sequence[Input], truncate: int | None
) -> list[PairScore]:
    results: list[PairScore] = []
    for portion in portions(inputs):
        split = zip(portion, windower.tokenizer.split(portion), strict=True)
        examples = [[_window(windower, item, sides, truncate)] for item, sides in split]
        windower.check(examples)
        scores = head(text_vectors(backbone, examples, "first")).softmax(-1)[:, 0]
        results += map(PairScore, check_numbers(scores.cpu().numpy()).tolist())
    return results


def is_pair(sides: Sequence[Ids]) -> bool:
    return len(sides) == 2 and all(map(len, sides))


def _window(windower: Windower, item: Input, sides: list[Ids], truncate: int | None) -> Window:
    """Make one window of a pair.

    The head judges the place where the texts meet, so a cut keeps the end of A and the start of B.
    """
    if not is_pair(sides):
        raise DataError(
            f"The input {item.text!r:.60} needs two texts, and neither may be empty. "
            "The second is its text_pair, which `--text-pair` gives."
        )
    first, second = sides
    if truncate:
        kept = shorten([len(first), len(second)], windower.room(truncate, 2))
        first, second = first[len(first) - kept[0] :], second[: kept[1]]
    window = windower.tokenizer.templates[1].fill([first, second])
    if len(window.ids) > windower.size:
        raise DataError(
            f"The pair that begins {item.text[:40]!r} does not fit the model's window of {windower.size} "
            f"tokens. --truncate {windower.size} keeps the end of the first text and the start of the second."
        )
    return window
