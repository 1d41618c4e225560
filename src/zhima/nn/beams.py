"""Beam search: following several likely continuations at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from zhima.nn.decoding import Decoder, Rules, top_k, with_fewest_moves


class Beam(NamedTuple):
    score: float  # the log-probability; once finished, divided by the length penalty
    tokens: list[int]
    parent: int = 0  # its row in the step before


@dataclass(frozen=True)
class Search:
    """The Transformer paper's beam search.

    It maximises log-probability / ((5 + length) / 6)^alpha (Wu et al. 2016).
    """

    beams: int
    alpha: float = 0.6

    def penalty(self, length: int) -> float:
        return math.pow((5 + length) / 6, self.alpha)

    def may_finish(self, rank: int) -> bool:
        """True if a candidate of this rank, counted from 0, may become a finished beam."""
        return True

    def goes_on(self, best: Beam, finished: Sequence[Beam], limit: int) -> bool:
        """True if the best live beam could still win. Log-probabilities only fall, which gives the bound."""
        return not finished or best.score / self.penalty(limit) > finished[0].score


@dataclass(frozen=True)
class PublishedSearch(Search):
    """The search that a `generation_config.json` describes: the best log-probability / length^alpha."""

    early_stopping: bool | Literal["never"] = False

    def penalty(self, length: int) -> float:
        return math.pow(length, self.alpha)

    def may_finish(self, rank: int) -> bool:
        return rank < self.beams

    def goes_on(self, best: Beam, finished: Sequence[Beam], limit: int) -> bool:
        if len(finished) < self.beams:
            return True
        length = limit if self.early_stopping == "never" and self.alpha > 0 else len(best.tokens)
        return self.early_stopping is not True and best.score / self.penalty(length) > finished[-1].score


@dataclass
class _Hypotheses:
    """The beams of one input sequence."""

    limit: int
    live: list[Beam] = field(default_factory=lambda: [Beam(0.0, [])])
    finished: list[Beam] = field(default_factory=list)  # the best first

    def advance(
        self, candidates: list[tuple[float, int, int, Beam]], end: int | None, search: Search
    ) -> bool:
        """Keep the best candidates, and return whether the search should continue.

        A candidate is a score, a token, and the row and beam that the token would follow.
        """
        self.live = []
        for rank, (score, token, row, beam) in enumerate(
            sorted(candidates, key=lambda candidate: -candidate[0])
        ):
            if len(self.live) == search.beams:
                break
            tokens = [*beam.tokens, token]
            if token != end and len(tokens) < self.limit:
                self.live.append(Beam(score, tokens, row))
            elif search.may_finish(rank) and score > -math.inf:
                self.finished.append(Beam(score / search.penalty(len(tokens)), tokens))
        self.finished = sorted(self.finished, key=lambda beam: -beam.score)[: search.beams]
        return bool(self.live) and search.goes_on(self.live[0], self.finished, self.limit)


def beam_search(
    decoder: Decoder, limits: Sequence[int], end: int | None, search: Search, rules: Rules | None = None
) -> list[list[int]]:
    """Return the best continuation of each sequence, of up to `limits[i]` tokens."""
    sequences = active = [_Hypotheses(limit) for limit in limits]
    while True:
        log_p = decoder.logits.log_softmax(-1)
        if rules:
            written = [beam.tokens for sequence in active for beam in sequence.live]
            log_p = rules(log_p, written, [sequence.limit for sequence in active for _ in sequence.live])
        # At most one of a beam's continuations is the end token, so `beams` + 1 of them are enough.
        scores, tokens = (x.tolist() for x in top_k(log_p, search.beams + 1))
        unfinished, first_row = [], 0
        for sequence in active:
            candidates = [
                (beam.score + score, token, row, beam)
                for row, beam in enumerate(sequence.live, first_row)
                for score, token in zip(scores[row], tokens[row], strict=True)
            ]
            first_row += len(sequence.live)
            unfinished.append(sequence.advance(candidates, end, search))
        if not (active := [active[i] for i in with_fewest_moves(unfinished)]):
            return [sequence.finished[0].tokens if sequence.finished else [] for sequence in sequences]
        live = [beam for sequence in active for beam in sequence.live]
        decoder.advance([beam.parent for beam in live], [beam.tokens[-1] for beam in live])
