"""Fitting heads on one view of the labelled rows, and scoring them out of fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from zhima.storage.manifest import Transitions
from zhima.tasks.transitions import count_transitions, with_transitions
from zhima.workflows.selection.candidates import Candidate, Folds, lower_beyond_noise
from zhima.workflows.selection.encoder import Encoder, Knowledge
from zhima.workflows.selection.linear_head import LinearHead, Scaler, class_weights
from zhima.workflows.selection.names import name_prior
from zhima.workflows.selection.targets import Targets

_STRENGTHS = 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0
_ROWS_FOR_A_SPREAD = 4000
_VARIANT_COST_FACTOR = 1.001  # so that a departure from the usual way must clearly win

# Takes a mask of the vectors to learn from, and weights to start at. Returns the head's weights.
Fit = Callable[[Tensor, Tensor | None], Tensor]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """One view's vectors for the labelled rows, on which heads are fitted and scored.

    The `vectors` and their `targets` are in ascending order of rows.
    """

    encoder: Encoder
    knowledge: Knowledge
    vectors: Tensor
    targets: Targets
    folds: Folds
    balanced: bool  # every class counts the same
    late: Callable[[], bool]  # whether time is up

    def with_best_strength(self, first: Candidate) -> Candidate:
        """Move a plain candidate's penalty for as long as that helps."""
        best = first
        for step in (-1, 1) if best.by_fold else ():
            while not self.late() and 0 <= (i := _STRENGTHS.index(best.strength) + step) < len(_STRENGTHS):
                other = self.plain(_STRENGTHS[i], like=best)
                if not lower_beyond_noise(other.errors, best.errors):
                    break
                best = other
            if best is not first:
                break
        return best

    def plain(self, strength: float, names: bool = True, like: Candidate | None = None) -> Candidate:
        """Fit on the labelled rows alone."""
        scaler, head = self.head_for(self.vectors[self.folds.train(self.targets.rows)], strength, names)
        x = scaler.features(self.vectors)

        def fit(train: Tensor, start: Tensor | None) -> Tensor:
            return head.fit([(x[train], self.targets[train])], start)

        return self.score(str(self.encoder.view), scaler, strength, fit, like)

    def without_names(self, named: Candidate) -> Candidate:
        plain = self.plain(named.strength, names=False, like=named)
        return replace(
            plain, name=f"{named.name}, without the labels' names", cost=named.cost * _VARIANT_COST_FACTOR
        )

    def head_for(self, texts: Tensor, strength: float, names: bool) -> tuple[Scaler, LinearHead]:
        """Scale the features by the vectors of these `texts`, and make a head with all that is known."""
        known, task = self.knowledge, self.encoder.task
        if len(texts) < 2 and known.names_as_texts is not None:  # they have no spread, so the names give one
            texts = torch.cat([texts, known.names_as_texts])
        scaler = Scaler.of(texts, known.poles, known.bias is not None, standardise=task.by_token)
        prior = scaler.from_layer(known.weight, known.bias)
        if names and known.names_as_texts is not None:
            some = scaler.features(texts[:: len(texts) // _ROWS_FOR_A_SPREAD + 1])
            by_name = name_prior(scaler, some, known.names_as_texts, known.names_as_tokens)
            prior = torch.where(prior.any(1, keepdim=True), prior, by_name)
        parts = task.parts_of_outputs()
        sharing = None if parts is None else torch.from_numpy(parts)
        return scaler, LinearHead(prior, strength, sharing, self.balanced, self.late)

    def score(
        self, name: str, scaler: Scaler, strength: float, fit: Fit, like: Candidate | None = None
    ) -> Candidate:
        """Fit once without each fold, and score that fold. The fits start from those of `like`."""
        rows, folds = self.targets.rows, self.folds
        x, targets = scaler.features(self.vectors[folds.scored(rows)]), self.targets[folds.scored(rows)]
        logits, by_fold = torch.zeros(len(x), len(self.knowledge.weight)), dict[int, Tensor]()
        for fold in folds.of_row[targets.rows].unique().tolist():
            # No start may come from another fold's fit, which has seen this fold's labels.
            by_fold[fold] = fit(folds.train(rows, without=fold), like.by_fold[fold] if like else None)
            own = folds.of_row[targets.rows] == fold
            logits[own] = x[own] @ by_fold[fold].T

        def on_all_rows() -> Tensor:
            if by_fold and (targets.rows >= folds.trainable).all():  # the head that a dev file scored
                return by_fold[0]
            return fit(folds.train(rows), by_fold.get(0))

        if self.balanced:
            targets = targets.reweighted(class_weights(self.targets.totals(logits.shape[1])))
        temperature = targets.best_temperature(logits)
        logits /= temperature
        return Candidate(
            name=name,
            encoder=self.encoder,
            cost=self.encoder.backbone.cost * (_VARIANT_COST_FACTOR if self.encoder.view.template else 1),
            strength=strength,
            scaler=scaler,
            by_fold=by_fold,
            on_all_rows=on_all_rows,
            targets=targets,
            logits=logits,
            temperature=temperature,
            errors=targets.errors(logits),
        )

    def with_transitions(self, tagger: Candidate) -> Candidate:
        """Weigh each fold's scores by how often one tag follows another in the other folds."""
        logits, scored = tagger.logits.clone(), tagger.targets
        for fold in tagger.by_fold:
            train = self.targets[self.folds.train(self.targets.rows, without=fold)]
            counts = count_transitions(
                x.numpy() for x in _by_row(train, train.y.where(train.weights > 0, -1))
            )
            own = self.folds.of_row[scored.rows] == fold
            logits[own] = weighed_by_transitions(logits[own], scored[own], counts)
        return replace(
            tagger,
            name=f"{tagger.name}, with tag transitions",
            cost=tagger.cost * _VARIANT_COST_FACTOR,
            logits=logits,
            errors=scored.errors(logits),
            transitions=True,
        )


def weighed_by_transitions(logits: Tensor, targets: Targets, counts: Transitions) -> Tensor:
    return torch.cat(
        [torch.from_numpy(with_transitions(x.numpy(), counts)) for x in _by_row(targets, logits)]
    )


def _by_row(targets: Targets, values: Tensor) -> list[Tensor]:
    """Split a value for each vector into those of each row."""
    return list(values.split(targets.rows.unique_consecutive(return_counts=True)[1].tolist()))
