"""SpanBERT (Joshi et al. 2020): hide spans, and predict them from inside and from their boundaries."""

from zhima.objectives.boundary import SpanBoundary
from zhima.objectives.builders import Sentences
from zhima.objectives.maskers import Spans
from zhima.recipes.recipe import Recipe

SPANBERT = Recipe(
    name="spanbert",
    architecture="bert",
    tokenizer="cased-wordpiece",
    examples=Sentences(),  # one segment, and no pair task
    masker=Spans(rate=0.15, p=0.2, longest=10),  # a mean of 3.8 words
    objective=SpanBoundary(masked=0.8, random=0.1, replacement="unigram", draw="span"),
    paper={
        "vocab_size": 28_996,
        "length": 512,
        "batch_size": 256,
        "steps": 2_400_000,
        "lr": 1e-4,
        "optimizer": {"warmup": 10_000 / 2_400_000, "eps": 1e-8},
    },
)
