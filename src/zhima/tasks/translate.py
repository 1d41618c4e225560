"""A text from an encoder-decoder: a translation, a summary, or any other that it has learned to write."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from zhima.console import warn
from zhima.errors import DataError
from zhima.tasks.layouts.translations import PairReader
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.results import Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import Task
from zhima.text.inputs import Input
from zhima.text.sentences import CHINESE, sentence_starts
from zhima.text.tokenizer import Ids
from zhima.text.windows import divide

LONGEST_SENTENCE = 128  # tokens; a published translator takes a longer text by sentences
TRANSLATION_PREFIX = re.compile(r"\s*translate\b[^:\n]{1,60}:\s*", re.IGNORECASE)  # T5's instruction


def with_prefix(prefix: str | None, text: str) -> str:
    return f"{prefix.rstrip()} {text}" if prefix else text


@dataclass(frozen=True)
class Translation:
    translation: str


@dataclass(frozen=True)
class TranslationEvaluation(Scored):
    bleu: float  # from 0 to 100
    chrf: float
    signature: str  # sacreBLEU's record of its settings


class Translate(Task[str, Translation]):
    reader, returns, metrics = PairReader, Translation, ("chrf", "bleu")
    takes, answers_blank = ("beams", "length_penalty", "max_new_tokens", "prefix"), True
    settings = "size", "dev_target", "vocab_size", "batch_tokens", "label_smoothing", "prefix", "by_sentence"
    most_held_out, weighed_by = 1000, "100 − chrF"

    @cached_property
    def tokenizer(self) -> PairTokenizer:
        return self.backend.pair_tokenizer()

    def predict(self, inputs: Sequence[Input]) -> list[Translation]:
        self.refuse_pairs(inputs)
        parts = [self._parts(item.text) for item in inputs]
        written = iter(self.write([part for own in parts for part in own if not isinstance(part, str)]))
        results = []
        for own in parts:
            texts = [""]
            for part in own:
                text = part if isinstance(part, str) else self.tokenizer.text(next(written))
                edges = texts[-1][-1:], text[:1]
                gap = all(edge.strip() for edge in edges) and not any(map(_is_chinese, edges))
                if text:  # an empty one is skipped, so that the next gap depends on the text before it
                    texts.append(f" {text}" if gap else text)
            results.append(Translation("".join(texts).strip()))
        return results

    def write(self, sources: Sequence[Ids]) -> list[list[int]]:
        """Generate the target tokens for each source."""
        limits = list(map(self._limit, sources))
        written = self.backend.translate(sources, limits, self.options) if sources else []
        if self.tokenizer.generation and not self.scoring:
            if cut := sum(len(ids) == limit for ids, limit in zip(written, limits, strict=True)):
                warn(f"{cut:,} of the texts stopped at the limit of {limits[0]:,} tokens (--max-new-tokens).")
            if unknown := sum(self.tokenizer.tokenizer.unknown in ids for ids in sources):
                warn(f"{unknown:,} of the texts have characters that the model does not know, and ignores.")
        return written

    def _limit(self, source: Ids) -> int:
        """Return the most tokens to write, including the one that ends the text."""
        config, asked = self.tokenizer.generation, self.options.max_new_tokens
        if config is None:  # the input's length + 50 is the Transformer paper's limit
            words = len(source) - self.tokenizer.specials
            return asked or min(words + 50, 3 * words + 10)
        own = max(config.max_length - 1, 1) if config.max_length else self.windower.size
        return min(asked or own, self.tokenizer.longest)

    @property
    def prefix(self) -> str | None:
        return self.manifest.prefix if self.options.prefix is None else self.options.prefix

    def _parts(self, text: str) -> list[Ids | str]:
        """Divide a text into sources to translate and line ends to keep.

        Only a translation may be split into sentences.
        """
        if not text.strip():
            return []
        tokenizer, prefix, longest = self.tokenizer, self.prefix, self.manifest.longest_source
        (whole,) = tokenizer.sources([with_prefix(prefix, text)])
        as_published = tokenizer.generation and not self.manifest.columns
        if as_published and (instruction := TRANSLATION_PREFIX.match(with_prefix(prefix, text))):
            prefix, text, longest = instruction[0], instruction.string[instruction.end() :], LONGEST_SENTENCE
        if longest and len(whole) > longest and not self.truncate:
            return self._sentences(text, prefix, longest)
        source = tokenizer.framed(whole, self.truncate)
        if tokenizer.generation and len(source) > tokenizer.longest:
            raise DataError(
                f"The text {text!r:.40} has {len(source):,} tokens, and the model reads "
                f"{tokenizer.longest:,}. Shorten it, or pass --truncate {tokenizer.longest}."
            )
        return [source] if len(whole) else []

    def _sentences(self, text: str, prefix: str | None, longest: int) -> list[Ids | str]:
        """Split a text into sentences and line ends. A sentence that is still too long is divided evenly."""
        tokenizer, parts = self.tokenizer, list[Ids | str]()
        (start,) = tokenizer.sources([(prefix or "").strip()])
        if tokenizer.generation:  # a published model has learned longer sentences than any one file holds
            longest = self.windower.size - tokenizer.specials
        room = max(longest - len(start), 1)
        for line in re.split(r"(\s*\n\s*)", text):
            if not line.strip():
                parts.append("\n" * line.count("\n"))
                continue
            sentences = [line[a:b].strip() for a, b in pairwise([*sentence_starts(line), len(line)])]
            for ids in tokenizer.sources([with_prefix(prefix, sentence) for sentence in sentences]):
                if len(ids := ids[len(start) :]):
                    pieces = (np.append(start, ids[span]) for (span,) in divide([len(ids)], room))
                    parts += map(tokenizer.framed, pieces)
        return parts

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[str], results: Sequence[Translation]
    ) -> TranslationEvaluation:
        return evaluate_translations(labels, [result.translation for result in results])

    def verdicts(self, label: str, result: Translation) -> Iterator[Verdict]:
        from sacrebleu.metrics.chrf import CHRF

        error = 100 - CHRF().sentence_score(result.translation, [label]).score
        yield Verdict(label, result.translation, label == result.translation, error)


def evaluate_translations(labels: Sequence[str], translations: Sequence[str]) -> TranslationEvaluation:
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    letters = "".join("".join(labels).split())
    bleu = BLEU(tokenize="zh" if len(CHINESE.findall(letters)) > len(letters) / 4 else "13a", force=True)
    scores = (metric.corpus_score(list(translations), [list(labels)]).score for metric in (bleu, CHRF()))
    return TranslationEvaluation(
        "translate", len(labels), next(scores), next(scores), str(bleu.get_signature())
    )


def _is_chinese(character: str) -> bool:
    return bool(CHINESE.match(character)) or character in "。！？，；：」』"
