"""A published encoder-decoder's `generation_config.json`: how its texts begin, end and are searched for."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from zhima.errors import ModelError, explain

GENERATION = "generation_config.json"

# Settings that change the text and that zhima lacks, with the value that leaves the text alone.
_UNSUPPORTED = {
    "do_sample": False,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "token_healing": False,
    **dict.fromkeys(("begin_suppress_tokens", "constraints", "dola_layers", "force_words_ids")),
    **dict.fromkeys(("exponential_decay_length_penalty", "forced_decoder_ids", "sequence_bias")),
    **dict.fromkeys(("max_time", "stop_strings", "watermarking_config")),
}


class GenerationConfig(BaseModel, frozen=True):
    """Decoding settings, with transformers' names and defaults.

    `min_length` and `max_length` count the start token.
    """

    decoder_start_token_id: NonNegativeInt
    eos_token_id: NonNegativeInt
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    forced_bos_token_id: NonNegativeInt | None = None
    forced_eos_token_id: NonNegativeInt | None = None
    num_beams: PositiveInt = 1
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    min_length: NonNegativeInt = 0
    max_length: PositiveInt | None = None
    no_repeat_ngram_size: NonNegativeInt = 0
    repetition_penalty: PositiveFloat = 1.0
    bad_words_ids: list[list[NonNegativeInt]] | None = None
    suppress_tokens: list[NonNegativeInt] | None = None
    renormalize_logits: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any], model_config: Mapping[str, Any], vocab_size: int) -> Self:
        """Validate the `given` settings. Older checkpoints have none, and keep them in `config.json`."""
        tokens = {key: model_config.get(key) for key in ("decoder_start_token_id", "eos_token_id")}
        stated = {key: x for key, x in (given or model_config).items() if x is not None}
        fields: dict[str, Any] = tokens | stated
        for key, harmless in _UNSUPPORTED.items():
            if fields.get(key, harmless) not in (harmless, []):
                raise ModelError(f"the generation setting {key}={fields[key]!r:.40} is not supported")
        for key in ("eos_token_id", "forced_eos_token_id"):
            if isinstance(fields.get(key), list) and len(fields[key]) == 1:
                (fields[key],) = fields[key]
        for side in ("min", "max"):
            if f"{side}_new_tokens" in fields:
                fields[f"{side}_length"] = fields[f"{side}_new_tokens"] + 1
        try:
            config = cls.model_validate(fields)
        except ValidationError as error:
            raise ModelError(f"its generation settings are not supported: {explain(error)}") from None
        ids = [config.decoder_start_token_id, config.eos_token_id, config.forced_bos_token_id or 0]
        ids += [config.forced_eos_token_id or 0, *(i for word in config.bad_words for i in word)]
        if max(ids) >= vocab_size:
            raise ModelError(f"its generation settings name the token {max(ids)}, which it does not have")
        return config

    @property
    def bad_words(self) -> list[list[int]]:
        """The sequences of tokens that may not be generated."""
        words = [word for word in self.bad_words_ids or () if word not in ([], [self.eos_token_id])]
        return words + [[token] for token in self.suppress_tokens or ()]


SEARCH_SETTINGS = {name for name in GenerationConfig.model_fields if not name.endswith("_token_id")}
