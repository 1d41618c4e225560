"""The shortcuts for many short texts give what the plain way gives."""

import copy
import json
import pickle
from dataclasses import FrozenInstanceError, asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch

from zhima.nn.heads import pooled_states
from zhima.nn.layout import Batch
from zhima.nn.static import PRIME, Static, StaticConfig
from zhima.tasks.classify import Classification
from zhima.tasks.ranking import Ranking
from zhima.text.inputs import Input, PlainTexts
from zhima.text.tokenizer import Special, Template
from zhima.text.windows import Windower
from zhima.text.words import WordTokenizer

PLAIN = Classification("b", 0.5, {"b": 0.5, "a": 0.25, "c": 0.25})


def unread():
    ranking = Ranking(["a", "b", "c"], np.array([[1, 0, 0], [0.25, 0.5, 0.25]]), None)
    return Classification.from_ranking(ranking, 2, label=["a", "b"], score=[1.0, 0.5])[1]


@pytest.mark.parametrize(
    "view",
    [
        asdict,
        repr,
        replace,
        copy.copy,
        copy.deepcopy,
        pickle.dumps,
        lambda x: x,
        lambda x: type(x.scores),
        lambda x: json.dumps(vars(x)),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: pd.DataFrame([x]).to_dict(),
    ],
)
def test_unread_scores_look_like_a_plain_dict(view):
    assert view(unread()) == view(PLAIN)


def test_a_result_is_frozen_and_keeps_its_one_dict():
    result = unread()
    assert result.scores is result.scores and not hasattr(result, "labels")
    assert list(vars(result)) == ["label", "score", "scores", "off_topic"]
    with pytest.raises(FrozenInstanceError):
        result.scores = {}


@pytest.mark.parametrize("size", [6, 50])
@pytest.mark.parametrize("layout", [["text"], ["mark", "text", "mark"], ["text", "mark", "mark"]])
def test_packed_windows_are_those_of_each_input(layout, size):
    tokenizer = WordTokenizer(6)
    mark = Special("</S>", np.full((1, 6), 7, np.int32))
    single = Template(tuple((0 if part == "text" else mark, i) for i, part in enumerate(layout)))
    tokenizer.templates = single, tokenizer.templates[1]
    windower, texts = Windower(tokenizer, size), ["a b", "", "one two three four five six seven", "c"]
    for examples in zip(
        windower.packed(PlainTexts(texts)), windower.examples(list(map(Input, texts))), strict=True
    ):
        np.testing.assert_equal(*examples)


@pytest.mark.parametrize("buckets", [16, 13])
def test_a_static_mean_is_that_of_the_states(buckets):
    backbone = Static(StaticConfig(vocab_size=20, width=8, buckets=buckets))
    torch.nn.init.normal_(backbone.bigrams.weight)
    batch = Batch.of([[3, 19, 4], [7]])
    expected = pooled_states(backbone, batch, "mean").detach()
    assert torch.equal(
        backbone(batch)[1], backbone.words.weight[19] + backbone.bigrams.weight[(3 * PRIME + 19) % buckets]
    )
    with torch.inference_mode():
        torch.testing.assert_close(pooled_states(backbone, batch, "mean"), expected)
