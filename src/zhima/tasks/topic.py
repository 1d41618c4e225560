"""Telling the texts that are unlike those that a model was trained on, with no example of such a text.

Each label's texts are a Gaussian, and all share one covariance (Lee et al. 2018). A text's distance is its
Mahalanobis distance to the nearest label, less half of that to the mean of all (after Ren et al. 2021).
Axis letters: N texts, W the width of a vector, K directions, C centres.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from zhima.errors import ModelError
from zhima.text.atoms import Indices
from zhima.text.inputs import Input, texts_of
from zhima.text.markup import is_html, quotes_a_message, rows_that_quote, shown_text

Vectors = NDArray[np.float32]

FALSE_ALARMS = 0.03  # the share of texts on topic that are flagged
FEWEST_TEXTS = 10
_FOLDS = 5
_SHRINKAGE = 4  # times the mean variance, added in every direction
_MOST_DIRECTIONS, _TEXTS_A_DIRECTION = 64, 3  # as many directions as texts would give the texts away
_USUAL_MARKUP_SHARE = (
    0.05  # markup on this share of the texts is something that the model has learned to read
)


@dataclass(frozen=True)
class Topic:
    """Where a model's training texts lie in vector space, and the distance at which a text is off topic."""

    mean: Vectors  # [W]
    directions: Vectors  # [K, W]: those in which the texts of one label vary most
    damping: Vectors  # [K]: the share of each that is taken out
    centres: Vectors  # [C, W]: whitened
    farthest: float = np.inf  # the distance beyond which a text is off topic
    knows_html: bool = True
    knows_quotes: bool = True
    # [W + 1]: between a tagger's topic and the other topics of its unlabelled texts.
    boundary: Vectors | None = None

    @classmethod
    def of(cls, vectors: Vectors, groups: Indices) -> Self:
        """Fit the Gaussians to `vectors` [N, W], where `groups` numbers each one's label."""
        x = unit(vectors)
        # The centre of one text would be that text, so such labels share a centre.
        groups = np.where(np.bincount(groups)[groups] > 1, groups, -1)
        _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        centres = np.zeros((len(sizes), x.shape[1]), np.float32)
        np.add.at(centres, groups, x / sizes[groups, None].astype(np.float32))
        _, spread, directions = np.linalg.svd(x - centres[groups], full_matrices=False)
        floor = _SHRINKAGE * np.square(spread).sum() / x.shape[1] + 1e-12
        kept = min(_MOST_DIRECTIONS, (len(x) - len(sizes)) // _TEXTS_A_DIRECTION)
        damping = 1 - np.sqrt(floor / (np.square(spread[:kept]) + floor))
        topic = cls(x.mean(0), directions[:kept], damping, centres)
        return replace(topic, centres=topic._whitened(centres[sizes > 1]))

    def distances(self, vectors: Vectors) -> Vectors:
        """Measure each vector's distance from the topic, [N, W] -> [N]."""
        z = self._whitened(unit(vectors))
        gaps = -2 * self.centres @ z.T  # [C, N], since numpy reduces faster down columns
        gaps += np.square(self.centres).sum(1, keepdims=True)
        return np.asarray(gaps.min(0) + np.einsum("nw,nw->n", z, z) / 2)

    def other_topic_scores(self, vectors: Vectors) -> Vectors:
        """Score each vector, [N, W] -> [N].

        It is above 0 for a text on one of the other topics that training saw.
        """
        if self.boundary is None:
            return np.full(len(vectors), -np.inf, np.float32)
        return np.asarray(unit(vectors) @ self.boundary[:-1] + self.boundary[-1])

    def _whitened(self, x: Vectors) -> Vectors:
        x = x - self.mean
        x -= x @ (self.directions.T * self.damping) @ self.directions
        return x

    def calibrated(self, distances: Vectors, inputs: Sequence[Input]) -> Self:
        """Set the limit by the `distances` of texts that are on topic, and that the Gaussians did not see."""
        beyond = max(int(FALSE_ALARMS * (len(distances) + 1)), 1)
        return replace(
            self,
            farthest=float(np.sort(distances)[-beyond]) + 1e-4,  # which allows for rounding
            knows_html=sum(is_html(x.text) for x in inputs) >= _USUAL_MARKUP_SHARE * len(inputs),
            knows_quotes=sum(quotes_a_message(x.text) for x in inputs) >= _USUAL_MARKUP_SHARE * len(inputs),
        )

    def readable(self, inputs: Sequence[Input]) -> Sequence[Input]:
        """Take off the HTML around each text, if the model was trained without any."""
        if self.knows_html or "<" not in "".join(texts_of(inputs)):
            return inputs
        return [_without_html(x) if is_html(x.text) else x for x in inputs]

    def misleading(self, inputs: Sequence[Input]) -> list[int]:
        """Find the rows that quote another message, unless the model has learned to read quotes."""
        return [] if self.knows_quotes else rows_that_quote(texts_of(inputs))

    def write(self, path: Path) -> None:
        np.savez(path, **{name: x for name, x in vars(self).items() if x is not None})

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as stored:
                return cls(**{name: x if x.ndim else x.item() for name, x in stored.items()})
        except (OSError, ValueError, EOFError, TypeError, BadZipFile):
            raise ModelError(f"{path} is damaged. Get a fresh copy of the model.") from None


def _without_html(item: Input) -> Input:
    return replace(item, text=shown_text(item.text) or item.text, tokens=None)


def out_of_fold_distances(vectors: Vectors, groups: Indices, copies: Indices) -> Vectors:
    """Measure each text by Gaussians that saw neither it nor its `copies`, of which there must be several."""
    distances, folds = np.zeros(len(vectors), np.float32), np.unique(copies, return_inverse=True)[1] % _FOLDS
    for fold in np.unique(folds):
        own = folds == fold
        distances[own] = Topic.of(vectors[~own], groups[~own]).distances(vectors[own])
    return distances


def unit(x: Vectors) -> Vectors:
    """Scale each row to unit length."""
    return np.asarray(x / np.maximum(np.sqrt(np.einsum("nw,nw->n", x, x)), 1e-12)[:, None])
