"""The labels' names, as a prior for the head."""

import re
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.text.inputs import Input
from zhima.workflows.selection.linear_head import Scaler


def name_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[Input]:
    """Write labels such as `card_arrival` and `CardArrival` as words.

    Returns none if they are codes, like LABEL_3.
    """
    names = [" ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/.-]", " ", label).split()) for label in labels]
    texts = [": ".join(filter(None, (x, descriptions.get(y)))) for x, y in zip(names, labels, strict=True)]
    words = {tuple(re.findall(r"[^\W\d_]{2,}|[\u3400-\u9fff]", text.lower())) for text in texts} - {()}
    enough = len(words) > (0 if descriptions else len(texts) / 2)
    return list(map(Input, texts)) if len(texts) > 1 and enough else []


def name_prior(scaler: Scaler, features: Tensor, as_texts: Tensor, as_tokens: Tensor | None) -> Tensor:
    """Find weights, [L, D], that score a text by each name, with a spread of one over these `features`.

    `as_texts` are the names' own vectors. `as_tokens` are a masked language model's weights for them.
    """

    def spread_of_one(directions: Tensor) -> Tensor:
        weights = F.pad(directions, (0, features.shape[1] - directions.shape[1]))
        return weights / (features @ weights.T).square_().mean().sqrt().clamp(min=1e-6)

    # Names are unlike texts, so only how they differ from one another counts.
    priors = [spread_of_one(F.normalize(as_texts - as_texts.mean(0)))]
    if as_tokens is not None:
        priors.append(spread_of_one((as_tokens - as_tokens.mean(0)) * scaler.scale))
    return torch.stack(priors).mean(0)
