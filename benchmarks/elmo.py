"""The original ELMo's shape with random weights, embedding 256 rows of SST-2 dev, fp32. It has no peer."""

from pathlib import Path

import numpy as np
import torch

import zhima
from benchmarks.measuring import labelled, race, report_share
from zhima.nn import Elmo, ElmoConfig


def run(data: Path, scratch: Path) -> None:
    torch.manual_seed(0)
    backbone = Elmo(ElmoConfig())
    zhima.from_backbone(backbone).save(scratch)
    model = zhima.load(scratch, device="cpu")
    words = [text.split() for text in labelled(data / "sst2_glue/dev.tsv")[0][:256]]
    inputs, tokens = [{"tokens": row} for row in words], sum(map(len, words))
    seconds = race({"zhima": lambda: model.embed(inputs)}, tokens, "tokens", np.testing.assert_equal)
    # A lower bound: the LSTMs at each word and marker, and the character encoder once for each distinct word.
    spelling = sum(p.numel() for p in backbone.spelling.parameters())
    distinct = len({word for row in words for word in row})
    report_share(2 * ((tokens + 2 * len(words)) * backbone.cost + distinct * spelling), seconds)
