"""Marian, BART and T5 against transformers and CTranslate2."""

import gzip
import json
import random
import shutil
from functools import cache
from types import SimpleNamespace

import ctranslate2
import published
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from parity import assert_close, random_sequences
from published import SOURCES, TARGETS, written_by_transformers
from servers import serving
from torch.nn.utils.rnn import pad_sequence

import zhima
from zhima.checkpoints.names import extract
from zhima.checkpoints.opening import open_checkpoint
from zhima.nn import Batch
from zhima.nn.decoding import top_k, with_fewest_moves
from zhima.nn.distances import buckets
from zhima.storage.manifest import Manifest
from zhima.text.inputs import Input
from zhima.workflows.train.published import is_translation

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
each_kind = pytest.mark.parametrize("kind", published.KINDS)
TEXTS = SOURCES[:12]
ROWS = [{"text": a, "shouted": b} for a, b in zip(SOURCES, TARGETS, strict=True)]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @cache
    def make(kind):
        published.save(kind, folder := tmp_path_factory.mktemp(kind))
        return folder

    return make


def with_rules(folder, tmp_path, **rules):
    copy = shutil.copytree(folder, tmp_path / "copy")
    path = copy / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | rules))
    return copy


def written(model, texts, **how):
    return [x.translation for x in zhima.load(model).predict(texts, **how)]


def assert_same_as_transformers(name, spoil=lambda backbone: None, lengths=(150, 3, 9), tolerance=1e-4):
    checkpoint, theirs = open_checkpoint(name), hf.AutoModelForSeq2SeqLM.from_pretrained(name)
    ours, words = checkpoint.network.backbone, len(checkpoint.tokenizer) - 1
    sources, targets = (random_sequences(x, words, len(x))[0] for x in (lengths, lengths[::-1]))
    with torch.no_grad():
        spoil(ours)
    real, written = (pad_sequence([torch.ones_like(x) for x in side], True) for side in (sources, targets))
    output = theirs(
        pad_sequence(sources, True), real, pad_sequence(targets, True), written, output_hidden_states=True
    )
    for own, other in zip(ours.layers(Batch.of(sources)), output.encoder_hidden_states, strict=True):
        assert_close(own, other[real.bool()], tolerance)
    states = ours.decode(Batch.of(targets), Batch.of(sources))
    assert_close(states, output.decoder_hidden_states[-1][written.bool()], tolerance)
    logits, other = ours.logits(states), output.logits[written.bool()]
    assert_close(logits, other, tolerance)

    direction = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    logits.backward(direction)
    other.backward(direction)
    expected = {n.removeprefix("model."): p.grad for n, p in theirs.named_parameters() if p.grad is not None}
    for parameter in ours.parameters():
        parameter.data = parameter.grad
    gradients = extract(ours, checkpoint.family.names)
    floor = 0.01 * max(float(x.abs().max()) for x in expected.values())  # a key's bias has only rounding
    assert set(gradients) - {"final_logits_bias"} == set(expected) - set(checkpoint.family.constants)
    for key in gradients.keys() & expected.keys():
        assert_close(
            gradients[key], expected[key], 10 * tolerance, max(float(expected[key].abs().max()), floor)
        )


@each_kind
def test_states_logits_and_gradients(folder_of, kind):
    assert_same_as_transformers(folder_of(kind))


def test_the_comparison_can_fail(folder_of):
    with pytest.raises(AssertionError):
        assert_same_as_transformers(folder_of("t5"), lambda t5: t5.decoder_distances.weight[30].add_(1))


@pytest.mark.parametrize("causal", [False, True])
def test_every_distance_has_t5s_bucket(causal):
    offsets = torch.arange(-300, 1 if causal else 300)
    theirs = hf.models.t5.modeling_t5.T5Attention._relative_position_bucket(offsets, not causal)
    assert buckets(offsets, causal).tolist() == theirs.tolist()


@each_kind
@pytest.mark.parametrize("beams", [1, 4])
def test_the_same_texts_are_written(folder_of, kind, beams):
    expected = written_by_transformers(folder_of(kind), TEXTS, num_beams=beams)
    assert written(folder_of(kind), TEXTS, beams=beams) == expected and len(set(expected)) > 3
    assert written(folder_of(kind), TEXTS[5:6], beams=beams) == expected[5:6]


@pytest.mark.parametrize("seed", range(12))
def test_a_checkpoints_own_rules_are_applied(folder_of, tmp_path, seed):
    choices = {
        "num_beams": [1, 2, 5],
        "length_penalty": [-1.0, 0.0, 1.0, 2.0],
        "early_stopping": [False, True, "never"],
        "min_length": [0, 6],
        "no_repeat_ngram_size": [0, 1, 2, 3],
        "repetition_penalty": [1.0, 1.5],
        "suppress_tokens": [None, list(range(20, 40))],
        "max_new_tokens": [None, 9],
    }
    rng = random.Random(seed)
    rules = {key: rng.choice(values) for key, values in choices.items()}
    folder = with_rules(folder_of(published.KINDS[seed % 2]), tmp_path, **rules)
    assert written(folder, TEXTS) == written_by_transformers(folder, TEXTS)


@pytest.mark.parametrize("rule", [{"do_sample": True}, {"num_beam_groups": 2}, {"eos_token_id": [1, 2]}])
def test_a_rule_that_cannot_be_applied_is_refused_by_name(folder_of, tmp_path, rule):
    with pytest.raises(zhima.ZhimaError, match=next(iter(rule))):
        zhima.load(with_rules(folder_of("t5"), tmp_path, **rule))


def test_marians_two_tokenizers(folder_of):
    ours, theirs = zhima.load(folder_of("marian")), hf.AutoTokenizer.from_pretrained(folder_of("marian"))
    pair = ours._backend.pair_tokenizer()
    for text in (*TEXTS, ">>deu<< the  herd", "芝麻 😀 Herd", TARGETS[0]):
        assert ours.tokenizer.encode(text) == theirs(text).input_ids
        assert pair.framed(pair.targets([text])[0]).tolist() == theirs(text_target=text).input_ids
    (found,) = ours.encode(["😀 the herd"])
    assert "".join("😀 the herd"[a:b] for a, b in found.offsets).replace(" ", "") == "😀theherd"


def converted(folder, out, texts):
    """What CTranslate2 writes, after its own converter."""
    ctranslate2.converters.TransformersConverter(str(folder)).convert(str(out))
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    tokens = [tokenizer.convert_ids_to_tokens(tokenizer.encode(text)) for text in texts]
    longest = hf.GenerationConfig.from_pretrained(folder).max_length - 1
    translator = ctranslate2.Translator(str(out))
    results = translator.translate_batch(tokens, beam_size=1, max_decoding_length=longest)
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]


@each_kind
def test_a_fine_tuned_model_runs_in_transformers_and_ctranslate2(folder_of, tmp_path, kind):
    rows = [{"text": text, "first": f"THE {text.split()[0].upper()}"} for text in SOURCES]
    how = {"prefix": "good", "steps": 100, "lr": 0.005, "keep": "last", "precision": "fp32"}
    model = zhima.train(rows, out := tmp_path / "model", model=folder_of(kind), **how)
    ours, told = written(out, TEXTS), [f"good {text}" for text in TEXTS]
    assert (
        model.task == "translate" and ours != written(folder_of(kind), told) and all(map(str.isupper, ours))
    )
    assert ours == written_by_transformers(out, told) == converted(out, tmp_path / "converted", told)
    _, info = hf.AutoModelForSeq2SeqLM.from_pretrained(out, output_loading_info=True)
    assert not any(info.values())


def sources_read(model, text, monkeypatch, **how):
    read = []
    monkeypatch.setattr(model._backend, "translate", lambda found, *_: [read.append(x) or [] for x in found])
    model.predict([text], **how)
    return [model.tokenizer.decode(ids).strip() for ids in read]


def test_only_a_translation_goes_by_sentences(folder_of, monkeypatch):
    sentence, told = "the herd is very good here.", "translate English to German: "
    long, sentences = "\n".join([sentence] * 40), [sentence] * 40
    t5, marian, bart = (zhima.load(folder_of(kind)) for kind in ("t5", "marian", "bart"))
    assert sources_read(marian, long, monkeypatch) == sentences
    assert sources_read(t5, told + long, monkeypatch) == [told + sentence] * 40
    assert sources_read(t5, long, monkeypatch, prefix=told) == [told + sentence] * 40
    assert sources_read(t5, long, monkeypatch, prefix="summarize:") == [" ".join(["summarize:", *sentences])]
    with pytest.raises(zhima.ZhimaError, match="truncate"):
        bart.predict([long])
    assert long.startswith(*sources_read(bart, long, monkeypatch, truncate=160))


def test_fine_tuning_knows_a_summary_from_a_translation(folder_of, tmp_path):
    strict = with_rules(folder_of("bart"), tmp_path, min_length=12, no_repeat_ngram_size=2)
    summaries = [{"text": text, "title": text[:3]} for text in SOURCES]
    assert zhima.train(summaries, tmp_path / "a", model=strict, steps=1)._manifest.longest_source is None
    assert json.loads((tmp_path / "a/generation_config.json").read_text())["min_length"] <= 4
    assert zhima.train(ROWS, tmp_path / "b", model=folder_of("marian"), steps=1)._manifest.longest_source


@pytest.mark.parametrize("source", ["วันนี้อากาศดีมาก ฉันจึงไปเดินเล่นที่สวน", "今天天气很好，所以我去公园散步了。"])
def test_a_translation_is_known_in_any_script(source):
    target = "The weather is fine today, so I went for a walk in the park."
    for a, b in ((source, target), (target, source)):
        assert is_translation(SimpleNamespace(inputs=[Input(a)], labels=[b]), None, Manifest())


def test_a_script_that_the_model_lacks_is_not_passed_over(folder_of, tmp_path, capsys):
    with pytest.raises(zhima.ZhimaError, match="targets have characters"):
        rows = [{"en": text, "zh": f"芝麻开门{i}"} for i, text in enumerate(SOURCES)]
        zhima.train(rows, tmp_path / "model", model=folder_of("t5"))
    written(folder_of("t5"), ["芝麻"])
    assert "does not know" in capsys.readouterr().err


def test_evaluate_inspect_serve_and_save(folder_of, run, tmp_path):
    folder, told = folder_of("flan"), [f"summarize: {text}" for text in TEXTS]
    expected = written_by_transformers(folder, told)
    rows = ({"source": a, "target": b} for a, b in zip(TEXTS, expected, strict=True) if b)
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scores = json.loads(run("evaluate", folder, "pairs.jsonl", "--prefix", "summarize:", "--json"))
    assert scores["chrf"] == pytest.approx(100)
    run("inspect", folder, "--text", told[0], "--out", "page.html")
    assert json.dumps(expected[0], ensure_ascii=False) in (tmp_path / "page.html").read_text("utf-8")
    assert "CTranslate2" in run("export", folder, "--out", "export", status=2)
    zhima.load(folder).save("again")
    with serving("again") as (client, _):
        reply = client.post("/predict", json={"inputs": TEXTS, "prefix": "summarize:"}).json()
    assert [x["translation"] for x in reply["predictions"]] == expected


@each_kind
def test_the_encoder_alone_classifies_and_can_be_cut(folder_of, tmp_path, kind):
    rows = [{"text": text, "label": str("herd" in text)} for text in SOURCES[:60]]
    views = [{"model": str(folder_of(kind)), "layers": 1}]
    model = zhima.train(rows, tmp_path, task="classify", views=views, steps=1, keep="last")
    assert len(model.backbone.stacked()) == 1 and model.predict("the herd")[0].label in ("True", "False")


def test_an_untied_t5_needs_its_output_layer(folder_of, tmp_path):
    path = shutil.copytree(folder_of("t5"), tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tie_word_embeddings": False}))
    with pytest.raises(zhima.ZhimaError, match="lm_head"):
        zhima.load(path.parent)


def test_a_users_own_vocab_json_is_not_replaced(folder_of, tmp_path):
    (tmp_path / "vocab.json").write_text("mine")
    with pytest.raises(zhima.ZhimaError, match=r"vocab\.json"):
        zhima.load(folder_of("marian")).save(tmp_path)
    assert (tmp_path / "vocab.json").read_text() == "mine"


@given(st.integers(1, 3000), st.integers(1, 6), st.integers(0, 99))
def test_top_k_is_torchs(columns, k, seed):
    scores = torch.randn(3, columns, generator=torch.Generator().manual_seed(seed))
    assert all(map(torch.equal, top_k(scores, k), scores.topk(min(k, columns))))


@given(st.lists(st.booleans()))
def test_those_that_go_on_are_all_kept(goes_on):
    assert sorted(with_fewest_moves(goes_on)) == [i for i, x in enumerate(goes_on) if x]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"])
def test_released_weights(name, data):
    assert_same_as_transformers(name, lengths=(20, 3), tolerance=3e-4)
    lines = gzip.decompress((data / "multi30k/val.en.gz").read_bytes()).decode().splitlines()
    texts = (
        [" ".join(lines[:6])] if "bart" in name else [f"translate English to German: {x}" for x in lines[:12]]
    )
    for beams in (1, 4):
        more = {} if "bart" in name else {"max_new_tokens": 100}
        assert written(name, texts, beams=beams, **more) == written_by_transformers(
            name, texts, num_beams=beams, **more
        )
