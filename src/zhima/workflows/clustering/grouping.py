"""Spectral clustering of texts' vectors, and the choice of how many groups to make."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from xxhash import xxh3_64_intdigest

from zhima.errors import DataError
from zhima.workflows.clustering.geometry import (
    Groups,
    Vectors,
    centres,
    directions,
    membership,
    neighbour_graph,
    principal_components,
    spectral_embedding,
)
from zhima.workflows.clustering.words import Sparse, word_matrix

MOST_ROWS = 10_000  # in the graph, whose cost is quadratic
_MOST_EIGENVECTORS, _COMPONENTS = 200, 64
_MOST_CHOSEN, _ROWS_A_GROUP, _COUNTS_TRIED = 120, 5, 20
_PLAUSIBLE_MODULARITY = 0.8  # of the best
_RESTARTS, _ROWS_AT_ONCE = 8, 4096


def find_groups(
    vectors: Vectors, count: int | None = None, seed: int = 0, texts: Sequence[str] | None = None
) -> Groups:
    """Give each row its group, numbered from 1 with the largest first. Equal vectors share a group.

    `count` is chosen if it is None. With the `texts`, shared words also draw rows together.
    """
    # Copies would crowd out a row's other neighbours, so only one of each takes part.
    hashes = np.fromiter((xxh3_64_intdigest(row.tobytes()) for row in vectors), np.uint64)
    _, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
    if count and count > len(firsts):
        raise DataError(f"The model can tell only {len(firsts):,} of the texts apart. Lower --count.")
    rng, x = np.random.default_rng(seed), directions(vectors)
    sample = rng.permutation(np.sort(firsts))[: max(MOST_ROWS, count or 0)]
    found = _cluster(x[sample], count, rng, None if texts is None else [texts[i] for i in sample])

    groups = np.zeros(len(x), np.intp)
    groups[sample] = found
    rest, centroids = np.setdiff1d(firsts, sample), centres(x[sample], found)
    for start in range(0, len(rest), _ROWS_AT_ONCE):
        rows = rest[start : start + _ROWS_AT_ONCE]
        groups[rows] = (x[rows] @ centroids.T).argmax(1)
    return _numbered_by_size(groups[firsts][copies])


def _cluster(x: Vectors, count: int | None, rng: np.random.Generator, texts: Sequence[str] | None) -> Groups:
    if count == 1 or len(x) == 1:
        return np.zeros(len(x), np.intp)
    graph = neighbour_graph(
        x, None if texts is None else TfidfTransformer().fit_transform(word_matrix(texts)[0])
    )
    most = count or max(min(len(x) // _ROWS_A_GROUP, _MOST_CHOSEN), 2)
    components, state = principal_components(x, _COMPONENTS), int(rng.integers(2**31))
    spectrum = spectral_embedding(graph, components, min(most, _MOST_EIGENVECTORS), rng)

    def partition(groups: int, restarts: int = 1) -> Groups:
        points = np.hstack([normalize(spectrum[:, :groups]), components])
        found = KMeans(groups, n_init=restarts, random_state=state).fit_predict(points)
        return np.unique(found, return_inverse=True)[1]

    return partition(count or _choose_count(partition, most, x, graph), _RESTARTS)


def _choose_count(partition: Callable[[int], Groups], most: int, x: Vectors, graph: Sparse) -> int:
    """Take the geometric mean of the best counts by silhouette and by modularity.

    Modularity splits a few large classes and merges many small ones. The silhouette errs the other way.
    """
    counts = np.unique(np.geomspace(2, most, _COUNTS_TRIED).round()).astype(int).tolist()
    tried = {count: partition(count) for count in counts}
    modularities = {count: modularity(graph, groups) for count, groups in tried.items()}
    by_modularity = max(tried, key=modularities.__getitem__)
    # Where topics overlap, the silhouette is nearly flat, and its peak may be a split in two.
    plausible = [n for n in tried if modularities[n] >= _PLAUSIBLE_MODULARITY * modularities[by_modularity]]
    by_silhouette = max(plausible, key=lambda count: silhouette(x, tried[count]), default=by_modularity)
    return round(math.sqrt(by_silhouette * by_modularity))


def silhouette(x: Vectors, groups: Groups) -> float:
    """Return the mean silhouette by cosine distance.

    Sums of unit vectors give it with no pairwise distances.
    """
    rows, sizes = np.arange(len(x)), np.bincount(groups)
    totals = sizes - x @ (membership(groups) @ x).T  # of the distances from each row to each group's rows
    inside = totals[rows, groups] / np.maximum(sizes[groups] - 1, 1)
    totals[rows, groups] = 2 * sizes[groups]  # as far as can be, so that another group is the nearest
    outside = (totals / sizes).min(1)
    scores = (outside - inside) / np.maximum(inside, outside).clip(1e-9)
    return float(np.where(sizes[groups] > 1, scores, 0).mean())


def modularity(graph: Sparse, groups: Groups) -> float:
    """Return the share of the graph's weight that lies inside groups, less what chance would put there."""
    members = membership(groups)
    shares = (members @ graph @ members.T).toarray() / graph.sum()
    return float(np.trace(shares) - np.square(shares.sum(1)).sum())


def _numbered_by_size(groups: Groups) -> Groups:
    """Renumber the groups from 1, the largest first.

    Of two of one size, the one that starts earlier comes first.
    """
    _, starts, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    return np.lexsort((starts, -sizes)).argsort()[inverse] + 1
