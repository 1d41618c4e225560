"""The most that a model's files may ask for. Each is far above real use, and is checked before any work."""

LAYERS = 512
WIDTH = 1 << 16
FEED_FORWARD = 1 << 18
VOCABULARY = 1 << 22
POSITIONS = 1 << 18
LABELS = 1 << 20
ANSWER_TOKENS = 4096
CHARACTERS = 1024  # in one of ELMo's words
FILTERS = 64  # kinds, in ELMo's character CNN
WEIGHTS = 20_000_000_000
MOST_LABELS = 10_000  # to train on
MOST_LABEL_CHARACTERS = 1_000_000  # of all different labels, which a model's config must hold
MOST_DECISIONS = 100_000_000  # rows × labels for multilabel, whose every row says yes or no to every label

CONFIG_BYTES = 32 << 20
TOKENIZER_BYTES = 256 << 20
NESTING = 64
DEEPEST = 100  # lists and objects, one inside another, in a data file


def too_deep(value: object, deepest: int = DEEPEST) -> bool:
    """True if lists and objects are nested more than `deepest` levels."""
    level = [value]
    for _ in range(deepest + 1):
        inner = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        if not inner:
            return False
        level = [x for part in inner for x in part]
    return True
