"""Learn a paper's kind of vocabulary from a corpus. The same texts always give the same tokenizer."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Literal, NamedTuple

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from zhima.text.atoms import Kind, kind_of
from zhima.text.sentences import CHINESE
from zhima.text.spread import Spread
from zhima.text.subwords import SubwordTokenizer
from zhima.text.vocabularies import build_bpe, build_unigram, build_wordpiece

Vocabulary = Literal["wordpiece", "cased-wordpiece", "bpe", "byte-bpe", "unigram", "xlnet-unigram"]
Merge = tuple[str, str]

_COVERAGE = 0.9995  # of the corpus's characters, which is SentencePiece's default
_ASCII = "".join(map(chr, range(33, 127)))
# The trainers skip a very long line, or take quadratic time over a very long word.
_LINE = re.compile(r".{1,1000}(?!\S)|.{1,1000}")


class _Sample(NamedTuple):
    documents: Sequence[str]  # as they are, for the alphabet
    lines: list[str]  # to count longer pieces in
    spread: Spread | None  # which says what may be kept; with none, anything seen twice


def learn_tokenizer(
    kind: Vocabulary, documents: Sequence[str], size: int, split_chinese: bool = False, screened: bool = True
) -> SubwordTokenizer:
    """Learn the commonest pieces, of those that many different documents share.

    `size` is a target: a small corpus gives fewer tokens, and a large alphabet may need more. With
    `split_chinese`, no piece is longer than a Chinese character. Without `screened`, any piece that comes
    twice may be kept, so a name or a number may be.
    """
    learners: dict[Vocabulary, Callable[[_Sample, int], Tokenizer]] = {
        "wordpiece": partial(_wordpiece, lower=True),
        "cased-wordpiece": partial(_wordpiece, lower=False),
        "bpe": _character_bpe,
        "byte-bpe": _byte_bpe,
        "unigram": partial(_unigram, "albert", ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]),
        "xlnet-unigram": partial(_unigram, "xlnet", ["<unk>", "<pad>", "<cls>", "<sep>", "<mask>"]),
    }
    spread = Spread(documents) if screened else None
    texts = spread.sentences if spread else documents
    if split_chinese:
        texts = [part for text in texts for part in re.split(f"({CHINESE.pattern})", text)]
    lines = [line for text in texts for line in _LINE.findall(text)]
    return SubwordTokenizer(learners[kind](_Sample(documents, lines, spread), size))


def _wordpiece(sample: _Sample, size: int, lower: bool) -> Tokenizer:
    """Learn WordPiece by pair counts, as Hugging Face does. BERT's own trainer was not released."""
    build = partial(build_wordpiece, options={"do_lower_case": lower})
    first = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    blank = build({name: i for i, name in enumerate(first)})
    alphabet = _alphabet(blank, sample.documents)
    letters = [c for c in alphabet if kind_of(c) == Kind.LETTER]
    first += alphabet + [f"##{c}" for c in letters]
    return build(_train_bpe(blank, sample, size, first, letters, continuing_subword_prefix="##")[0])


def _character_bpe(sample: _Sample, size: int) -> Tokenizer:
    blank = build_bpe({}, [], "openai-gpt", {})
    alphabet = _alphabet(blank, sample.documents)
    letters = [c for c in alphabet if kind_of(c) == Kind.LETTER]
    first = ["<unk>", "<|endoftext|>", *letters, *(f"{c}</w>" for c in alphabet)]
    vocabulary, merges = _train_bpe(blank, sample, size, first, letters, end_of_word_suffix="</w>")
    return build_bpe(vocabulary, merges, "openai-gpt", {})


def _byte_bpe(sample: _Sample, size: int) -> Tokenizer:
    blank = build_bpe({}, [], "gpt2", {})
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return build_bpe(*_train_bpe(blank, sample, size, ["<|endoftext|>", *alphabet], alphabet), "gpt2", {})


def _train_bpe(
    blank: Tokenizer, sample: _Sample, size: int, first: list[str], letters: list[str], **affix: str
) -> tuple[dict[str, int], list[Merge]]:
    """Learn a vocabulary that starts with `first`, and goes on with merges of `letters`."""
    learner, room = Tokenizer(models.BPE()), _target_size(size, len(first))
    learner.normalizer, learner.pre_tokenizer = blank.normalizer, blank.pre_tokenizer
    # Left alone, the trainer cuts the alphabet and numbers the symbols in hash order, and ids break its ties.
    trainer = trainers.BpeTrainer(
        vocab_size=2 * room if sample.spread else room,  # some are spares, for those that are screened out
        min_frequency=2,
        special_tokens=first,
        initial_alphabet=letters,
        limit_alphabet=len(letters),
        show_progress=False,
        **affix,
    )
    learner.train_from_iterator(sample.lines, trainer)
    model: dict[str, Any] = json.loads(learner.to_str())["model"]
    merges = [(left, right) for left, right in model["merges"]]
    if sample.spread is None:
        return model["vocab"], merges

    # The learner takes every symbol for a special token, and would split words at each.
    trained = Tokenizer(models.BPE(model["vocab"], merges, **affix))
    trained.normalizer, trained.pre_tokenizer = blank.normalizer, blank.pre_tokenizer
    prefix = affix.get("continuing_subword_prefix", "")
    made = {(left, right): left + right.removeprefix(prefix) for left, right in merges}
    return _first_merges(made, first, _shared(trained, sample.spread, _parts(made)), room)


def _parts(made: Mapping[Merge, str]) -> dict[str, set[str]]:
    """Map each merged piece to all the pieces that it was made from."""
    parts: dict[str, set[str]] = {}
    for (left, right), piece in made.items():
        parts.setdefault(piece, {piece}).update(parts.get(left, ()), parts.get(right, ()))
    return parts


def _shared(tokenizer: Tokenizer, spread: Spread, parts: Mapping[str, set[str]]) -> set[str]:
    """Find the pieces that many documents have, whole or as one of the `parts` of a longer one."""
    names = {number: name for name, number in tokenizer.get_vocab().items()}

    def split(words: list[str]) -> Iterator[set[str]]:
        for encoding in tokenizer.encode_batch_fast(words, add_special_tokens=False):
            yield {part for i in encoding.ids for part in parts.get(names[i], (names[i],))}

    return spread.shared(split)


def _first_merges(
    made: Mapping[Merge, str], first: list[str], allowed: set[str], size: int
) -> tuple[dict[str, int], list[Merge]]:
    """Keep the earliest merges that make `allowed` pieces, until the vocabulary has `size`."""
    vocabulary, merges = {name: i for i, name in enumerate(dict.fromkeys(first))}, []
    for (left, right), piece in made.items():
        if len(vocabulary) < size and piece in allowed and left in vocabulary and right in vocabulary:
            vocabulary.setdefault(piece, len(vocabulary))
            merges.append((left, right))
    return vocabulary, merges


def _unigram(model_type: str, specials: list[str], sample: _Sample, size: int) -> Tokenizer:
    lines, named = sample.lines, [(name, 0.0) for name in specials]
    build = partial(build_unigram, unknown=specials.index("<unk>"), model_type=model_type, options={})
    blank = build(named)
    alphabet = {"▁", *_alphabet(blank, sample.documents)}
    # Normalise, and blank out rare characters and those that SentencePiece keeps for itself.
    usable = alphabet - {"▁", "▅", "\0"}
    table = {
        ord(character): "".join(c if c in usable else " " for c in blank.normalizer.normalize_str(character))
        for character in set("".join(lines))
    }
    lines = [cleaned for line in lines if (cleaned := line.translate(table).strip())]
    # The trainer leaves out the characters that the corpus lacks, and counts an unknown token of its own.
    lacking = len(alphabet - set("".join(lines)) - {"▁"})
    wanted = _target_size(size, len(specials) + len(alphabet)) - len(specials) - lacking + 1
    scores = _sentencepiece(lines, wanted) if lines else {}
    lowest = min(scores.values(), default=-1.0)
    scores = dict.fromkeys(alphabet, lowest) | scores
    pieces = sorted(scores.items(), key=lambda piece: (-piece[1], piece[0]))
    if sample.spread:
        kept = alphabet | _shared(build(named + pieces), sample.spread, _substrings(scores))
        pieces = [(piece, score) for piece, score in pieces if piece in kept]
    return build(named + pieces)


def _substrings(pieces: Collection[str]) -> dict[str, set[str]]:
    """Map each piece to all the pieces that lie within it."""
    spans = {piece: combinations(range(len(piece) + 1), 2) for piece in pieces}
    return {piece: {piece[a:b] for a, b in spans[piece] if piece[a:b] in pieces} for piece in pieces}


def _sentencepiece(lines: list[str], size: int) -> dict[str, float]:
    """Train a unigram model with SentencePiece.

    Returns each piece's score. The `tokenizers` package has this trainer too, but its result differs from run
    to run.
    """
    from sentencepiece import SentencePieceTrainer
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=1 << 16,
        bos_id=-1,
        eos_id=-1,
        num_threads=2,  # the order of its sums depends on this
        minloglevel=2,
    )
    return {piece.piece: piece.score for piece in ModelProto.FromString(model.getvalue()).pieces[1:]}


def _alphabet(blank: Tokenizer, texts: Sequence[str]) -> list[str]:
    """List printable ASCII and the corpus's commonest characters, as they are after normalising."""
    counts: Counter[str] = Counter()
    for character, count in Counter("".join(texts)).items():
        for c in "".join(blank.normalizer.normalize_str(character).split()):
            counts[c] += count
    alphabet, left = set(blank.normalizer.normalize_str(_ASCII)), counts.total() * _COVERAGE
    for c in sorted(counts, key=lambda c: (-counts[c], c)):
        if left > 0:
            alphabet.add(c)
        left -= counts[c]
    return sorted(alphabet)


def _target_size(size: int, symbols: int) -> int:
    """Return the size to train for: `size`, or more if the alphabet would leave under a quarter of it."""
    return max(size, symbols + size // 4)
