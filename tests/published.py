"""Tiny Marian, BART and T5 checkpoints with random weights, as transformers saves them."""

import io
import json
import random

import sentencepiece
import tiny
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

KINDS = ["marian", "bart", "t5", "flan"]
_rng = random.Random(0)
SOURCES = [" ".join(_rng.choices(tiny.WORDS, k=_rng.randint(1, 9))) + "." for _ in range(200)]
TARGETS = [text.upper() for text in SOURCES]
_SIDES = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
_SHAPE = {f"{side}_{key}": x for side in ("encoder", "decoder") for key, x in _SIDES.items()}
_SHAPE |= {"d_model": 32, "max_position_embeddings": 160}


def _pieces(path, texts, **ids):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=written, vocab_size=56, hard_vocab_limit=False,
        character_coverage=1.0, minloglevel=2, **ids,
    )  # fmt: skip
    path.write_bytes(written.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return [model.id_to_piece(i) for i in range(len(model))]


def _marian(folder):
    pieces = _pieces(folder / "source.spm", SOURCES) + _pieces(folder / "target.spm", TARGETS)
    tokens = list(dict.fromkeys(["</s>", "<unk>", ">>deu<<", *sorted(set(pieces) - {"<s>"}), "<pad>"]))
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    pad = len(tokens) - 1
    ids = {"vocab_size": len(tokens), "pad_token_id": pad, "decoder_start_token_id": pad}
    config = hf.MarianConfig(**_SHAPE, **ids, activation_function="swish", scale_embedding=True)
    return hf.MarianTokenizer(*files), config, {"bad_words_ids": [[pad]], "renormalize_logits": True}


def _bart(folder):
    learned = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learned.train_from_iterator(SOURCES + TARGETS, 340, special_tokens=specials, show_progress=False)
    learned.save_model(str(folder))
    config = hf.BartConfig(**_SHAPE, vocab_size=learned.get_vocab_size())
    return hf.BartTokenizer.from_pretrained(folder), config, {"forced_bos_token_id": 0}


def _t5(folder, **more):
    texts = [*SOURCES, *TARGETS, *["translate English to German: summarize:"] * 5]
    _pieces(folder / "spiece.model", texts, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = hf.T5Tokenizer.from_pretrained(folder, extra_ids=0)
    shape = {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_heads": 4, "num_layers": 2, "n_positions": 160}
    return tokenizer, hf.T5Config(**shape | more, vocab_size=len(tokenizer), decoder_start_token_id=0), {}


def _flan(folder):
    own = {"feed_forward_proj": "gated-gelu", "num_heads": 3, "num_layers": 3, "num_decoder_layers": 2}
    return _t5(folder, **own, tie_word_embeddings=False)


@torch.no_grad()
def save(kind, folder, **shape):
    make = {"marian": _marian, "bart": _bart, "t5": _t5, "flan": _flan}[kind]
    tokenizer, config, rules = make(folder, **shape)
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_config(config)
    if kind == "flan":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:  # Marian's sinusoids are not
            noise = torch.randn_like(parameter)
            parameter.copy_(0.1 * noise + name.endswith("weight") if noise.ndim == 1 else 0.25 * noise)
    if kind in ("marian", "bart"):
        model.final_logits_bias.normal_()[0, config.eos_token_id] = 2.5  # so that some texts end
    if kind == "marian":
        model.model.shared.weight[-1] = 0
    model.generation_config.update(max_length=14, **rules)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def written_by_transformers(folder, texts, **how):
    tokenizer, model = (x.from_pretrained(folder) for x in (hf.AutoTokenizer, hf.AutoModelForSeq2SeqLM))
    ids = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"), **how)
    return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]
