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
    """The paper's search: the best log-probability / ((5 + length) / 6)^alpha (Wu et al. 2016)."""

    beams: int
    alpha: float = 0.6

    def penalty(self, length: int) -> float:
        return math.pow((5 + length) / 6, self.alpha)

    def may_finish(self, rank: int) -> bool:
        """Whether the continuation of this rank, from 0, counts if it ends its text."""
        return True

    def goes_on(self, best: Beam, finished: Sequence[Beam], limit: int) -> bool:
        """Log-probabilities only fall, so this bounds what the best live beam can still reach."""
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
class _Text:
    limit: int
    live: list[Beam] = field(default_factory=lambda: [Beam(0.0, [])])
    finished: list[Beam] = field(default_factory=list)  # the best first

    def advance(self, offers: list[tuple[float, int, int, Beam]], end: int | None, search: Search) -> bool:
        """Keep the best of the offers: a score, a token, and the row and beam that it would follow."""
        self.live = []
        for rank, (score, token, row, beam) in enumerate(sorted(offers, key=lambda offer: -offer[0])):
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
    """For each sequence, its best continuation of up to its limit of tokens."""
    texts = active = [_Text(limit) for limit in limits]
    while True:
        log_p = decoder.logits.log_softmax(-1)
        if rules:
            written = [beam.tokens for text in active for beam in text.live]
            log_p = rules(log_p, written, [text.limit for text in active for _ in text.live])
        # At most one of a beam's continuations is the end, so one more than `beams` is enough.
        scores, tokens = (x.tolist() for x in top_k(log_p, search.beams + 1))
        goes_on, first_row = [], 0
        for text in active:
            offers = [
                (beam.score + score, token, row, beam)
                for row, beam in enumerate(text.live, first_row)
                for score, token in zip(scores[row], tokens[row], strict=True)
            ]
            first_row += len(text.live)
            goes_on.append(text.advance(offers, end, search))
        if not (active := [active[i] for i in with_fewest_moves(goes_on)]):
            return [text.finished[0].tokens if text.finished else [] for text in texts]
        live = [beam for text in active for beam in text.live]
        decoder.advance([beam.parent for beam in live], [beam.tokens[-1] for beam in live])
