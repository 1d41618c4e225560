"""Texts' vectors as points: their directions, their graph of neighbours, and the centres of groups."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.preprocessing import normalize

from zhima.workflows.clustering.words import Sparse

Vectors = NDArray[np.float32]  # [texts, width]
Groups = NDArray[np.intp]  # [texts]

_MOST_NEIGHBOURS, _NEIGHBOURS_BY_ROOT = 20, 0.7  # a small file has 0.7 √texts neighbours for each text
_WORDS_WEIGHT = 0.3  # of the cosine by TF-IDF, beside that of the vectors
_BACKGROUND_WEIGHT = 0.02  # of the edges between all texts, beside those between neighbours
_ROWS_AT_ONCE, _MOST_ROWS_DENSE, _SPARE_EIGENVECTORS = 512, 600, 10


def directions(vectors: Vectors) -> Vectors:
    """Centre the vectors and normalise them, so that what all the texts share plays no part."""
    x = normalize(np.asarray(vectors, np.float32))
    x -= x.mean(0)
    return np.asarray(normalize(x, copy=False))


def principal_components(x: Vectors, count: int) -> Vectors:
    return np.asarray(normalize(x @ np.linalg.eigh(x.T @ x)[1][:, -count:]))


def membership(groups: Groups) -> Sparse:
    """Return the indicator matrix [groups, texts], which sums each group's rows of whatever it multiplies."""
    return sparse.csr_matrix((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def centres(x: Vectors, groups: Groups) -> Vectors:
    return np.asarray(normalize(membership(groups) @ x))


def neighbour_graph(x: Vectors, tfidf: Sparse | None) -> Sparse:
    """Join each text to its nearest, by the share of neighbours that the two have in common."""
    count = min(int(_NEIGHBOURS_BY_ROOT * math.sqrt(len(x))), _MOST_NEIGHBOURS) + 1  # with the text itself
    parts = []
    for start in range(0, len(x), _ROWS_AT_ONCE):
        similarity = x[start : start + _ROWS_AT_ONCE] @ x.T
        if tfidf is not None:
            similarity += _WORDS_WEIGHT * (tfidf[start : start + _ROWS_AT_ONCE] @ tfidf.T).toarray()
        np.fill_diagonal(similarity[:, start:], np.inf)
        parts.append(similarity.argpartition(-count)[:, -count:].copy())  # a view would keep all its columns
    nearest = np.concatenate(parts).ravel()
    starts = np.arange(0, len(nearest) + 1, count)
    edges = sparse.csr_matrix((np.ones(len(nearest), np.float32), nearest, starts), (len(x), len(x)))
    return ((edges + edges.T) / 2).multiply(edges @ edges.T / count).tocsr()


def spectral_embedding(graph: Sparse, x: Vectors, width: int, rng: np.random.Generator) -> Vectors:
    """Return the normalised graph's leading eigenvectors, the smoothest first (Ng, Jordan and Weiss 2001).

    Near-copies make islands in the graph, which say nothing of one another. So every two texts also get a
    faint edge, of 1 + their cosine in `x`. Those edges have a low rank, and are never written out.
    """
    rows = len(x)
    background = np.hstack([np.ones((rows, 1)), x]) * math.sqrt(_BACKGROUND_WEIGHT * graph.sum()) / rows
    scale = (graph @ np.ones(rows) + background @ background.sum(0))[:, None] ** -0.5
    graph, background = graph.multiply(scale).multiply(scale.T).tocsr(), scale * background
    if rows <= _MOST_ROWS_DENSE:
        _, vectors = np.linalg.eigh(graph.toarray() + background @ background.T)
    else:
        operator = LinearOperator(
            (rows, rows), lambda v: graph @ v + background @ (background.T @ v), dtype=float
        )
        wanted = width + _SPARE_EIGENVECTORS  # Lanczos may pass over one of several that are nearly equal
        _, vectors = eigsh(operator, wanted, which="LA", tol=1e-4, v0=rng.standard_normal(rows))
    return np.asarray(vectors[:, ::-1][:, :width], np.float32)
