"""Views that a model is saved with: templates, fewer layers and tag transitions."""

import itertools
import json
import random

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from selecting import record, tried
from sentence_transformers import SentenceTransformer

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.errors import SettingsError
from zhima.tasks.classify import Classify
from zhima.tasks.transitions import count_transitions, with_transitions
from zhima.text.inputs import Input
from zhima.text.prompts import parse_template
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.views import View
from zhima.workflows.train.new_head import place_head

TEMPLATE = "[MASK] here {text} is [MASK]."
TEXTS = ["herd grass", "the good cider is very good", " ".join(tiny.WORDS * 4)]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def prompted(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("prompted") / "model"
    zhima.train(tiny.rows(), out, model=bert, template=TEMPLATE, steps=2, keep="last")
    return out


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep")
    tiny.write_foreign(folder, tiny.config("bert", width=16, layers=6), hf.AutoModelForMaskedLM)
    return folder


def scores(model, texts=TEXTS):
    return [[x.scores[label] for label in model.labels] for x in model.predict(texts)]


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "modernbert"])
def test_a_template_starts_from_the_language_models_own_scores(folder_of, kind):
    def attach(checkpoint):
        head = place_head(checkpoint, Classify, ["herd", "cider", "dime"])
        fields = {"task": "classify", "labels": head.labels, "classifier": head.info}
        checkpoint.manifest = checkpoint.manifest.model_copy(update=fields)

    folder, budget = folder_of(kind), Budget(1e18, Clock(0, None), Stop())
    encoder = Encoder(View(model="any", template="{text} is [MASK]."), open_checkpoint(folder), attach, CPU)
    names = encoder.knowledge([Input(x) for x in encoder.head.labels], budget).names_as_tokens
    ours = encoder.vectors(encoder.task.read([Input(x) for x in TEXTS[:2]]), budget)[1] @ names.T
    theirs, number = hf.AutoModelForMaskedLM.from_pretrained(folder), tiny.VOCABULARY.index
    expected = []
    for text in TEXTS[:2]:
        ids = torch.tensor([list(map(number, f"[CLS] {text} is [MASK] . [SEP]".split()))])
        expected.append(theirs(ids).logits[0, -3, list(map(number, encoder.head.labels))])
    # Biases are left out, so it is the differences between texts that agree.
    torch.testing.assert_close(ours[0] - ours[1], expected[0] - expected[1], atol=1e-4, rtol=0)
    assert (ours[0] - ours[1]).abs().max() > 1e-3


def test_a_templates_model_is_an_ordinary_one(prompted, tmp_path):
    model = zhima.load(prompted)
    np.testing.assert_allclose(scores(model), [scores(model, [text])[0] for text in TEXTS], atol=1e-5)
    assert model.tokenizer.tokens("herd") == ["[CLS]", "herd", "[SEP]"]
    assert "[MASK]" in model.inspect("herd grass").html
    zhima.export(prompted, tmp_path / "export")
    np.testing.assert_allclose(scores(zhima.load(tmp_path / "export")), scores(model), atol=1e-4)
    student = zhima.compress(prompted, tiny.rows(), tmp_path / "student", steps=1, copies=0)
    again = zhima.train(tiny.rows(seed=1), tmp_path / "again", model=prompted, epochs=0)
    assert student._manifest.classifier == again._manifest.classifier == model._manifest.classifier


def test_other_libraries_refuse_a_templates_model(prompted):
    with pytest.raises(RuntimeError):
        hf.AutoModelForSequenceClassification.from_pretrained(prompted)
    with pytest.raises((ImportError, ValueError), match="OnlyInZhima"):
        SentenceTransformer(str(prompted))
    assert "without zhima" not in (prompted / "README.md").read_text(encoding="utf-8")


def test_albert_reads_its_masks_with_no_hidden_layer(folder_of, tmp_path):
    model = zhima.train(tiny.rows(), tmp_path / "m", model=folder_of("albert"), template=TEMPLATE, epochs=0)
    assert model._manifest.classifier.dense is None and model.evaluate(tiny.rows(seed=1)).accuracy > 0.5


@pytest.mark.parametrize("template", ["[MASK]满意。{text}", "[MASK]满意。{}", "[MASK]满意。text"])
def test_the_place_of_the_text_is_written_as_people_do(template):
    assert parse_template(template) == ("[MASK]满意。", "")


@pytest.mark.parametrize("template", ["{text}", "[MASK]", "{text} [MASK] {text}"])
def test_a_bad_template_is_refused_before_a_model_is_opened(tmp_path, template):
    with pytest.raises(SettingsError, match="A template has"):
        zhima.train(tiny.rows(), tmp_path / "m", model=tmp_path / "absent", template=template)


def test_a_template_needs_a_masked_language_model(folder_of, tmp_path):
    with pytest.raises(SettingsError, match="needs a masked language model"):
        zhima.train(tiny.rows(), tmp_path / "m", model=folder_of("gpt2"), template=TEMPLATE)


def test_a_named_language_model_is_tried_with_templates_unless_it_must_be_portable(deep, tmp_path):
    for name, portable, templates in (("any", False, 2), ("portable", True, 0)):
        zhima.train(tiny.rows(24), tmp_path / name, model=deep, epochs=0, portable=portable)
        lines = [x for x in tried(tmp_path / name).splitlines() if "without" not in x]
        assert sum("[MASK]" in line for line in lines) == templates


def journeys(count, seed):
    """A city is an origin or a goal by the word before it, which a random model's states hardly show."""
    rng, made = random.Random(seed), []
    for _ in range(count):
        pairs = [[("my", "B-from"), (rng.choice(["herd", "tree"]), "B-origin")], [("is", "O")]]
        pairs += [
            [("not", "B-to"), (rng.choice(["herd", "tree"]), "B-goal")],
            [(rng.choice(tiny.LETTERS), "O")],
        ]
        tokens, tags = zip(*itertools.chain(*rng.sample(pairs, 4)), strict=True)
        made.append({"tokens": list(tokens), "tags": list(tags)})
    return made


def test_a_tagger_learns_which_tags_follow_which(bert, tmp_path):
    models = [
        zhima.train(journeys(40, 0), tmp_path / str(portable), model=bert, epochs=0, portable=portable)
        for portable in (False, True)
    ]
    test = journeys(50, 1)
    assert models[0].evaluate(test).f1 > 0.95 > 0.9 > models[1].evaluate(test).f1
    zhima.export(tmp_path / "False", tmp_path / "export")
    assert [x.tags for x in zhima.load(tmp_path / "export").predict(test)] == [
        x.tags for x in models[0].predict(test)
    ]
    assert hf.AutoModelForTokenClassification.from_pretrained(tmp_path / "True").num_labels == 9
    with pytest.raises(RuntimeError):
        hf.AutoModelForTokenClassification.from_pretrained(tmp_path / "False")


def test_forward_backward_sums_over_every_sequence():
    rng = np.random.default_rng(0)
    counts = count_transitions(rng.integers(3, size=(5, 4)))
    logits = rng.normal(size=(4, 3)).astype(np.float32)
    # The weight of a pair, as a text of two words that say nothing but for the first one's tag shows it.
    pairs = [np.exp(with_transitions(np.float32([50 * np.eye(3)[a], [0] * 3]), counts)[1]) for a in range(3)]
    sums = np.exp(with_transitions(np.zeros((2, 3), np.float32), counts)[0])
    expected = np.zeros((4, 3))
    for tags in itertools.product(range(3), repeat=4):
        weight = np.prod([sums[a] * pairs[a][b] for a, b in itertools.pairwise(tags)])
        expected[range(4), tags] += weight * np.exp(logits[range(4), tags].sum())
    found = np.exp(with_transitions(logits, counts))
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-5)


def test_a_tagger_on_fewer_layers_opens_in_transformers(deep, tmp_path):
    views = [{"model": str(deep), "layers": 4}]
    zhima.train(journeys(20, 0), tmp_path / "m", views=views, portable=True, epochs=0)
    cut, whole = (hf.AutoModel.from_pretrained(x) for x in (tmp_path / "m", deep))
    ids = torch.tensor([[2, 5, 6, 3]])
    torch.testing.assert_close(cut(ids)[0], whole(ids, output_hidden_states=True).hidden_states[4])
    assert record(tmp_path / "m")["layers"] == 4
    zhima.train(journeys(20, 0), tmp_path / "m", views=views, portable=True, epochs=0, resume=True)
    zhima.train(journeys(20, 0), tmp_path / "named", model=deep, epochs=0)
    assert "layer 4" in tried(tmp_path / "named") and str(tmp_path) not in json.dumps(record(tmp_path / "m"))
