"""The stored examples of each format. `python tests/storing.py model-3/tag` writes one with this zhima."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from dataclasses import asdict
from itertools import product
from pathlib import Path

import pytest
import tomli_w
import torch

import zhima

STORED = Path(__file__).parent / "stored"
EXPECTED = "expected.json"
TEXTS = ["the herd is here", "good cider", "my tree and the grass"]
INPUTS = {
    "qa": [{"question": "is here", "context": text} for text in TEXTS],
    "choice": [{"text": "good", "choices": TEXTS}],
}
_SHAPE = {"width": 8, "layers": 1, "heads": 2, "feed_forward": 8, "positions": 24}
_STILL = {"dropout": 0.0, "attention_dropout": 0.0}  # torch does not promise the same draws for ever
_STEPS = {"steps": 6, "batch_size": 4, "lr": 0.02, "keep": "last", "precision": "fp32"}
_ELMO = {"character_width": 2, "filters": [[1, 4], [2, 4]], "cell": 4, "projection": 4}
_RECIPES = {
    "elmo": {"backbone": _ELMO},
    "gpt": {"backbone": _SHAPE | _STILL, "vocab_size": 60},
    "spanbert": {"backbone": _SHAPE | _STILL, "tokenizer": "inputs/base", "objective": {"offset_width": 4}},
}


def rows(name):
    return [json.loads(line) for line in (STORED / f"inputs/{name}.jsonl").read_text("utf-8").splitlines()]


def train(name, out, **more):
    """For a task or by a recipe. Stored runs were started by this call, so its settings must not change."""
    if name in _RECIPES:
        own = {"recipe": name, "length": 16, "dev_tokens": 32, **_RECIPES[name]}
        return zhima.pretrain(rows("corpus"), out, **_STEPS | own, **more)
    if name == "translate":
        own = {"task": name, "steps": 150, "backbone": _SHAPE | _STILL | {"decoder_layers": 1}}
        return zhima.train(rows(name), out, **_STEPS | own, **more)
    return zhima.train(rows(name), out, model="inputs/base", **_STEPS, **more)


def outputs(model):
    """All that a model can give, as JSON would hold it."""
    calls = {
        "predict": lambda: list(map(asdict, model.predict(INPUTS.get(model.task, TEXTS)))),
        "off_topic_scores": lambda: model.off_topic_scores(TEXTS).tolist(),
        "embed": lambda: model.embed(TEXTS[:1]).tolist(),
        "fill_mask": lambda: list(map(asdict, model.fill_mask("the [MASK] is here", top_k=2))),
        "generate": lambda: list(map(asdict, model.generate(TEXTS[0], max_new_tokens=4))),
    }
    found = {"task": model.task, "labels": model.labels}
    for name, call in calls.items():
        with suppress(zhima.ZhimaError):  # if it could once, the comparison misses its key
            found[name] = call()
    return json.loads(json.dumps(found))


def check(found, stored, rel=1e-4):
    """A later release may add keys, and another processor rounds otherwise."""
    if isinstance(stored, dict):
        for key in stored:
            check(found[key], stored[key], rel)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            check(*pair, rel)
    else:
        assert found == (pytest.approx(stored, abs=1e-3, rel=rel) if isinstance(stored, float) else stored)


def contents(folder):
    from zhima.corpus.corpus import Corpus

    def numbers(part):
        arrays = {"ids": part.ids, "marks": part.marks, "counts": part.counts, "chunks": part.chunks(14)}
        return {name: " ".join(map(str, x.ravel())) for name, x in arrays.items()}

    return {name: numbers(Corpus(folder, name)) for name in ("train", "held")}


def _static(out):
    train("classify", "teacher")
    small = {"student": "static", "backbone": {"width": 4, "buckets": 17}}
    zhima.compress("teacher", rows("classify"), out, **_STEPS | small)


def _model(name, out):
    if name == "static":
        _static(out)
    elif name == "numbered":
        numbered = [{**row, "label": int(row["label"] == "fruit")} for row in rows("classify")]
        zhima.train(numbered, out, model="inputs/base", **_STEPS)
    elif name == "template":
        train("spanbert", "masked")
        zhima.train(rows("classify"), out, model="masked", template="{text} is [MASK]", **_STEPS)
    elif name == "transitions":
        pairs = [("the herd", "B-A B-B"), ("good herd", "B-C B-D"), ("is here", "O O")]
        sides = (zip(*some, strict=True) for some in product(pairs, repeat=3))
        tagged = [{"tokens": " ".join(a).split(), "tags": " ".join(b).split()} for a, b in sides]
        assert zhima.train(tagged, out, model="inputs/base", epochs=0)._manifest.classifier.transitions
    elif name == "multilabel":
        zhima.train(rows(name), out, model="inputs/base", epochs=0)
    elif name == "topic":
        assert zhima.train(rows("classify"), out, model="inputs/base", epochs=0)._backend.topic
    elif name == "t5":
        import published

        Path("t5-base").mkdir()
        published.save("t5", Path("t5-base"), d_model=8, d_ff=8, d_kv=4, num_heads=2, num_layers=1)
        pairs = [{"source": text, "target": text.upper()} for text in published.SOURCES]
        zhima.train(pairs, out, model="t5-base", prefix="good", **_STEPS)
    elif name == "task-network":
        train("elmo", "bilm")
        small = {"task_network": {"buckets": 17, "word_width": 4, "cell": 4, "projection": 2}}
        elmo = zhima.load("bilm").backbone
        elmo.set_task_network(zhima.nn.ElmoConfig(**small).task_network)
        with torch.no_grad():
            elmo.norm.fit(elmo.bilm(zhima.nn.Batch.of([x.ids for x in zhima.load("bilm").encode(TEXTS)]))[0])
        zhima.from_backbone(elmo).save("small")
        zhima.train(rows("classify"), out, model="small", **_STEPS)
    elif name == "bare-elmo":
        torch.manual_seed(0)
        zhima.from_backbone(zhima.nn.Elmo(zhima.nn.ElmoConfig(**_ELMO))).save(out)
    else:
        train(name, out)
    return outputs(zhima.load(out))


def _export(name, out):
    _model(name, "source")
    zhima.export("source", out)
    return outputs(zhima.load(out))


def _run(name, out):
    """What a crash after step 4 would leave. The outputs are of the run that did not crash."""
    found = outputs(train(name, "whole", save_every=2))
    shutil.copytree("whole.run/checkpoints/step-00000004", out / "model.run/checkpoints/step-00000004")
    for path in ("run.toml", "metrics.jsonl"):
        shutil.copy(Path("whole.run", path), out / "model.run")
    return found


def _record(name, out):
    """Of a model that has learned the first half of its task's rows."""
    zhima.train(rows(name)[:10], out / "model", model="inputs/base", dev=rows(name)[10:], **_STEPS)
    for path in (out / "model.run").iterdir():
        if path.suffix != ".npz":
            path.unlink()
    return json.loads(json.dumps(asdict(zhima.load(out / "model").evaluate(with_near_copies(name)))))


def with_near_copies(name):
    """A task's rows, then some of the learned ones with an addition, and one with a typo."""
    added = [{**row, "text": f"{row['text']}. Thanks (ticket 7)"} for row in rows(name)[:3]]
    return [*rows(name), *added, {"text": "and good gras", "label": "animal"}]


def comparing(out):
    """The command that made the stored comparisons, so it must not change."""
    own = {"length": 16, "dev_tokens": 32, **_RECIPES["spanbert"], **_STEPS}
    Path("small.toml").write_text(tomli_w.dumps({"recipe": "spanbert", **own}), encoding="utf-8")
    task = "--task-data=inputs/classify.jsonl", "--task-set=epochs=0", "--seeds=1"
    return "compare", "inputs/corpus.jsonl", "--config=small.toml", *task, f"--out={out}"


def _comparison(name, out):
    subprocess.run([sys.executable, "-m", "zhima", *comparing(out)], check=True)
    for page in out.glob("*/**/report.html"):
        page.unlink()
    return json.loads((out / "compare.json").read_bytes())


def _corpus(name, out):
    train(name, "source")
    (info,) = Path("cache").glob("*/corpus.json")
    shutil.copytree(info.parent, out)
    return contents(out)


def labels_in(folder):
    from zhima.workflows.labelling.label_file import label_to_json, read_label_file

    task, found = read_label_file(folder / "labels.jsonl")
    listed = [
        [x.item.text, x.item.pair, label_to_json(x.label, x.item.text), x.picked_by, x.group_name]
        for x in found.values()
    ]
    return {"task": task, "rows": listed}


def _labels(name, out):
    from zhima.readers.reading import Reading
    from zhima.workflows.label.opening import open_desk

    answers = {
        "classify": ["动物", "fruit"],
        "multilabel": [["animal", "fruit"], []],
        "tag": [[{"start": 2, "end": 4, "label": "ZOO"}], []],
    }
    Path("inbox.txt").write_text("\n".join(f"😀 芝麻 {text}" for text in TEXTS), encoding="utf-8")
    with open_desk(["inbox.txt"], out / "labels.jsonl", Reading(task=name), None, None) as desk:
        for label in answers[name]:
            desk.answer(desk.next_text()["id"], label, None)
        if name == "classify":
            desk.session.name_group([desk.next_text()["id"]], "fruit")
    return labels_in(out)


def store(example):
    """It works among relative paths, so that none of this machine's is stored."""
    kind, name = example.split("/")
    make = {"model": _model, "export": _export, "run": _run, "record": _record, "corpus": _corpus}
    make |= {"comparison": _comparison, "labels": _labels}
    if (STORED / example).exists():
        sys.exit(f"{example} is already stored, and a stored example is never replaced.")
    with tempfile.TemporaryDirectory() as work, chdir(work):
        os.environ["ZHIMA_CACHE"] = "cache"
        shutil.copytree(STORED / "inputs", "inputs")
        found = make[kind.split("-")[0]](name, Path(name))
        Path(name, EXPECTED).write_text(json.dumps(found, ensure_ascii=False) + "\n", encoding="utf-8")
        shutil.copytree(name, STORED / example, ignore=shutil.ignore_patterns("*.lock"))


if __name__ == "__main__":
    for example in sys.argv[1:]:
        store(example)
