"""Each thing that a model can be asked: its options, its result, and how it is answered."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, create_model

from zhima.api.model import Model
from zhima.errors import SettingsError
from zhima.serve.queues import Handler
from zhima.tasks import results
from zhima.tasks.registry import TASKS, example_input
from zhima.tasks.task import Decoding, Options
from zhima.text.inputs import Input

MOST_INPUTS, _MOST_CANDIDATES = 2048, 100_000
_MOST = {"top_k": 1000, "beams": 16, "max_new_tokens": 1024}


@dataclass(frozen=True)
class Embedded:
    embedding: list[float]


@dataclass(frozen=True)
class Failure:
    error: str


@dataclass(frozen=True)
class Route:
    summary: str
    request: type[BaseModel]
    result: Any
    prepare: Callable[[dict[str, Any]], Handler]  # refuses options that do not go together


def routes_of(model: Model, max_error: float | None = None) -> dict[str, Route]:
    """Build the routes that this model supports, by name.

    A request may ask for a lower `max_error` than the server's, and never for a higher one.
    """

    def predict(options: dict[str, Any]) -> Handler:
        if max_error:
            options = options | {"max_error": min(options.get("max_error", max_error), max_error)}
        return partial(model.predict, **options)

    def embed(inputs: list[Input], **options: Any) -> list[Embedded]:
        return list(map(Embedded, model.embed(inputs, **options).tolist()))

    if max_error is not None:
        model.predict([], max_error=max_error)  # fails at start-up if the model cannot meet this limit
    model, task = model._with_string_labels(), model.task
    takes = {name: Options.model_fields[name] for name in ("truncate", *(TASKS[task].takes if task else ()))}
    routes = {
        "predict": Route(
            f"Run the task {task}",
            _request("Predict", takes, example_input(model._manifest)),
            task and TASKS[task].returns,
            predict,
        ),
        "embed": Route(
            "Embed texts",
            _request("Embed", {"truncate": takes["truncate"]}, "It rained."),
            Embedded,
            lambda options: partial(embed, **options),
        ),
        "fill-mask": Route(
            "Fill each [MASK]",
            _request("FillMask", {"top_k": Options.model_fields["top_k"]}, "It [MASK]."),
            results.FilledMasks,
            lambda options: partial(model.fill_mask, **options),
        ),
        "next-sentence": Route(
            "Give the chance that text_pair follows text",
            _request(
                "NextSentence",
                {"truncate": takes["truncate"]},
                {"text": "It rained.", "text_pair": "I got wet."},
            ),
            results.PairScore,
            lambda options: partial(model.next_sentence, **options),
        ),
        "generate": Route(
            "Continue prompts",
            _request("Generate", Decoding.model_fields, "It"),
            results.Generation,
            lambda options: model._writer(options).write,
        ),
    }
    return {name: route for name, route in routes.items() if name in model._backend.abilities}


def _request(name: str, options: dict[str, Any], example: Any) -> type[BaseModel]:
    """Build the pydantic model of a request. Inputs are not validated here, so that a bad one fails alone."""
    fields: dict[str, Any] = {
        key: (PositiveInt | None, Field(option.default, le=_MOST[key]))
        if key in _MOST
        else (option.annotation, option)
        for key, option in options.items()
    }
    inputs = list[Any], Field(max_length=MOST_INPUTS, examples=[[example]])
    config = ConfigDict(
        extra="forbid", allow_inf_nan=False, json_schema_extra={"examples": [{"inputs": [example]}]}
    )
    return create_model(name, __config__=config, inputs=inputs, **fields)


def costs(model: Model, route: str, asked: BaseModel, inputs: Sequence[Input]) -> list[int]:
    """Estimate how many tokens the network will read or write for each input."""
    backend, options = model._backend, asked.model_dump(exclude={"inputs"})
    limit = options.get("truncate") or (backend.manifest.truncate if route in ("predict", "embed") else None)
    counts = [min(backend.count_tokens(x), (limit or math.inf) * len(x.choices or [""])) for x in inputs]
    if route == "fill-mask":
        mask = re.compile(r"\[MASK]|<mask>")
        masks, window = [len(mask.findall(f"{x.text} {x.pair}")) for x in inputs], backend.windower.size
        if sum(masks) > MOST_INPUTS or sum(masks) * (options["top_k"] or 5) > _MOST_CANDIDATES:
            raise SettingsError(
                f"The limits are {MOST_INPUTS:,} masks a request, and {_MOST_CANDIDATES:,} for masks × top_k."
            )
        # In a long text each mask has a window of its own.
        counts = [n if n <= window else max(n, own * window) for n, own in zip(counts, masks, strict=True)]
    added = (options.get("max_new_tokens") or 0) + len(options.get("prefix") or "")
    beams = options.get("beams") or (4 if route == "predict" and backend.translates else 1)
    return [int(n + added) * beams for n in counts]
