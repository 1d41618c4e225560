"""Published task heads against transformers: predictions, losses, gradients and saving back."""

import numpy as np
import pytest
import task_data
import tiny
import torch
import transformers as hf
from parity import assert_close, assert_same_gradients, padded

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.inference.torch_backend import TorchBackend
from zhima.objectives.head import HeadObjective
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_labelled
from zhima.tasks.registry import TASKS
from zhima.trainer.step import accumulate

TAGS = "O", "B-ZOO", "I-ZOO", "B-PUB", "I-PUB"
HEADS = {
    "multilabel": (
        hf.AutoModelForSequenceClassification,
        {"id2label": dict(enumerate(["zebra", "apple", "10"])), "problem_type": "multi_label_classification"},
    ),
    "regress": (hf.AutoModelForSequenceClassification, {"num_labels": 1}),
    "tag": (hf.AutoModelForTokenClassification, {"id2label": dict(enumerate(TAGS))}),
    "qa": (hf.AutoModelForQuestionAnswering, {}),
    "choice": (hf.AutoModelForMultipleChoice, {}),
}
LACKING = {("openai-gpt", "tag"), ("openai-gpt", "qa"), ("openai-gpt", "choice"), ("gpt2", "choice")}


def publish(kind, task, folder):
    auto, more = HEADS[task]
    return tiny.write_foreign(folder, tiny.config(kind, **more), auto)


def their_loss(model, task, taught):
    """transformers' own loss on one taught, and the logits that our head reads."""
    windows = [piece.windows[0] for piece in taught.pieces]
    inputs, _ = padded(
        model, *([torch.tensor(x).long() for x in side] for side in zip(*windows, strict=True))
    )
    target, rows = torch.tensor(taught.values), taught.pieces[0].rows
    if task == "choice":
        output = model(**{name: x[None] for name, x in inputs.items()}, labels=target[0])
        return output.loss, output.logits.T
    if task == "tag":
        labels = torch.full_like(inputs["input_ids"], -100)
        labels[0, rows] = target
        output = model(**inputs, labels=labels)
        return output.loss * len(rows), output.logits[0, rows]
    if task == "qa":  # its softmax takes in the question too, and ours leaves that out
        output = model(**inputs)
        logits = torch.stack([output.start_logits[0, rows], output.end_logits[0, rows]], 1)
        return torch.nn.functional.cross_entropy(logits.T, target[0]), logits
    output = model(**inputs, labels=target)
    return output.loss * target.numel(), output.logits


@pytest.mark.parametrize(
    ("kind", "task"), [(kind, task) for kind in tiny.FOREIGN for task in HEADS if (kind, task) not in LACKING]
)
def test_a_published_head_gives_transformers_logits_loss_and_gradients(tmp_path, kind, task):
    model = publish(kind, task, tmp_path / "theirs")
    checkpoint = open_checkpoint(tmp_path / "theirs")
    assert checkpoint.manifest.task == task
    network = checkpoint.network
    ours = TASKS[task](checkpoint.manifest, TorchBackend(checkpoint, torch.device("cpu")))
    data = read_labelled(task_data.rows(task, 5), Reading(task=task))
    truths = [(value - 54_000) / 1000 for value in data.labels] if task == "regress" else data.labels
    targets = [x for pair in zip(ours.read(data.inputs), truths, strict=True) for x in ours.targets(*pair)]

    losses, logits = zip(*(their_loss(model, task, taught) for taught in targets), strict=True)
    loss = sum(losses) / sum(taught.weight for taught in targets)
    loss.backward()
    with torch.no_grad():
        computed = ours.backend.logits([piece for taught in targets for piece in taught.pieces])
    assert_close(computed, torch.cat(logits))
    with pytest.raises(AssertionError):
        assert_close(computed[::-1].copy(), torch.cat(logits))
    objective = HeadObjective(ours, network, network.classifier, targets, 0)
    assert_close(accumulate(objective, range(len(targets)), 1000)["loss"], loss)
    assert_same_gradients(checkpoint, model)

    zhima.load(tmp_path / "theirs").save(tmp_path / "again")
    again = HEADS[task][0].from_pretrained(tmp_path / "again")
    assert_close(their_loss(again, task, targets[0])[0], losses[0])


@pytest.mark.parametrize("task", ["tag", "qa"])
def test_a_new_token_head_opens_in_transformers(bert, tmp_path, task):
    ours = zhima.train(task_data.rows(task, 40), tmp_path, model=bert, steps=2)._torch_backend
    model, report = HEADS[task][0].from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"]
    data, reader = read_labelled(task_data.rows(task, 1), Reading(task=task)), ours.task(None)
    (taught,) = reader.targets(reader.read(data.inputs)[0], data.labels[0])
    assert_close(ours.logits(taught.pieces), their_loss(model, task, taught)[1])


def test_a_published_tagger_reads_raw_text_as_the_pipeline_does(tmp_path):
    model = publish("bert", "tag", tmp_path)
    text = "the oxen, my good herd is  very tame!"
    pipeline = hf.pipeline("ner", model, tokenizer=hf.AutoTokenizer.from_pretrained(tmp_path), device="cpu")
    theirs = pipeline(text, aggregation_strategy="first")
    ours = zhima.load(tmp_path).predict(text)[0].entities
    assert theirs and [(x.label, x.start, x.end) for x in ours] == [
        (x["entity_group"], x["start"], x["end"]) for x in theirs
    ]
    np.testing.assert_allclose([x.score for x in ours], [x["score"] for x in theirs], atol=1e-5)


def test_training_on_starts_from_a_published_taggers_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("zhima.workflows.selection.linear_head.LinearHead.fit", lambda head, *_: head.prior)
    model = publish("bert", "tag", tmp_path / "theirs")
    tuned = zhima.train(
        task_data.rows("tag", 40),
        tmp_path / "ours",
        model=tmp_path / "theirs",
        steps=1,
        lr=1e-9,
        calibrate=False,
        portable=True,
    )
    assert tuned.labels == list(TAGS)
    assert_close(tuned._torch_backend.network.classifier.output.weight, model.classifier.weight)


def test_a_regression_of_several_numbers_is_refused_by_name(tmp_path):
    config = tiny.config("bert", num_labels=3, problem_type="regression")
    tiny.write_foreign(tmp_path, config, hf.AutoModelForSequenceClassification)
    with pytest.raises(zhima.ZhimaError, match="several numbers"):
        zhima.load(tmp_path).predict("good")
