"""Released weights against transformers. Only MiniLM is small enough for the quick suite."""

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
import transformers as hf
from parity import assert_close, assert_same_model
from sentence_transformers import SentenceTransformer

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.text.windows import MULTILINGUAL_MODEL
from zhima.workflows.selection.views import NLI

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GPT2 = "openai-community/gpt2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
GRANITE = "ibm-granite/granite-embedding-small-english-r2"
MODERNBERT = "answerdotai/ModernBERT-base"
TEXTS = [
    "My card still hasn't arrived.",
    "Hi",
    "Café Zürich… ﬁne 🙂",
    "我在北京大学读书。",
    "it was long " * 60,
]
PROMPTS = [
    *("Hi", "The meaning of life is", "def add(a, b):", "In 1969, two astronauts", "Dear customer,\n\n"),
    *("One, two, three,", "The recipe calls for flour, eggs and", "北京是", "Q: Why is the sky blue?\nA:"),
    "After a long night of rain the river had risen over the lower fields, and by morning the farmers",
]


def use_alberts_trained_bias(theirs):
    """transformers passes over albert-base-v2's trained bias for a second one, which is all zeros."""
    if theirs.config.model_type == "albert":
        assert theirs.predictions.bias.any()
        theirs.predictions.decoder.bias = theirs.predictions.bias


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "auto"),
    [
        (tiny.MINILM, hf.AutoModel),
        slow(MULTILINGUAL_MODEL, hf.AutoModel),
        slow("google-bert/bert-base-uncased", hf.AutoModelForMaskedLM),
        slow("google-bert/bert-base-chinese", hf.AutoModelForMaskedLM),
        slow("albert/albert-base-v2", hf.AutoModelForMaskedLM),
        slow("FacebookAI/roberta-base", hf.AutoModelForMaskedLM),
        slow("FacebookAI/xlm-roberta-base", hf.AutoModelForMaskedLM),
        slow(SST2, hf.AutoModelForSequenceClassification),
        slow(NLI.model, hf.AutoModelForSequenceClassification),
        slow(GPT2, hf.AutoModelForCausalLM),
        slow("openai-community/openai-gpt", hf.AutoModelForCausalLM),
        slow(MPNET, hf.AutoModel),
        slow(GRANITE, hf.AutoModel),
        slow(MODERNBERT, hf.AutoModelForMaskedLM),
    ],
)
def test_tokens_states_logits_gradients_and_saving(tmp_path, name, auto):
    model, tokenizer = zhima.load(name), hf.AutoTokenizer.from_pretrained(name)
    pairs = [(text, None) for text in TEXTS] + [(TEXTS[0], TEXTS[2])]
    encodings = model.encode([{"text": a, "text_pair": b} for a, b in pairs])
    expected = [tokenizer(a, b, return_token_type_ids=True, return_offsets_mapping=True) for a, b in pairs]
    assert [e.ids for e in encodings] == [e.input_ids for e in expected]
    assert [e.offsets for e in encodings] == [e.offset_mapping for e in expected]

    ids, segments = ([torch.tensor(e[key]) for e in expected] for key in ("input_ids", "token_type_ids"))
    checkpoint, theirs = open_checkpoint(name), auto.from_pretrained(name, dtype=torch.float32)
    use_alberts_trained_bias(theirs)
    if "albert" in name:
        # One block used twelve times magnifies rounding. So in fp32 its gradients are judged against the
        # largest of them all, and tensor by tensor in fp64.
        assert_same_model(checkpoint, theirs, ids, segments, floor=1)
        for module in (checkpoint.network, theirs):
            module.double().zero_grad()
    assert_same_model(checkpoint, theirs, ids, segments)

    model.save(tmp_path)
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path)(*pairs[-1], return_tensors="pt")
    assert_close(
        encodings[-1].layers[-1], hf.AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state[0]
    )


def test_embed_uses_the_checkpoints_pooling_and_reads_past_its_stored_truncation():
    tokenizer, theirs = (
        hf.AutoTokenizer.from_pretrained(tiny.MINILM),
        hf.AutoModel.from_pretrained(tiny.MINILM),
    )
    states = [theirs(**tokenizer(text, return_tensors="pt")).last_hidden_state for text in TEXTS]
    assert states[-1].shape[1] > 128
    assert_close(zhima.load(tiny.MINILM).embed(TEXTS), F.normalize(torch.cat([x.mean(1) for x in states])))


@pytest.mark.slow
@pytest.mark.parametrize("name", [MPNET, GRANITE])
def test_an_encoder_and_its_export_embed_as_sentence_transformers_does(tmp_path, name):
    expected = SentenceTransformer(name, model_kwargs={"dtype": torch.float32}).encode(TEXTS)
    zhima.export(name, tmp_path)
    for model in (name, tmp_path):
        assert_close(zhima.load(model).embed(TEXTS), expected)


def test_chinese_with_an_english_vocabulary_is_reported(capsys):
    zhima.load(tiny.MINILM).embed(["这家酒店的房间很干净，服务也很周到"])
    message = capsys.readouterr().err
    assert "% of the tokens are unknown" in message
    assert MULTILINGUAL_MODEL in message


@pytest.mark.slow
def test_distilbert_on_sst2(data):
    result = zhima.load(SST2).evaluate(data / "sst2_glue/dev.tsv")
    assert (round(result.accuracy * result.rows), result.rows) == (793, 872)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "albert/albert-base-v2", MODERNBERT]
)
def test_fill_mask(name):
    pipeline = hf.pipeline("fill-mask", name)
    use_alberts_trained_bias(pipeline.model)
    expected = pipeline(f"The capital of France is {pipeline.tokenizer.mask_token}.")
    (ours,) = zhima.load(name).fill_mask("The capital of France is [MASK].")[0].masks
    assert [c.token for c in ours] == [e["token_str"].strip() for e in expected]
    np.testing.assert_allclose([c.score for c in ours], [e["score"] for e in expected], atol=1e-4)


@pytest.mark.slow
def test_gpt2_writes_the_same_greedy_tokens():
    tokenizer, theirs = hf.AutoTokenizer.from_pretrained(GPT2), hf.AutoModelForCausalLM.from_pretrained(GPT2)
    model = zhima.load(GPT2)
    for prompt, result in zip(PROMPTS, model.generate(PROMPTS, max_new_tokens=64), strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        expected = theirs.generate(**inputs, max_new_tokens=64, do_sample=False)[
            0, inputs.input_ids.shape[1] :
        ]
        assert result.ids == expected.tolist()
        assert result.text == tokenizer.decode(expected, skip_special_tokens=True)
    assert (
        "".join(model.stream("北京是", max_new_tokens=15))
        == model.generate("北京是", max_new_tokens=15)[0].text
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_released_albert_learns_a_separable_set(tmp_path, seed):
    model = zhima.train(tiny.rows(64), tmp_path, model="albert/albert-base-v2", seed=seed)
    assert model.evaluate(tiny.rows(40, seed=1)).accuracy >= 0.95
