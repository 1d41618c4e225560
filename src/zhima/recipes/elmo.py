"""ELMo (Peters et al. 2018): a forward and a backward language model that share spellings and a softmax."""

from zhima.objectives.bilm import BidirectionalLm
from zhima.objectives.builders import Sentences
from zhima.recipes.recipe import Recipe

ELMO = Recipe(
    name="elmo",
    architecture="elmo",
    tokenizer="words",
    examples=Sentences(),
    objective=BidirectionalLm(negatives=8192, dropout=0.1),
    paper={
        "vocab_size": 793_471,
        "length": 20,
        "batch_size": 384,
        "epochs": 10,
        "lr": 0.2,
        "optimizer": {
            "kind": "adagrad",
            "decay": "constant",
            "warmup": 0.0,
            "weight_decay": 0.0,
            "clip": 10.0,
        },
    },
)
