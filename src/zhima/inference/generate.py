"""Continuing prompts with a left-to-right model."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from zhima.console import warn
from zhima.errors import DataError
from zhima.inference.batching import batch_by_tokens, check_wanted
from zhima.inference.memory import within_memory
from zhima.nn.beams import Search, beam_search
from zhima.nn.cache import Cache
from zhima.nn.decoding import Choose, Decoder, Sampler, greedy, unroll
from zhima.nn.int8_decoding import MOST_SEQUENCES, Int8Gpt
from zhima.nn.kernels import full_precision
from zhima.nn.layout import Batch
from zhima.nn.products import onednn_works
from zhima.tasks.results import Generation
from zhima.tasks.task import Decoding
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids

_LARGE_PROJECTION = 1 << 24  # weights; a smaller one may stay in the CPU's cache from step to step


class TextGenerator:
    """One job of generation, which may be given its prompts a few at a time."""

    def __init__(self, int8: Int8Gpt, tokenizer: SubwordTokenizer, how: Decoding) -> None:
        self.backbone, self.head, self.int8 = int8.gpt, int8.head, int8
        self.tokenizer, self.how = tokenizer, how
        self._seen: Counter[int] = Counter()

    @torch.inference_mode()
    def write(self, inputs: Sequence[Input]) -> list[Generation]:
        prompts = self._prompts(inputs)
        seeds = [self._seed(prompt) for prompt in prompts]
        sizes = [(len(prompt) + self._limit(prompt)) * self.how.beams for prompt in prompts]

        def write(budget: int) -> list[list[int]]:
            written: list[list[int]] = [[] for _ in prompts]
            least = 2 * budget // MOST_SEQUENCES * self.how.beams if self.how.int8 else 0
            for run in batch_by_tokens([max(size, least) for size in sizes], 2 * budget):
                for i, token in self._tokens([prompts[i] for i in run], [seeds[i] for i in run]):
                    written[run[i]].append(token)
            return written

        written = within_memory(self.backbone, write)
        self._report_limit(prompts, written)
        return [
            Generation(self._text(prompt, ids), ids) for prompt, ids in zip(prompts, written, strict=True)
        ]

    @torch.inference_mode()
    def stream(self, item: Input) -> Iterator[str]:
        """Yield the text that `write` would give, piece by piece."""
        (prompt,) = self._prompts([item])
        ids, shown = [], 0
        for _, token in self._tokens([prompt], [self._seed(prompt)]):
            ids.append(token)
            text = self._text(prompt, ids).rstrip("\ufffd")  # a character's other bytes may be yet to come
            yield text[shown:]
            shown = len(text)
        yield self._text(prompt, ids)[shown:]
        self._report_limit([prompt], [ids])

    def _prompts(self, inputs: Sequence[Input]) -> list[Ids]:
        prompts, window = [], self.backbone.window
        for item, (ids, *pair) in zip(inputs, self.tokenizer.split(inputs), strict=True):
            ids = ids[-self.how.truncate :] if self.how.truncate else ids
            if pair:
                raise DataError("A prompt is one text, not a pair. Name its column with --text-column.")
            if len(ids) >= window:
                raise DataError(
                    f"The prompt {item.text!r:.40} has {len(ids):,} tokens, and the model's context holds "
                    f"{window:,} with what it writes. --truncate N keeps a prompt's last N tokens."
                )
            prompts.append(ids if len(ids) or not self.tokenizer.filler else self.tokenizer.filler.ids)
        return prompts

    def _seed(self, prompt: Ids) -> list[int]:
        """The seed for one prompt's sample.

        It depends on the prompt and not on its place, and a repeated prompt draws afresh.
        """
        key = zlib.crc32(prompt.tobytes())
        self._seen[key] += 1
        return [self.how.seed, key, self._seen[key]]

    def _limit(self, prompt: Ids) -> int:
        return min(self.how.max_new_tokens, self.backbone.window - len(prompt))

    def _tokens(self, prompts: Sequence[Ids], seeds: Sequence[list[int]]) -> Iterator[tuple[int, int]]:
        how, limits = self.how, list(map(self._limit, prompts))
        vocabulary = self.tokenizer.backend.get_vocab_size()  # a table may have rows that no token uses
        output, one_greedy = self.head.output, len(prompts) == how.beams == 1 and not how.samples
        # The shortlist needs fixed fp32 weights, and an x86 CPU, whose int8 kernels are fast.
        is_exact = output.precision == "fp32" and output.weight.is_cpu and onednn_works()
        shortlists = one_greedy and is_exact and output.weight.numel() >= _LARGE_PROJECTION

        def step(batch: Batch, cache: Cache) -> torch.Tensor:
            check_wanted()
            if how.int8:
                with full_precision():
                    return self.int8.logits(batch, cache)[:, :vocabulary]
            states = self.backbone.step(batch, cache)
            return (
                self.int8.contenders(states, vocabulary) if shortlists else self.head(states)[:, :vocabulary]
            )

        decoder = Decoder(
            step,
            Batch.of(prompts, device=self.backbone.device),
            Cache(max(len(prompt) + limit for prompt, limit in zip(prompts, limits, strict=True))),
        )
        if how.beams > 1:
            best = beam_search(decoder, limits, self.tokenizer.end, Search(how.beams))
            return ((i, token) for i, tokens in enumerate(best) for token in tokens)
        choose: Choose = greedy
        if how.samples:
            choose = Sampler(
                list(map(np.random.default_rng, seeds)), how.temperature or 1.0, how.top_k, how.top_p
            )
        return unroll(decoder, limits, self.tokenizer.end, choose)

    def _text(self, prompt: Ids, ids: list[int]) -> str:
        # Whether a token begins with a space can depend on the one before it.
        last = prompt[-1:].tolist()
        before, both = self.tokenizer.decode(last), self.tokenizer.decode(last + ids)
        return both[len(before) :] if both.startswith(before) else self.tokenizer.decode(ids)

    def _report_limit(self, prompts: Sequence[Ids], written: Sequence[list[int]]) -> None:
        cut = sum(
            len(ids) == self._limit(prompt) < self.how.max_new_tokens and ids[-1] != self.tokenizer.end
            for prompt, ids in zip(prompts, written, strict=True)
        )
        if cut:
            warn(f"{cut} of the texts stopped early, at the context limit of {self.backbone.window} tokens.")
