"""ALBERT (Lan et al. 2020): one shared block predicts hidden n-grams, and whether A and B are swapped."""

from zhima.objectives.builders import SentenceOrder
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import NGrams
from zhima.recipes.recipe import Recipe

ALBERT = Recipe(
    name="albert",
    architecture="albert",
    tokenizer="unigram",
    examples=SentenceOrder(short=0.1),
    masker=NGrams(rate=0.15, longest=3),  # one, two and three words as 6 : 3 : 2
    objective=MaskedLm(masked=0.8, random=0.1, replacement="uniform"),
    paper={
        "vocab_size": 30_000,
        "length": 512,
        "batch_size": 4096,
        "steps": 125_000,
        "lr": 0.00176,
        "optimizer": {"kind": "lamb", "warmup": 0.025, "eps": 1e-6},
    },
)
