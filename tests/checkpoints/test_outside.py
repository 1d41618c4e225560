"""A model means the same in zhima, transformers and sentence-transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import task_data
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.checkpoints.source import Folder
from zhima.checkpoints.tokenizer_files import read_tokenizer
from zhima.errors import ModelError
from zhima.inference.torch_backend import TorchBackend
from zhima.storage.folder import writing
from zhima.storage.manifest import Manifest
from zhima.tasks.registry import TASKS
from zhima.tasks.task import HeadInput
from zhima.text.inputs import Input
from zhima.workflows.distil.settings import CompressSettings
from zhima.workflows.distil.student import make_student
from zhima.workflows.train.new_head import place_head

pytestmark = pytest.mark.filterwarnings("ignore:Implicit dimension choice")
STORED = Path(__file__).parents[1] / "stored"
TEXTS = ["the herd is very good", "cider", "my twin is not here, two apples are!"]
CHOICES = ["herd", "good fruit tree"]
AUTOS = {
    "classify": hf.AutoModelForSequenceClassification,
    "choice": hf.AutoModelForMultipleChoice,
    "tag": hf.AutoModelForTokenClassification,
    "qa": hf.AutoModelForQuestionAnswering,
}
LABELS = {"regress": ["value"], "choice": ["choice"], "qa": ["start", "end"], "tag": ["O", "B-A", "I-A"]}


def same(theirs, ours):
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-4)


def with_head(base, task, folder):
    """As `train` leaves it, without the time that training takes."""
    checkpoint = open_checkpoint(base)
    head = tiny.scramble(place_head(checkpoint, TASKS[task], LABELS.get(task, ["b", "c", "a"])))
    checkpoint.manifest = Manifest(task=task, labels=head.labels, classifier=head.info, training={})
    before = zhima.Model(TorchBackend(checkpoint, torch.device("cpu")))
    with writing(folder):
        checkpoint.save(folder)
    return before


def assert_same_outside(model, folder):
    """Returns the library that opens the folder."""
    config, task = json.loads((folder / "config.json").read_bytes()), model._manifest.task
    labels, standard = list(config["id2label"].values()), "architectures" in config
    assert standard != (folder / "modules.json").exists()
    if not standard:
        assert_standard_classes_fail(folder)
    if task == "choice":
        (ours,), pairs = (
            model.predict([{"text": TEXTS[0], "choices": CHOICES}]),
            [[TEXTS[0], x] for x in CHOICES],
        )
        if standard:
            inputs = hf.AutoTokenizer.from_pretrained(folder)(pairs, padding=True, return_tensors="pt")
            logits = AUTOS[task].from_pretrained(folder)(**{k: x[None] for k, x in inputs.items()}).logits[0]
        else:
            logits = SentenceTransformer(str(folder)).encode(pairs, convert_to_tensor=True)[:, 0]
        same(logits.detach().softmax(0), ours.scores)
    else:
        found = model.predict(TEXTS) if task == "regress" else model.predict(TEXTS, top_k=len(labels))
        ours = [[x.value] if task == "regress" else [x.scores[label] for label in labels] for x in found]
        if standard:
            pipeline = hf.pipeline("text-classification", str(folder), top_k=None)
            inputs = pipeline.tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
            alone = [pipeline.tokenizer(text, truncation=True, return_tensors="pt") for text in TEXTS]
            with torch.no_grad():  # padding changes nothing
                same(pipeline.model(**inputs).logits, torch.cat([pipeline.model(**x).logits for x in alone]))
            rows = pipeline(TEXTS, truncation=True)
            theirs = [[{x["label"]: x["score"] for x in row}[label] for label in labels] for row in rows]
        else:
            theirs = SentenceTransformer(str(folder)).encode(TEXTS)
        same(theirs, ours)
    return "transformers" if standard else "sentence-transformers"


def assert_standard_classes_fail(folder):
    config = hf.AutoConfig.from_pretrained(folder)
    for auto in [auto for auto in AUTOS.values() if type(config) in auto._model_mapping]:
        with pytest.raises((RuntimeError, ValueError), match=r"mismatch|num_labels should be 2"):
            auto.from_pretrained(folder)
    with pytest.raises(ValueError, match="Could not load model"):
        hf.pipeline("text-classification", str(folder))
    _, report = hf.AutoModel.from_pretrained(folder, output_loading_info=True)
    assert all(name.startswith("pooler") for name in report["missing_keys"])


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress", "choice"])
@pytest.mark.parametrize("kind", tiny.FOREIGN)
def test_a_new_head_for_texts_gives_the_same_scores(folder_of, tmp_path, kind, task):
    model = with_head(folder_of(kind), task, tmp_path)
    standard = "gpt" in kind and task != "choice"
    assert assert_same_outside(model, tmp_path) == ("transformers" if standard else "sentence-transformers")
    pieces = [HeadInput(x) for x in model._torch_backend.windower.examples(list(map(Input, TEXTS)))]
    same(zhima.load(tmp_path)._torch_backend.logits(pieces), model._torch_backend.logits(pieces))


@pytest.mark.parametrize("task", ["classify", "regress", "choice"])
@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "albert", "xlnet", "mpnet", "modernbert"])
def test_a_published_head_keeps_the_standard_form(tmp_path, kind, task):
    tiny.write_foreign(tmp_path / "base", tiny.config(kind), AUTOS["classify"])
    model = with_head(tmp_path / "base", task, tmp_path / "out")
    assert assert_same_outside(model, tmp_path / "out") == "transformers"


@pytest.mark.parametrize("task", ["tag", "qa"])
@pytest.mark.parametrize("kind", tiny.FOREIGN)
def test_a_new_head_for_tokens_gives_the_same_logits(folder_of, tmp_path, kind, task):
    runner = with_head(folder_of(kind), task, tmp_path)._torch_backend
    if kind == "openai-gpt":  # transformers has no such class
        assert_standard_classes_fail(tmp_path)
        return
    texts = TEXTS[: 1 + (task == "qa")]
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path)(*texts, return_tensors="pt")
    output = AUTOS[task].from_pretrained(tmp_path)(**inputs)
    logits = output.logits if task == "tag" else torch.stack([output.start_logits, output.end_logits], 2)
    (windows,) = runner.windower.examples([Input(*texts)])
    same(logits[0].detach(), runner.logits([HeadInput(windows, np.arange(len(windows[0].ids)))]))


def test_a_cut_modernbert_keeps_each_block_of_its_kind(tmp_path):
    tiny.write_foreign(tmp_path / "a", tiny.config("modernbert", layers=8), AUTOS["classify"])
    student = make_student(open_checkpoint(tmp_path / "a"), CompressSettings(layers=5))
    with writing(tmp_path / "b"):
        student.save(tmp_path / "b")
    model = zhima.Model(TorchBackend(student, torch.device("cpu")))
    assert assert_same_outside(model, tmp_path / "b") == "transformers"


def test_a_gpt_whose_last_norm_has_no_bias_keeps_its_heads_bias(folder_of, tmp_path):
    base = zhima.load(folder_of("gpt2"))
    base.backbone.norm.bias.data.zero_()
    base.save(tmp_path / "base")
    model = with_head(tmp_path / "base", "regress", tmp_path / "out")
    assert assert_same_outside(model, tmp_path / "out") == "sentence-transformers"


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_calibrated_model_and_its_student_give_the_same_scores(folder_of, tmp_path, kind):
    model = zhima.train(tiny.rows(64), tmp_path / "a", model=folder_of(kind), steps=2)
    assert model._manifest.training["temperature"] != 1
    assert_same_outside(model, tmp_path / "a")
    zhima.compress(tmp_path / "a", tiny.rows(64), tmp_path / "b", steps=2)
    assert_same_outside(zhima.load(tmp_path / "b"), tmp_path / "b")


@pytest.mark.parametrize("example", ["model-1/classify", "model-2/multilabel", "model-2/regress"])
def test_an_older_folder_saved_again_opens_outside(tmp_path, example):
    model = zhima.load(STORED / example)
    model.save(tmp_path)
    texts = [text[:12] for text in TEXTS]
    theirs = SentenceTransformer(str(tmp_path)).encode(texts)
    labels = model._manifest.labels
    found = model.predict(texts) if "regress" in example else model.predict(texts, top_k=len(labels))
    same(theirs, [[x.value] if "regress" in example else [x.scores[k] for k in labels] for x in found])
    assert_standard_classes_fail(tmp_path)


@pytest.fixture
def encoder(bert, tmp_path):
    """As sentence-transformers writes one."""
    from sentence_transformers.base.modules import Normalize, Transformer
    from sentence_transformers.sentence_transformer.modules import Pooling

    modules = [Transformer(str(bert)), Pooling(32, "max"), Normalize()]
    options = {"prompts": {"ask": "good pair: "}, "default_prompt_name": "ask", "truncate_dim": 20}
    SentenceTransformer(modules=modules, **options).save(str(tmp_path / "encoder"), create_model_card=False)
    return tmp_path / "encoder"


def test_an_encoders_settings_apply_and_outlast_saving_training_and_export(encoder, tmp_path):
    import onnxruntime

    theirs = SentenceTransformer(str(encoder)).encode(TEXTS)
    assert theirs.shape == (3, 20)
    zhima.load(encoder).save(tmp_path / "saved")
    same(SentenceTransformer(str(tmp_path / "saved")).encode(TEXTS), theirs)
    trained = zhima.train(tiny.rows(32), tmp_path / "trained", model=encoder, steps=0)
    assert_same_outside(trained, tmp_path / "trained")
    zhima.export(tmp_path / "trained", tmp_path / "export", embedding=True)
    for name in ("encoder", "saved", "trained", "export"):
        same(zhima.load(tmp_path / name).embed(TEXTS), theirs)
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path / "export")(["good pair: " + TEXTS[0]])
    same(
        onnxruntime.InferenceSession(tmp_path / "export/model.onnx").run(["embedding"], {**inputs})[0][0],
        theirs[0],
    )


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("config_sentence_transformers.json", {"default_prompt_name": "other"}),
        ("config_sentence_transformers.json", {"truncate_dim": 0}),
    ],
)
def test_a_setting_that_cannot_be_applied_is_refused_by_name(encoder, file, change):
    tiny.edit_json(encoder / file, **change)
    with pytest.raises(ModelError, match=next(iter(change))):
        zhima.load(encoder)


def test_a_saved_encoder_can_be_given_a_new_head_by_transformers(tmp_path):
    model = zhima.load(tiny.MINILM)
    model.save(tmp_path)
    same(SentenceTransformer(str(tmp_path)).encode(TEXTS), model.embed(TEXTS))
    assert AUTOS["classify"].from_pretrained(tmp_path, num_labels=5).num_labels == 5


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_all_truncate_as_training_did(folder_of, tmp_path, kind):
    model = zhima.train(tiny.rows(32), tmp_path / "a", model=folder_of(kind), steps=0, truncate=4)
    zhima.export(tmp_path / "a", tmp_path / "b", embedding=True)
    for each in (model, zhima.load(tmp_path / "b")):
        same(each.embed(["the herd is very good"]), model.embed(["the herd"], truncate=64))
    assert_same_outside(model, tmp_path / "a")


@pytest.mark.parametrize(
    ("vocabulary", "kind", "name", "options"),
    [
        ("cased-wordpiece", "bert", "BertTokenizer", {"strip_accents": True, "do_lower_case": False}),
        ("wordpiece", "bert", "BertTokenizer", {"strip_accents": False}),
        ("wordpiece", "bert", "BertTokenizer", {"tokenize_chinese_chars": False}),
        ("wordpiece", "bert", "BertTokenizer", {"additional_special_tokens": ["<new>", "a"]}),
        ("wordpiece", "bert", "TokenizersBackend", {"extra_special_tokens": {"new_token": "<new>"}}),
        ("byte-bpe", "gpt2", "GPT2Tokenizer", {"add_prefix_space": True}),
        ("unigram", "albert", "AlbertTokenizer", {"add_prefix_space": False}),
    ],
)
def test_a_tokenizers_settings_give_transformers_ids(tmp_path, vocabulary, kind, name, options):
    text, plain = "Café Zürich is <new> 我在北京大学 Paris", task_data.tokenizer(vocabulary)
    plain.save(tmp_path, 64)
    tiny.edit_json(tmp_path / "tokenizer_config.json", tokenizer_class=name, **options)
    theirs = hf.AutoTokenizer.from_pretrained(tmp_path)(text, add_special_tokens=False).input_ids
    assert theirs != plain.split([Input(text)])[0][0].tolist()
    for _ in ("as published", "as saved again"):
        ours = read_tokenizer(Folder(tmp_path), kind)
        assert ours.split([Input(text)])[0][0].tolist() == theirs
        assert hf.AutoTokenizer.from_pretrained(tmp_path)(text, add_special_tokens=False).input_ids == theirs
        ours.save(tmp_path, 64)


def test_special_tokens_are_read_from_their_older_file(bert, tmp_path):
    shutil.copytree(bert, tmp_path, dirs_exist_ok=True)
    (tmp_path / "special_tokens_map.json").write_text('{"additional_special_tokens": ["herd"]}')
    theirs = hf.AutoTokenizer.from_pretrained(tmp_path)("aherds").input_ids
    assert (
        zhima.load(tmp_path).encode(["aherds"])[0].ids == theirs != zhima.load(bert).encode(["aherds"])[0].ids
    )


def test_alberts_trained_bias_is_used_and_saved(folder_of, tmp_path):
    shutil.copytree(folder_of("albert"), tmp_path / "a")
    tensors = load_file(folder_of("albert") / "model.safetensors")
    bias = tensors["predictions.bias"]
    save_file(
        tensors | {"predictions.decoder.bias": torch.zeros_like(bias)}, tmp_path / "a/model.safetensors"
    )
    zhima.load(tmp_path / "a").save(tmp_path / "b")
    for name in "ab":
        assert torch.equal(open_checkpoint(tmp_path / name).network.predictor.output.bias, bias)
    assert bias.any() and torch.equal(
        hf.AutoModelForMaskedLM.from_pretrained(tmp_path / "b").predictions.decoder.bias, bias
    )
