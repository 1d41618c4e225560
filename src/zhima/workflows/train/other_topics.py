"""Finding, among a tagger's unlabelled texts, those on other topics than its labelled ones.

A tagger that has only seen sentences with a city in them finds a city in any sentence.
"""

import numpy as np
from numpy.typing import NDArray

from zhima.console import note
from zhima.tasks.topic import FEWEST_TEXTS, Vectors, unit

_FALSE_DISCOVERIES = 0.1  # of the texts that are first taken to be on other topics
_ROUNDS = 3
_ODDS = 2  # losing a text's entities is worse than leaving false ones in


def boundary_to_other_topics(labelled: Vectors, unlabelled: Vectors) -> Vectors | None:
    """Find weights and a bias, [W + 1], that score the other topics above 0. There may be no other topic.

    A classifier first tells the unlabelled texts from the labelled ones (Marandon et al. 2024). Those that
    it tells apart by more than chance then teach it, and the others count as on topic.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    if len(unlabelled) < FEWEST_TEXTS:
        return None
    x = unit(np.concatenate([labelled, unlabelled]))
    mean = x.mean(0)
    scale = max(float(np.linalg.norm(x - mean, axis=1).mean()), 1e-6)
    x, is_unlabelled = (x - mean) / scale, np.arange(len(x)) >= len(labelled)
    classifier = LogisticRegression(C=3, class_weight="balanced", max_iter=200)
    scores = cross_val_predict(classifier, x, is_unlabelled, method="decision_function")
    other = is_unlabelled.copy()
    other[is_unlabelled] = _significantly_higher(scores[is_unlabelled], scores[~is_unlabelled])
    for _ in range(_ROUNDS):
        if other.sum() < FEWEST_TEXTS:
            return None
        other = is_unlabelled & classifier.fit(x, other).predict(x)
    note(
        f"{other.sum():,} of {len(unlabelled):,} unlabelled rows are on other topics than the labelled ones. "
        "The tagger will call such texts off topic, and find no entities in them."
    )
    weights = classifier.coef_[0] / scale
    return np.append(weights, classifier.intercept_ - weights @ mean - np.log(_ODDS)).astype(np.float32)


def _significantly_higher(scores: Vectors, usual: Vectors) -> NDArray[np.bool_]:
    """Find the scores that are too high to be among the `usual` ones. If all may be, there are none.

    Each has a conformal p-value, and these are tested by Benjamini and Hochberg's method.
    """
    p = (len(usual) - np.sort(usual).searchsorted(scores) + 1) / (len(usual) + 1)
    ranked = np.sort(p)
    passed = ranked[ranked <= _FALSE_DISCOVERIES * np.arange(1, len(p) + 1) / len(p)]
    return np.asarray(p <= passed.max(initial=0))
