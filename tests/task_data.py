"""Rows that a tiny model can learn, for each task, and a stand-in for a network."""

import random
from functools import cache

import numpy as np
import tiny

from zhima.text.learning import learn_tokenizer
from zhima.text.windows import Windower
from zhima.text.words import WordTokenizer

ANIMAL, FRUIT = (tiny.TOPICS[name].split() for name in ("zebra", "apple"))
NUMBERS = dict(zip(["eins", "zwei", "drei", "vier", "fünf", "sechs"], "一二三四五六", strict=True))
TOKENIZERS = ["wordpiece", "cased-wordpiece", "bpe", "byte-bpe", "unigram", "xlnet-unigram", "elmo"]


def rows(task, count=120, seed=0):
    rng = random.Random(seed)
    return [_MAKERS[task](rng) for _ in range(count)]


def numbers(value):
    """All those in a result."""
    value = vars(value) if hasattr(value, "__dict__") else value
    if isinstance(value, dict | list):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return [x for part in parts for x in numbers(part)]
    return [value] if isinstance(value, int | float) else []


def _filler(rng, most=3):
    return rng.choices(tiny.FILLER, k=rng.randint(1, most))


def _multilabel(rng):
    labels = [label for label in ("zebra", "apple", "10") if rng.random() < 0.4]
    words = [word for label in labels for word in rng.choices(tiny.TOPICS[label].split()[:2], k=3)]
    return {"text": " ".join(words + _filler(rng, 2)), "labels": labels}


def _regress(rng):
    words = rng.choices([*ANIMAL[:3], *FRUIT[:3]], k=8)
    return {"text": " ".join(words), "score": 50_000 + 1000 * sum(w in ANIMAL for w in words) + rng.random()}


def _tag(rng):
    tagged = [(word, "O") for word in _filler(rng)]
    tagged += rng.choice([[("stripe", "B-ZOO"), ("herd", "I-ZOO")], [("cider", "B-PUB")]])
    tagged += [(word, "O") for word in _filler(rng)]
    return {"tokens": [word for word, _ in tagged], "tags": [tag for _, tag in tagged]}


def _qa(rng):
    answer = rng.choice([*FRUIT, ""])
    context = " ".join([*_filler(rng), *[answer] * bool(answer), *_filler(rng)])
    return {"question": "is here?", "context": context, "answer": answer}


def _choice(rng):
    choices = [" ".join(rng.choices(ANIMAL, k=3)) for _ in range(rng.randint(1, 3))]
    label = rng.randint(0, len(choices))
    choices.insert(label, " ".join(rng.choices(FRUIT, k=3)))
    return {"text": " ".join(_filler(rng)), "choices": choices, "label": label}


def _translate(rng):
    words = rng.sample(list(NUMBERS), k=rng.randint(2, 5))
    return {"source": " ".join(words), "target": "".join(NUMBERS[word] for word in words)}


_MAKERS = {
    "multilabel": _multilabel,
    "regress": _regress,
    "tag": _tag,
    "qa": _qa,
    "choice": _choice,
    "translate": _translate,
}
HEAD_TASKS = [task for task in _MAKERS if task != "translate"]


@cache
def tokenizer(kind):
    if kind == "elmo":
        return WordTokenizer(50)
    texts = ["Café Zürich… fine, a b red Oslo or Paris?", "我在北京大学。他在上海。", "the good herd is here"]
    return learn_tokenizer(kind, texts * 20, 400, screened=False)


class Scripted:
    """An engine whose logits are `rule(ids of a window, row)`."""

    topic = None

    def __init__(self, tokenizer, rule, outputs, window=64, reads_last=False):
        self.windower, self.rule, self.outputs = Windower(tokenizer, window), rule, outputs
        self.reads_last = reads_last

    def logits(self, pieces):
        assert all(len(piece.windows[0].ids) <= self.windower.size for piece in pieces)
        found = [self.rule(piece.windows[0].ids, row) for piece in pieces for row in piece.rows]
        return np.array(found, np.float32).reshape(-1, self.outputs)


def taught(task, item, truth):
    """The result of a network that has learned this input's targets perfectly."""
    (read,) = task.read([item])
    parts = [np.zeros((0, len(task.labels)), np.float32)]
    for target in task.targets(read, truth):
        logits = np.zeros((target.pieces[0].vectors, len(task.labels)), np.float32)
        if task.manifest.task == "qa":
            logits[target.values[0], [0, 1]] = 20
        else:
            logits[np.arange(len(logits)), target.values] = 20
        parts.append(logits)
    return task.result(read, np.concatenate(parts))
