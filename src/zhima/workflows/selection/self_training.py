"""Pseudo-labels for the unlabelled rows, from a teacher that may see several views at once."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.workflows.selection.linear_head import Examples, LinearHead
from zhima.workflows.selection.targets import Targets

_ROUNDS, _ITERATIONS = 4, 10
_COMPONENTS = 256
_WEIGHT = 0.3  # of a pseudo-label, where a label has 1
_NEIGHBOURS, _ROWS_A_NEIGHBOUR, _HOPS = 7, 5, 8
_MOST_SMOOTHING, _MOST_STRENGTH = 0.75, 10.0
_ALIGNMENT = 0.5  # of the way to the labelled rows' shares, which may not be those of the others
_MOST_ALIGNED = 2.0
_SURPLUS = 0.1  # a class guessed this much more often than it was labelled shows that the shares differ
_FARTHEST = 0.02  # an unlabelled row is off topic if only this share of labelled ones lie further out
_FEWEST_FOR_A_TOPIC = 10
_IN_ONE_GRAPH, _ROWS_AT_ONCE = 20_000, 1000


class Teacher:
    """Makes pseudo-labels by self-training.

    `labelled` and `unlabelled` are features, and `head` is fitted on them. `smoothing` is the share of a
    row's pseudo-label that comes from its neighbours.
    """

    def __init__(self, head: LinearHead, labelled: Examples, unlabelled: Tensor, smoothing: float) -> None:
        self.smoothing = min(smoothing, _MOST_SMOOTHING)
        self.head, (self.x, self.targets), self.unlabelled = head, labelled, unlabelled
        # In a small file a class has few rows, and its further neighbours would be of other classes.
        neighbours = min(max(len(unlabelled) // (_ROWS_A_NEIGHBOUR * len(head.prior)), 1), _NEIGHBOURS)
        self.graph = _neighbour_graph(F.normalize(unlabelled[:, :-1]), neighbours)

    @classmethod
    def of_views(
        cls,
        heads: Sequence[LinearHead],
        labelled: Sequence[Examples],
        unlabelled: Sequence[Tensor],
        smoothing: float,
    ) -> "Teacher":
        """Put several views' features side by side, and keep their main principal components."""

        def side_by_side(parts: Sequence[Tensor]) -> Tensor:
            return torch.cat([part[:, :-1] for part in parts], 1) / math.sqrt(len(parts))

        texts = torch.cat([side_by_side([x for x, _ in labelled]), side_by_side(unlabelled)])
        components: Tensor = torch.linalg.eigh(texts.T @ texts).eigenvectors[:, -_COMPONENTS:]

        def joined(parts: Sequence[Tensor]) -> Tensor:
            return torch.cat([side_by_side(parts) @ components, parts[0][:, -1:]], 1)

        prior, strength = joined([head.prior for head in heads]), min(heads[0].strength, _MOST_STRENGTH)
        head = replace(heads[0], prior=prior, strength=strength, balanced=False)
        return cls(head, (joined([x for x, _ in labelled]), labelled[0][1]), joined(unlabelled), smoothing)

    def pseudo_labels(self, train: Tensor) -> Targets:
        """Guess, refit on the guesses, and repeat. No labelled row outside `train` has any part in it."""
        known = self.x[train], self.targets[train]
        weights = self.head.fit([known])
        guesses = self._guess(weights, known[1])
        for _ in range(_ROUNDS - 1):
            weights = self.head.fit([known, (self.unlabelled, guesses)], weights, _ITERATIONS)
            guesses = self._guess(weights, known[1])
        return guesses

    def _guess(self, weights: Tensor, known: Targets) -> Targets:
        """Smooth over the graph (Zhou et al. 2004), then sharpen and align (Berthelot et al. 2020)."""
        # With thousands of labels each [N, L] is large, so few are held at once.
        own, exclusive = self.unlabelled @ weights.T, known.loss == "cross_entropy"
        own = p = own.softmax(1) if exclusive else own.sigmoid_()
        for _ in range(_HOPS):
            p = self.graph @ p
            torch.lerp(own, p, self.smoothing, out=p)
        del own
        if exclusive:
            p = _aligned(_normalised(p.square_()), F.normalize(known.totals(len(weights)) + 1, 1, dim=0))
        else:
            p = p**2 / (p**2 + (1 - p) ** 2)
        return Targets.soft(known.loss, p, _WEIGHT)


def on_topic(labelled: Tensor, unlabelled: Tensor) -> Tensor:
    """Find the unlabelled vectors that are about as near to a labelled one as those are to each other."""
    if len(labelled) < _FEWEST_FOR_A_TOPIC:
        return torch.ones(len(unlabelled), dtype=torch.bool)
    known = F.normalize(labelled[:: len(labelled) // 5000 + 1])
    usual = _nearest(known, known, 2)[0][:, 1]
    least = min(usual.quantile(_FARTHEST), usual.mean() - 2 * usual.std())
    return _nearest(F.normalize(unlabelled), known, 1)[0][:, 0] >= least


def _aligned(p: Tensor, shares: Tensor) -> Tensor:
    """Rebalance pseudo-labels towards the class frequencies of the labelled rows."""
    if (p.mean(0) - shares).max() > _SURPLUS:
        return p
    factors = torch.ones_like(shares)
    for _ in range(5):
        factors *= shares / _normalised(p * factors).mean(0).clamp(min=1e-9)
    factors = (factors / factors.median()) ** _ALIGNMENT
    return _normalised(p.mul_(factors.clamp(1 / _MOST_ALIGNED, _MOST_ALIGNED)))


def _normalised(p: Tensor) -> Tensor:
    """Make each row add up to one, in place."""
    return F.normalize(p, 1, out=p)


def _neighbour_graph(x: Tensor, neighbours: int) -> Tensor:
    """Build the sparse matrix [N, N] that averages over each row's neighbours, linked both ways."""
    links, weights, count = [], [], len(x)
    for part in torch.arange(count).tensor_split(-(-count // _IN_ONE_GRAPH)):
        cosines, nearest = _nearest(x[part], x[part], neighbours + 1)
        links.append(torch.stack([part[:, None].expand_as(nearest), part[nearest]]).flatten(1))
        weights.append(cosines.flatten().clamp(min=0.01) ** 3)
    ends, weight = torch.cat(links, 1), torch.cat(weights)
    weight[ends[0] == ends[1]] = 1e-6
    ends, weight = torch.cat([ends, ends.flip(0)], 1), weight.repeat(2)
    weight /= torch.bincount(ends[0], weight)[ends[0]]
    with warnings.catch_warnings(action="ignore"):  # torch warns that this layout is in beta
        return torch.sparse_coo_tensor(ends, weight, (count, count)).to_sparse_csr()


def _nearest(queries: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    found = [(some @ keys.T).topk(min(count, len(keys))) for some in queries.split(_ROWS_AT_ONCE)]
    return torch.cat([x.values for x in found]), torch.cat([x.indices for x in found])
