"""XLNet (Yang et al. 2019): predict the last sixth of a random order, remembering earlier text."""

from zhima.objectives.builders import Lanes
from zhima.objectives.maskers import SpansInContext
from zhima.objectives.permutation import PermutationLm
from zhima.recipes.recipe import Recipe

XLNET = Recipe(
    name="xlnet",
    architecture="xlnet",
    tokenizer="xlnet-unigram",
    examples=Lanes(reuse=256 / 512, both_ways=True, random_b=0.5),
    masker=SpansInContext(rate=85 / 512, longest=5, context=6),
    objective=PermutationLm(memory=384 / 512),
    paper={
        "vocab_size": 32_000,
        "length": 512,
        "batch_size": 2048,
        "steps": 500_000,
        "lr": 1e-4,
        "optimizer": {"warmup": 0.08, "eps": 1e-8},
    },
)
