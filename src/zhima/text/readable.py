"""Tokens as a person would read them."""

from collections.abc import Sequence

from tokenizers.decoders import ByteLevel

from zhima.text.subwords import SubwordTokenizer

_MOST_BYTES = 4  # in one character


def readable(tokenizer: SubwordTokenizer, ids: Sequence[int]) -> list[str]:
    """Spell tokens with no mark for a space. Those that share a character are numbered: 芝·1, 芝·2."""
    decoder = tokenizer.backend.decoder
    pieces = [tokenizer.backend.id_to_token(i) or f"<{i}>" for i in ids]
    if not isinstance(decoder, ByteLevel):
        return [piece.removeprefix("▁").removesuffix("</w>") or "␣" for piece in pieces]
    names: list[str] = []
    while (at := len(names)) < len(pieces):
        texts = [decoder.decode(pieces[at : at + n]) for n in range(1, _MOST_BYTES + 1)]
        count = next((n for n, text in enumerate(texts, 1) if "\ufffd" not in text), 1)
        text = texts[count - 1].replace("\n", "↵").strip() or "␣"
        names += [text] if count == 1 else [f"{text}·{n}" for n in range(1, count + 1)]
    return names
