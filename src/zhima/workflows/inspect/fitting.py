"""An input as the one short sequence that a page can draw."""

from dataclasses import replace

from zhima.errors import DataError
from zhima.inference.backend import Backend
from zhima.tasks.translate import with_prefix
from zhima.text.inputs import Input
from zhima.text.tokenizer import Window
from zhima.text.windows import shorten

MOST_TOKENS = 256  # a page grows with the square


def fitted(model: Backend, item: Input, truncate: int | None) -> Input:
    """Cut an input to one window, or refuse it.

    The texts themselves are cut, so that leaving one word out lets no other in.
    """
    sides, most = model.windower.tokenizer.tokens(item), min(MOST_TOKENS, model.windower.size)
    if not any(sides) or not (found := windows(model, item)):
        raise DataError("The model finds no token in the text, so there is nothing to inspect.")
    expected, cut = len(item.choices or ()) if model.reads_choices else 1, item
    for room in range(min(model.windower.room(truncate, len(sides)), most), 1, -1) if truncate else ():
        if len(found) <= expected and max(len(x.ids) for x in found) <= min(truncate or most, most):
            break
        kept = zip((item.text, item.pair or ""), sides, shorten(list(map(len, sides)), room), strict=False)
        text, *pair = (text if n == len(side) else text[: side[n].start].rstrip() for text, side, n in kept)
        cut = replace(item, text=text, pair=pair[0] if pair else None)
        found = windows(model, cut) or found
    longest = max(len(x.ids) for x in found)
    if len(found) > expected or longest > most or (cut != item and (truncate or 0) > most):
        raise DataError(
            f"A page of {model.name} holds one window of up to {most} tokens, and this input has more. "
            f"Shorten it, or pass --truncate {most}."
        )
    return cut


def windows(model: Backend, item: Input) -> list[Window]:
    """Return an input's windows as the model's task reads them.

    A translator gets the longer of its two sequences.
    """
    if model.translates:
        tokenizer, source = model.pair_tokenizer(), with_prefix(model.manifest.prefix, item.text)
        ids = tokenizer.framed(
            max(*tokenizer.sources([source]), *tokenizer.targets([item.pair or ""]), key=len)
        )
        return [Window(ids, ids)]
    if model.manifest.task is None:
        return model.windower.examples([item])[0]
    return [window for piece in model.head_task().read([item])[0].pieces for window in piece.windows]
