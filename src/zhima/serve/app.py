"""The web application: from a request's body, through a queue, to its answer."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError, create_model

from zhima import __version__
from zhima.api.model import Model
from zhima.errors import DataError, SettingsError, ZhimaError, explain
from zhima.inference.batching import CPU_BUDGET
from zhima.serve.guards import Guard, parse_json
from zhima.serve.queues import BatchQueue, QueueFull
from zhima.serve.routes import Failure, Route, costs, routes_of
from zhima.tasks.examples import as_input
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input

_SMALL_BODY = 1 << 14  # bytes; counting a larger body's tokens would hold up the event loop
_FEW_ANSWERS = 16  # serialising more answers than this would hold it up too
_STATUSES = {
    401: "The API key is missing or wrong",
    413: "The body is too large",
    422: "The body is malformed, or every input is",
    503: "The queue is full; try again after `Retry-After` seconds",
}


def make_app(
    model: Model, api_key: str | None, queue_tokens: int, max_body: int, max_error: float | None = None
) -> FastAPI:
    app = FastAPI(title="zhima", version=__version__, redoc_url=None)
    service, routes = _Service(model, Guard(api_key, max_body), queue_tokens), routes_of(model, max_error)
    for name, route in routes.items():
        predictions: Any = list.__class_getitem__(route.result | Failure)
        answer = create_model(f"{route.request.__name__}Answer", predictions=(predictions, ...))
        body = {
            "required": True,
            "content": {"application/json": {"schema": route.request.model_json_schema()}},
        }
        app.post(
            f"/{name}",
            name=name,
            summary=route.summary,
            responses={200: {"model": answer}, **{code: {"description": x} for code, x in _STATUSES.items()}},
            openapi_extra={"requestBody": body, **({"security": [{"key": []}]} if api_key else {})},
        )(service.handler(name, route))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {
            "status": "ok",
            "task": model.task,
            "routes": [f"/{x}" for x in routes],
            "queued_tokens": service.queued(),
        }

    app.state.queued = service.queued
    if api_key:
        app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return app


class _Service:
    """Answers requests through batch queues.

    Requests of more than one batch have a queue of their own, so the others never wait behind them.
    """

    def __init__(self, model: Model, guard: Guard, queue_tokens: int) -> None:
        self.model, self.guard = model, guard
        self.budget, shared = CPU_BUDGET, None
        if not model._manifest.export:
            from zhima.inference.memory import token_budget

            backbone = model._torch_backend.network.backbone
            # The queue must have room for the next batch while one runs.
            self.budget = min(token_budget(backbone), max(queue_tokens // 2, CPU_BUDGET))
            # Threads that use MPS at once abort the process: https://github.com/pytorch/pytorch/issues/197805
            shared = ThreadPoolExecutor(1) if backbone.device.type == "mps" else None
        self.queues = {
            name: BatchQueue(self.budget, queue_tokens, shared) for name in ("short", "long", "generate")
        }
        self._counting = asyncio.Semaphore(1)

    def queued(self) -> int:
        return sum(queue.tokens for queue in self.queues.values())

    def handler(self, name: str, route: Route) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            try:
                async with self.guard.body(request) as body:
                    return await _unless_disconnected(request, self._answer(name, route, body))
            except QueueFull as full:
                raise HTTPException(503, "The queue is full.", {"Retry-After": str(full.seconds)}) from None
            except SettingsError as error:
                return _json({"detail": str(error)}, 422)

        return handle

    async def _answer(self, name: str, route: Route, body: bytearray) -> Response:
        if len(body) <= _SMALL_BODY:
            options, inputs = self._read(name, route, body)
        else:
            async with self._counting:
                options, inputs = await asyncio.to_thread(self._read, name, route, body)
        good, answer = [x for x in inputs if isinstance(x, tuple)], route.prepare(options)
        long = sum(tokens for _, tokens in good) > self.budget
        queue = self.queues["generate" if name == "generate" else "long" if long else "short"]
        # A sampled text depends on how often its prompt has come up in the request, so sampling requests
        # never share a batch.
        samples = name == "generate" and options.keys() & {"temperature", "top_k", "top_p"}
        kind = object() if samples else (name, *sorted(options.items()))
        answers = iter(await queue.submit(kind, answer, good) if good else ())
        found = [next(answers) if isinstance(x, tuple) else x for x in inputs]
        return (
            await asyncio.to_thread(_response, found)
            if len(found) > _FEW_ANSWERS or long
            else _response(found)
        )

    def _read(
        self, name: str, route: Route, body: bytearray
    ) -> tuple[dict[str, Any], list[tuple[Input, int] | DataError]]:
        """Parse a body. Returns the options given, and for each input its token count or its error."""
        if not isinstance(value := parse_json(body), dict):
            raise SettingsError('The body is an object, such as {"inputs": ["a text"]}.')
        try:
            asked = route.request.model_validate(value)
        except ValidationError as error:
            raise SettingsError(f"Check the body: {explain(error)}.") from None
        options = asked.model_dump(exclude={"inputs"}, exclude_unset=True, exclude_none=True)
        manifest, inputs = self.model._manifest, list[Input | DataError]()
        for given in value["inputs"]:
            try:
                by_columns = name == "predict" and isinstance(given, Mapping)
                item = as_input(given, manifest.columns, manifest.task) if by_columns else Input.of(given)
                if name == "predict" and manifest.task:
                    TASKS[manifest.task].refuse_blank(item)
                inputs.append(item)
            except DataError as error:
                inputs.append(error.with_traceback(None))
        tokens = iter(costs(self.model, name, asked, [x for x in inputs if isinstance(x, Input)]))
        return options, [(x, next(tokens)) if isinstance(x, Input) else x for x in inputs]


async def _unless_disconnected(request: Request, work: Awaitable[Response]) -> Response:
    """Await `work`, and cancel it if the client disconnects.

    Once the body is read, the only message that can still arrive is the disconnection.
    """
    answer, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else Response(status_code=408)
    finally:
        answer.cancel()
        gone.cancel()
        del answer  # its error refers to this frame, and a flood of 503s would pile up such cycles


def _response(results: list[Any]) -> Response:
    """Build the response from each input's result or error. The request fails only if all its inputs do."""
    errors = [x for x in results if isinstance(x, Exception)]
    predictions = [
        Failure(str(x) if isinstance(x, ZhimaError) else "The server failed on this input; see its log.")
        if isinstance(x, Exception)
        else x
        for x in results
    ]
    if errors and len(errors) == len(results):
        status = 422 if isinstance(errors[0], DataError | SettingsError) else 500
        return _json({"detail": predictions[0].error, "predictions": predictions}, status)
    return _json({"predictions": predictions})


def _json(value: object, status: int = 200) -> Response:
    text = json.dumps(value, ensure_ascii=False, default=vars)
    return Response(text.encode(errors="backslashreplace"), status, media_type="application/json")
