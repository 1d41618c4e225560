"""Writing a target for each source with an encoder-decoder."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from zhima.inference.batching import batch_by_tokens, check_wanted
from zhima.nn.beams import PublishedSearch, Search, beam_search
from zhima.nn.cache import BeamCache
from zhima.nn.decoding import Decoder, greedy, unroll
from zhima.nn.devices import upload
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.layout import Batch
from zhima.storage.generation import GenerationConfig
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.task import Options
from zhima.text.tokenizer import Ids


def translate(
    backbone: EncoderDecoder,
    tokenizer: PairTokenizer,
    sources: Sequence[Ids],
    limits: Sequence[int],
    options: Options,
    budget: int,
) -> list[list[int]]:
    """Write up to `limits[i]` tokens for `sources[i]`, which has its special tokens."""
    config, search = tokenizer.generation, _search(options, tokenizer.generation)
    rules = partial(apply_rules, config) if config else None

    def step(batch: Batch, cache: BeamCache) -> Tensor:
        check_wanted()
        return backbone.logits(backbone.step(batch, cache))

    written: list[list[int]] = [[] for _ in sources]
    # A step reads all the decoder's weights for one token of each beam, so large batches are cheaper.
    for run in batch_by_tokens([len(ids) + 12 * search.beams for ids in sources], 2 * budget):
        cache = backbone.remember(Batch.of([sources[i] for i in run], None, backbone.device))
        decoder = Decoder(step, Batch.of([[tokenizer.start]] * len(run), None, backbone.device), cache)
        batch_limits = [limits[i] for i in run]
        if search.beams > 1:
            for i, tokens in zip(
                run, beam_search(decoder, batch_limits, tokenizer.end, search, rules), strict=True
            ):
                written[i] = tokens
        else:
            for i, token in unroll(decoder, batch_limits, tokenizer.end, greedy, rules):
                written[run[i]].append(token)
    return written


def _search(options: Options, config: GenerationConfig | None) -> Search:
    beams, alpha = options.beams, options.length_penalty
    if config is None:  # the paper's settings (section 6.1)
        return Search(beams or 4, 0.6 if alpha is None else alpha)
    alpha = config.length_penalty if alpha is None else alpha
    return PublishedSearch(beams or config.num_beams, alpha, config.early_stopping)


def apply_rules(
    config: GenerationConfig, scores: Tensor, written: Sequence[Sequence[int]], limits: Sequence[int]
) -> Tensor:
    """Change the next token's scores [B, V] as a checkpoint asks, given what each row has written."""
    length, device = len(written[0]) + 1, scores.device  # with the start token
    if config.repetition_penalty != 1:
        used = upload([[config.decoder_start_token_id, *tokens] for tokens in written], device)
        used_scores, penalty = scores.gather(1, used), config.repetition_penalty
        penalised = torch.where(used_scores < 0, used_scores * penalty, used_scores / penalty)
        scores.scatter_(1, used, penalised)
    if config.no_repeat_ngram_size or config.bad_words:
        forbidden = [(row, x) for row, tokens in enumerate(written) for x in _forbidden(config, tokens)]
        if forbidden:
            scores[tuple(upload(forbidden, device).T)] = -math.inf
    if length < config.min_length:
        scores[:, config.eos_token_id] = -math.inf
    if config.forced_bos_token_id is not None and length == 1:
        _force(scores, range(len(scores)), config.forced_bos_token_id)
    if config.forced_eos_token_id is not None:
        _force(
            scores, [row for row, limit in enumerate(limits) if length == limit], config.forced_eos_token_id
        )
    return scores.log_softmax(-1) if config.renormalize_logits else scores


def _forbidden(config: GenerationConfig, written: Sequence[int]) -> list[int]:
    """The tokens that would finish a bad word, or repeat an n-gram."""
    tokens, n = [config.decoder_start_token_id, *written], config.no_repeat_ngram_size
    ngrams = [tokens[i : i + n] for i in range(len(tokens) - n + 1)] if n else []
    return [x[-1] for x in (*ngrams, *config.bad_words) if x[:-1] == tokens[len(tokens) + 1 - len(x) :]]


def _force(scores: Tensor, rows: Sequence[int], token: int) -> None:
    """Make `token` the only choice in these rows."""
    if rows:
        chosen = upload(rows, scores.device)
        scores[chosen] = -math.inf
        scores[chosen, token] = 0
