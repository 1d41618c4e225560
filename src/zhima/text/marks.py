"""One byte for each token of a corpus: the largest thing that it starts, and what it is a part of.

The levels nest. Whatever starts a sentence starts an entity-level unit, a phrase and a word too.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Marks = NDArray[np.uint8]


class Level(IntEnum):
    NOTHING = 0  # goes on with an English word, a Chinese character or one of the user's terms
    BASIC = 1  # a Chinese character inside a word
    WORD = 2  # a word inside a phrase
    PHRASE = 3  # a word or phrase inside an entity
    ENTITY = 4  # inside nothing, so text may be cut before it
    SENTENCE = 5
    DOCUMENT = 6


LEVEL = 7  # the bits that hold a `Level`
IN_PHRASE = 8
IN_ENTITY = 16
FIXED = 32  # never a target: a special or unknown token, or part of a word that was cut
SPECIAL = 64  # put there by a template, and no part of the text
