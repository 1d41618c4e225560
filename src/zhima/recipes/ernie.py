"""ERNIE (Sun et al. 2019): BERT, hiding first basic units, then whole phrases, then whole entities."""

from zhima.objectives.builders import NextSentence
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import Units
from zhima.recipes.recipe import Recipe

ERNIE = Recipe(
    name="ernie",
    architecture="bert",
    backbone={"activation": "relu"},
    tokenizer="wordpiece",  # a Chinese character is a token
    examples=NextSentence(true_label=1, short=0.1),
    masker=Units(rate=0.15, stages=("basic", "phrase", "entity")),
    objective=MaskedLm(masked=0.8, random=0.1, replacement="uniform", draw="token"),
    paper={
        "vocab_size": 18_000,
        "length": 512,
        "batch_size": 256,  # BERT's
        "steps": 1_000_000,
        "lr": 1e-4,
        "optimizer": {"warmup": 0.005, "eps": 1e-8},
        "masker": {"focus": 0.0},
    },
)
