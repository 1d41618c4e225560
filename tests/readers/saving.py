"""Files for the readers' tests. All their texts are model-written and model-labelled."""

import csv
import io
import json

from zhima.readers.reading import Reading
from zhima.tasks.examples import read_inputs, read_labelled

# How editors and other systems save the same text.
WAYS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16": lambda text: (text + "\n\n").encode("utf-16"),
    "gb18030": lambda text: text.rstrip("\n").encode("gb18030"),
}


def save(folder, files, way="plain"):
    """Write the files, and return the only one, or else their folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(WAYS[way](text))
    return folder / next(iter(files)) if len(files) == 1 else folder


def table(*rows):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(rows)
    return out.getvalue()


def document(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(source, **flags):
    return read_labelled(source, Reading(**flags))


def labelled(data):
    return [(item.text, label) for item, label in zip(data.inputs, data.labels, strict=True)]


def entities(data):
    return [(text, [(text[a:b], name) for a, b, name in label.spans]) for text, label in labelled(data)]


def predicted(source, data):
    """The texts that a model trained on `data` would be given."""
    return [item.text for item in read_inputs(source, Reading(task=data.task), data.columns)]
