"""Finding a checkpoint's tokenizer among the files it may have."""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from zhima.checkpoints.source import Source
from zhima.errors import ModelError, ZhimaError
from zhima.storage import limits
from zhima.storage.json_files import check_size
from zhima.text import vocabularies
from zhima.text.subwords import SubwordTokenizer

# These split words with code of their own before they look anything up.
_UNSUPPORTED = "BertJapaneseTokenizer", "BertweetTokenizer", "PhobertTokenizer", "RoFormerTokenizer"
# These take tokenizer.json as it is. The other classes lay their config over it.
_GENERIC = "PreTrainedTokenizerFast", "TokenizersBackend"
_ROLES = {  # special tokens that transformers' classes have by default
    "mpnet": {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "mask_token": "<mask>"},
    "bart": {"bos_token": "<s>", "eos_token": "</s>"},
    "t5": {"eos_token": "</s>"},
}
_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def read_tokenizer(source: Source, model_type: str, lowercase: bool = False) -> SubwordTokenizer:
    options = source.json("tokenizer_config.json")
    if options.get("tokenizer_class") in _UNSUPPORTED:
        raise ModelError(f"{source.name}: the tokenizer {options['tokenizer_class']} is not supported.")
    options = _ROLES.get(model_type, {}) | options
    try:
        if model_type == "marian":
            return _marian(source, options)
        backend = _backend(source, model_type, options)
        if options.get("tokenizer_class") not in _GENERIC:
            _apply(options, backend, model_type)
        _add_specials(options, backend)
        if lowercase:
            steps = [normalizers.Lowercase(), backend.normalizer]
            backend.normalizer = normalizers.Sequence([step for step in steps if step])
        return SubwordTokenizer(backend, options)
    except (ZhimaError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # tokenizers raises plain Exception, or a panic, a BaseException
        raise ModelError(f"{source.name}: its tokenizer cannot be read: {error}. {source.remedy}") from None


def without_mask(tokenizer: SubwordTokenizer) -> SubwordTokenizer:
    fields, mask = json.loads(tokenizer.backend.to_str()), tokenizer.roles["mask_token"]
    fields["added_tokens"] = [token for token in fields["added_tokens"] if token["content"] != mask]
    fields["model"]["vocab"].pop(mask, None)
    return SubwordTokenizer(Tokenizer.from_str(json.dumps(fields)), tokenizer.roles)


def _marian(source: Source, options: vocabularies.Options) -> SubwordTokenizer:
    from zhima.text import marian

    if options.get("separate_vocabs"):
        raise ModelError(f"{source.name}: the tokenizer's setting separate_vocabs is not supported.")
    contents = []
    for name in (marian.SOURCE, marian.TARGET, marian.VOCABULARY):
        if not (path := _file(source, name)):
            raise source.lacks(name)
        contents.append(path.read_bytes())
    return marian.MarianTokenizer(contents[0], contents[1], json.loads(contents[2]), options)


def _file(source: Source, name: str) -> Path | None:
    if path := source.file(name):
        check_size(path, limits.TOKENIZER_BYTES)
    return path


def _backend(source: Source, model_type: str, options: vocabularies.Options) -> Tokenizer:
    if path := _file(source, "tokenizer.json"):
        return Tokenizer.from_file(str(path))
    if path := _file(source, "vocab.txt"):
        backend = vocabularies.read_wordpiece(path, options)
        if model_type == "mpnet" and backend.token_to_id("<s>") is not None:  # it has [CLS] too, unused
            backend.post_processor = processors.TemplateProcessing(
                single="<s> $A </s>",
                pair="<s> $A </s> </s> $B </s>",
                special_tokens=[(name, backend.token_to_id(name)) for name in ("<s>", "</s>")],
            )
    elif (path := _file(source, "vocab.json")) and (merges := _file(source, "merges.txt")):
        tokens, pairs = models.BPE.read_file(str(path), str(merges))
        backend = vocabularies.build_bpe(tokens, pairs, model_type, options)
    elif path := _file(source, "spiece.model"):
        backend = vocabularies.read_unigram(path, model_type, options)
    else:
        raise source.lacks("tokenizer.json, vocab.txt, vocab.json with merges.txt, or spiece.model")
    added = {token["content"]: int(i) for i, token in options.get("added_tokens_decoder", {}).items()}
    for token, i in sorted((added or source.json("added_tokens.json")).items(), key=lambda item: item[1]):
        if backend.token_to_id(token) is None:
            backend.add_tokens([token])
        if backend.token_to_id(token) != i:
            raise ModelError(f"{source.name}: the added token '{token}' does not follow its vocabulary.")
    if "added_tokens_decoder" not in options:  # the older place for them
        _add_specials(source.json("special_tokens_map.json"), backend)
    return backend


def _apply(options: vocabularies.Options, backend: Tokenizer, model_type: str) -> None:
    if isinstance(backend.normalizer, normalizers.BertNormalizer) and model_type != "openai-gpt":
        for key in _BERT_OPTIONS.keys() & options.keys():
            setattr(backend.normalizer, _BERT_OPTIONS[key], options[key])
    if (space := options.get("add_prefix_space")) is None or model_type == "xlnet":  # which always adds one
        return
    steps = backend.pre_tokenizer
    for step in steps if isinstance(steps, pre_tokenizers.Sequence) else [steps]:
        if isinstance(step, pre_tokenizers.ByteLevel):
            step.add_prefix_space = space
        elif isinstance(step, pre_tokenizers.Metaspace):
            step.prepend_scheme = "always" if space else "never"


def _add_specials(options: vocabularies.Options, backend: Tokenizer) -> None:
    """Add the extra special tokens, which are never split.

    transformers 5 has a new name for them, under which they may have roles.
    """
    given = options.get("extra_special_tokens") or options.get("additional_special_tokens") or ()
    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    for token in given.values() if isinstance(given, dict) else given:
        fields = {"content": token} if isinstance(token, str) else token
        if fields["content"] not in known:
            backend.add_special_tokens([AddedToken(**{k: v for k, v in fields.items() if k != "__type"})])
