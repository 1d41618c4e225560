"""BERT (Devlin et al. 2019): predict 15% of the tokens, and whether B follows A."""

from zhima.objectives.builders import NextSentence
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import Tokens
from zhima.recipes.recipe import Recipe

BERT = Recipe(
    name="bert",
    architecture="bert",
    tokenizer="wordpiece",
    examples=NextSentence(true_label=0, short=0.1),
    masker=Tokens(rate=0.15),
    objective=MaskedLm(masked=0.8, random=0.1, replacement="unigram"),
    paper={
        "vocab_size": 30_522,
        "length": 512,
        "batch_size": 256,
        "steps": 1_000_000,
        "lr": 1e-4,
        "optimizer": {"kind": "bert-adam", "warmup": 0.01, "eps": 1e-6},
        "objective": {"replacement": "uniform"},
    },
)
