"""GPT (Radford et al. 2018) and GPT-2 (2019): predict each token from those before it."""

from dataclasses import replace

from zhima.objectives.builders import Blocks
from zhima.objectives.causal import CausalLm
from zhima.recipes.recipe import Recipe

GPT = Recipe(
    name="gpt",
    architecture="gpt",
    tokenizer="bpe",
    examples=Blocks(),
    objective=CausalLm(),
    paper={
        "vocab_size": 40_478,
        "length": 512,
        "batch_size": 64,
        "epochs": 100,
        "lr": 2.5e-4,
        "optimizer": {"decay": "cosine", "warmup": 0.002, "eps": 1e-8},
    },
)

GPT2 = replace(
    GPT,
    name="gpt2",
    backbone={"pre_norm": True},
    tokenizer="byte-bpe",
    paper={**GPT.paper, "vocab_size": 50_257, "length": 1024, "batch_size": 512},  # its rate is unpublished
)
