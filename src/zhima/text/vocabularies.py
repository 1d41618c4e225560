"""Each paper's tokenizer, built from a vocabulary or from the files that came before `tokenizer.json`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from zhima.text.subwords import USUAL_SPECIALS

Options = Mapping[str, Any]  # a tokenizer_config.json


def read_wordpiece(path: Path, options: Options) -> Tokenizer:
    """Read BERT's `vocab.txt`, which has a token a line. The first ERNIE adds a tab and the id."""
    lines = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    numbered = [re.fullmatch(r"(.*)\t(\d+)", line) for line in lines]
    if all(numbered):
        vocabulary = {match[1]: int(match[2]) for match in numbered if match}
    else:
        vocabulary = {line: i for i, line in enumerate(lines)}
    return build_wordpiece(vocabulary, options)


def build_wordpiece(vocabulary: dict[str, int], options: Options) -> Tokenizer:
    # With no config, as in SpanBERT's release, capitals in the vocabulary show that it is cased.
    cased = sum(token.istitle() and token.isalpha() for token in vocabulary) > len(vocabulary) / 100
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", not cased),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return _finish(tokenizer, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1")


def build_bpe(
    vocabulary: dict[str, int], merges: list[tuple[str, str]], model_type: str, options: Options
) -> Tokenizer:
    """Build a BPE tokenizer: over characters for GPT-1, and over bytes for GPT-2 and RoBERTa."""
    if model_type == "openai-gpt":
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", end_of_word_suffix="</w>"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.decoder = decoders.BPEDecoder(suffix="</w>")
        return _finish(tokenizer)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(
        add_prefix_space=options.get("add_prefix_space", False)
    )
    tokenizer.decoder = decoders.ByteLevel()
    if model_type in ("roberta", "bart"):
        return _finish(tokenizer, "<s> $A </s>", "<s> $A </s> </s> $B </s>")
    return _finish(tokenizer)


def read_unigram(path: Path, model_type: str, options: Options) -> Tokenizer:
    """Read a SentencePiece model, and add the cleaning that XLNet and ALBERT do before it."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto = ModelProto.FromString(path.read_bytes())
    pieces = [(piece.piece, piece.score) for piece in proto.pieces]
    charsmap = proto.normalizer_spec.precompiled_charsmap
    return build_unigram(pieces, proto.trainer_spec.unk_id, model_type, options, charsmap)


def build_unigram(
    pieces: Sequence[tuple[str, float]],
    unknown: int,
    model_type: str,
    options: Options,
    charsmap: bytes = b"",
) -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram(list(pieces), unknown))
    steps = [normalizers.Replace(Regex("``|''"), '"')]
    if model_type == "t5":  # which leaves all the cleaning to SentencePiece
        steps = []
    elif not options.get("keep_accents", False):
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if options.get("do_lower_case", model_type == "albert"):
        steps.append(normalizers.Lowercase())
    if charsmap:
        steps.append(normalizers.Precompiled(charsmap))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    if model_type == "t5":
        return _finish(tokenizer, "$A </s>", "$A </s> $B </s>")
    if model_type == "xlnet":
        return _finish(tokenizer, "$A <sep> <cls>:2", "$A <sep> $B:1 <sep>:1 <cls>:2")
    return _finish(tokenizer, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1")


def _finish(tokenizer: Tokenizer, single: str = "", pair: str = "") -> Tokenizer:
    """Register the special tokens, and add the templates for a `single` text and a `pair`."""
    names = [name for usual in USUAL_SPECIALS.values() for name in usual]
    present = {name: i for name in names if (i := tokenizer.token_to_id(name)) is not None}
    # A mask takes the space before it, as the word that it stands for would.
    tokenizer.add_special_tokens(
        [AddedToken(name, lstrip=name == "<mask>", normalized=False) for name in present]
    )
    if single:
        used = [(name, i) for name, i in present.items() if name in pair]
        tokenizer.post_processor = processors.TemplateProcessing(
            single=single, pair=pair, special_tokens=used
        )
    return tokenizer
