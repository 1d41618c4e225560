"""Fine-tuning a published encoder-decoder: what it is told about its new job, and the run's defaults."""

import math
from collections.abc import Sequence
from unicodedata import east_asian_width

from zhima.console import warn
from zhima.errors import DataError
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.storage.generation import GenerationConfig
from zhima.storage.manifest import Manifest
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.reader import Labelled
from zhima.tasks.translate import TRANSLATION_PREFIX, with_prefix
from zhima.text.inputs import Input
from zhima.text.languages import other_languages
from zhima.text.tokenizer import Ids
from zhima.workflows.selection.budget import affordable_epochs
from zhima.workflows.train import defaults
from zhima.workflows.train.settings import Settings

_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 3, 30, 300
_ROWS_FOR_THE_LANGUAGE = 50


def check_texts(
    tokenizer: PairTokenizer, inputs: Sequence[Input], targets: Sequence[str], settings: Settings
) -> None:
    """Refuse texts that the model cannot hold, or that are in a script which its vocabulary lacks."""
    sources = tokenizer.sources([with_prefix(settings.prefix, item.text) for item in inputs])
    for side, found in (("sources", sources), ("targets", tokenizer.targets(targets))):
        long = sum(len(tokenizer.framed(ids, settings.truncate)) > tokenizer.longest for ids in found)
        if long:
            raise DataError(
                f"{long:,} of the {side} are over the {tokenizer.longest:,} tokens that {settings.model} "
                f"holds. Shorten them, or pass --truncate {tokenizer.longest}."
            )
        unknown = sum(tokenizer.tokenizer.unknown in ids for ids in found)
        lacking = (
            f"{unknown:,} of the {len(found):,} {side} have characters that {settings.model} does not know."
        )
        if unknown > len(found) / 2:
            raise DataError(f"{lacking} Choose a model for their language, or leave out --model.")
        if unknown:
            warn(f"{lacking} It can neither read nor write those characters.")


def is_translation(data: Labelled[str], prefix: str | None, base: Manifest) -> bool:
    """True if each target says all that its source does, in another language."""
    if TRANSLATION_PREFIX.match(f"{(prefix or '').rstrip(': ')}:"):
        return True
    step = len(data.labels) // _ROWS_FOR_THE_LANGUAGE + 1
    source, target = " ".join(x.text for x in data.inputs[::step]), " ".join(data.labels[::step])
    if _letters(target) < _letters(source) / 2:  # a summary, in whichever language
        return False
    return bool(base.longest_source) or other_languages([source[:4000]]) != other_languages([target[:4000]])


def _letters(text: str) -> int:
    """Roughly how many letters the text would have in English. A Chinese character says as much as three."""
    return sum(3 if east_asian_width(character) == "W" else 1 for character in text)


def relax_generation_config(
    config: GenerationConfig, targets: Sequence[Ids], translates: bool
) -> GenerationConfig:
    """Loosen the generation settings, which were made for another job, so that they allow these targets."""
    lengths, n = [len(ids) for ids in targets], config.no_repeat_ngram_size
    repeating = sum(_repeats(ids.tolist(), n) for ids in targets) if n else 0
    changes = {
        "min_length": min(config.min_length, *lengths),
        "max_length": config.max_length and max(config.max_length, 2 * max(lengths)),
        "no_repeat_ngram_size": 0 if translates or repeating > len(targets) / 2 else n,
    }
    return config.model_copy(update=changes)


def _repeats(ids: list[int], n: int) -> bool:
    ngrams = [tuple(ids[i : i + n]) for i in range(len(ids) - n + 1)]
    return len(set(ngrams)) < len(ngrams)


def for_model(settings: Settings, backbone: EncoderDecoder, pairs: int, tokens: int) -> Settings:
    """Fill in a published model's defaults: a few epochs of small batches, at its width's usual rate."""
    if "batch_size" not in settings.model_fields_set:
        settings = settings.filled(batch_tokens=min(max(tokens // 50, 256), max(1500, 8 * tokens // pairs)))
    epoch = math.ceil(
        tokens / settings.batch_tokens if settings.batch_tokens else pairs / settings.batch_size
    )
    # A token passes through only the encoder or the decoder, so half of the weights.
    if not settings.has_budget:
        cost = sum(p.numel() for p in backbone.parameters()) // 2 * tokens
        wanted = max(_EPOCHS, min(math.ceil(_FEWEST_STEPS / epoch), _MOST_EPOCHS))
        settings = settings.filled(epochs=affordable_epochs(backbone.device, cost, wanted))
    return defaults.for_device(settings, backbone).filled(
        lr=backbone.fine_tuning_rate,
        eval_every=min(epoch * math.ceil(100 / epoch), 2000),
        label_smoothing=0.0,
    )
