"""A text in another language, from the encoder-decoder."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zhima.tasks.layouts.translations import PairReader
from zhima.tasks.results import Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import Task
from zhima.text.inputs import Input
from zhima.text.sentences import CHINESE, sentence_starts
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids
from zhima.text.windows import divide


def sentence_ids(tokenizer: SubwordTokenizer, texts: Sequence[str]) -> list[Ids]:
    """With single spaces, and one in front, so that a first word is spelled like any other."""
    return [ids for (ids,) in tokenizer.split([Input(spaced(text)) for text in texts])]


def spaced(text: str) -> str:
    return "".join(f" {word}" for word in text.split())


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
    takes, answers_blank = ("beams", "length_penalty"), True
    settings = "size", "dev_target", "vocab_size", "batch_tokens", "label_smoothing"
    most_held_out, weighed_by = 1000, "100 − chrF"

    def predict(self, inputs: Sequence[Input]) -> list[Translation]:
        self.refuse_pairs(inputs)
        tokenizer = self.windower.tokenizer
        assert isinstance(tokenizer, SubwordTokenizer)
        parts = [self._parts(tokenizer, item.text) for item in inputs]
        sources = [part for own in parts for part in own if not isinstance(part, str)]
        written = iter(self.backend.translate(sources, self.options.beams, self.options.length_penalty))
        results = []
        for own in parts:
            texts = [""]
            for part in own:
                text = part if isinstance(part, str) else tokenizer.decode(next(written)).strip()
                edges = texts[-1][-1:], text[:1]
                gap = all(edge.strip() for edge in edges) and not any(map(_is_chinese, edges))
                texts.append(" " * gap + text or texts.pop())
            results.append(Translation("".join(texts).strip()))
        return results

    def _parts(self, tokenizer: SubwordTokenizer, text: str) -> list[Ids | str]:
        """Ids to translate, and line ends to keep. A text longer than any in training goes by sentences."""
        (whole,) = sentence_ids(tokenizer, [text])
        longest = self.manifest.longest_source or self.windower.size
        if self.truncate or len(whole) <= longest:
            return [whole[: self.truncate]] if len(whole) else []
        parts: list[Ids | str] = []
        for line in re.split(r"(\s*\n\s*)", text):
            if not line.strip():
                parts.append("\n" * line.count("\n"))
                continue
            sentences = [line[a:b] for a, b in pairwise([*sentence_starts(line), len(line)])]
            for ids in sentence_ids(tokenizer, sentences):
                parts += [np.asarray(ids[span]) for (span,) in divide([len(ids)], longest) if len(ids)]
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
