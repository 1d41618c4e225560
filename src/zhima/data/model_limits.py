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

CONFIG_BYTES = 32 << 20
TOKENIZER_BYTES = 256 << 20
NESTING = 64
