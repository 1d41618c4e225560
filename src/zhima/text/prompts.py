"""A template around a text, such as "{text} It was [MASK].", for a masked language model to fill in."""

import re
from copy import copy

from zhima.errors import SettingsError
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Special, Template, Tokenizer

MASK, TEXT = "[MASK]", "{text}"
_PLACE_OF_TEXT = re.compile(r"\{text\}|\{\}|(?<![A-Za-z])text(?![A-Za-z])")


def parse_template(template: str) -> tuple[str, str]:
    """Split a template into what comes before the text and what comes after it."""
    parts = template.split(TEXT) if TEXT in template else _PLACE_OF_TEXT.split(template)
    if len(parts) != 2 or MASK not in template:
        raise SettingsError(
            f"A template has {TEXT} once and {MASK} at least once, as in '{TEXT} It was {MASK}.'; "
            f"not {template!r:.80}."
        )
    return parts[0], parts[1]


def with_template(tokenizer: Tokenizer, template: str) -> SubwordTokenizer:
    """Copy a tokenizer, so that it puts the template's tokens in each window, inside the special ones."""
    assert isinstance(tokenizer, SubwordTokenizer)

    def specials(words: str) -> list[Special]:
        item = Input(words.rstrip().replace(MASK, tokenizer.roles["mask_token"]))
        ids, tokens = tokenizer.split([item])[0][0], tokenizer.tokens(item)[0]
        return [Special(token.text, ids[i : i + 1]) for i, token in enumerate(tokens)]

    def around(plain: Template) -> Template:
        parts = list(plain.parts)
        sides = [i for i, (part, _) in enumerate(parts) if not isinstance(part, Special)]
        first, last = sides[0], sides[-1]
        parts[last + 1 : last + 1] = [(token, parts[last][1]) for token in after]
        parts[first:first] = [(token, parts[first][1]) for token in before]
        return Template(tuple(parts))

    before, after = map(specials, parse_template(template))
    prompted = copy(tokenizer)
    prompted.templates = around(tokenizer.templates[0]), around(tokenizer.templates[1])
    return prompted
