"""The server of `zhima label`: one page and its routes, for one user on this machine."""

import hmac
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from pydantic import BaseModel, NonNegativeInt

from zhima.errors import ZhimaError
from zhima.pages.page import labelling_page
from zhima.workflows.label.desk import Desk, Json
from zhima.workflows.label.session import Conflict
from zhima.workflows.label.store import NotSaved

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, since ssh may forward another
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AnswerRequest(BaseModel):
    id: int
    label: Any  # null takes the label away
    was: Any = None


class Skip(BaseModel):
    id: int | None  # null brings back all that were skipped
    skipped: bool = True


class Rename(BaseModel):
    old: str
    new: str


class GroupName(BaseModel):
    group: int
    name: str | None


class Credentials:
    """The secrets that admit a browser to the page.

    The `token` is good for the whole session. The browser is launched with the single-use `ticket` instead,
    because other users of the machine can read its command line.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)

    def refusal(self, request: Request) -> Response | None:
        """Return an error, or a ticket's redirect, to send in place of the answer.

        None admits the request.
        """
        host = request.headers.get("host", "")
        if (
            not _LOOPBACK.fullmatch(host)
            or request.headers.get("origin", f"http://{host}") != f"http://{host}"
        ):
            return _error(403, "forbidden", "Only this machine's own page may ask.")
        if self.ticket and _same(request.query_params.get("ticket", ""), self.ticket):
            self.ticket = None
            return RedirectResponse(f"/?token={self.token}", 303)
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not _same(given or request.query_params.get("token", ""), self.token):
            return _error(401, "token", "Open the address that `zhima label` printed.")
        return None


def make_labelling_app(desk: Desk, keys: Credentials) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.queued = lambda: 0  # no request waits for the model

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = keys.refusal(request) or await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(ZhimaError)
    def refuse(_: Request, error: ZhimaError) -> Response:
        if isinstance(error, Conflict):
            return _error(409, "conflict", str(error))
        return (
            _error(507, "disk", str(error))
            if isinstance(error, NotSaved)
            else _error(422, "invalid", str(error))
        )

    @app.exception_handler(RequestValidationError)
    def malformed(*_: object) -> Response:
        return _error(422, "invalid", "The request is not one that the page sends.")

    def next_and_state() -> Json:
        return {"next": desk.next_text(), "state": desk.state()}

    @app.get("/")
    def page() -> Response:
        return HTMLResponse(labelling_page(desk.session.data.name))

    app.get("/api/next")(next_and_state)
    app.get("/api/state")(desk.state)
    app.get("/api/texts/{number}")(desk.text)

    @app.get("/api/labelled")
    def labelled(search: str = "", label: str | None = None, start: NonNegativeInt = 0) -> Json:
        return desk.labelled(search, label, start)

    @app.get("/api/groups")
    def groups() -> Json:
        return {"groups": desk.groups(), "state": desk.state()}

    @app.post("/api/answer")
    def answer(body: AnswerRequest) -> Json:
        desk.answer(body.id, body.label, body.was)
        return {"saved": desk.text(body.id)} | next_and_state()

    @app.post("/api/skip")
    def skip(body: Skip) -> Json:
        desk.skip(body.id, body.skipped)
        return next_and_state()

    @app.post("/api/rename")
    def rename(body: Rename) -> Json:
        desk.session.rename(body.old, body.new)
        return {"state": desk.state()}

    @app.post("/api/groups")
    def name_group(body: GroupName) -> Json:
        desk.name_group(body.group, body.name)
        return groups()

    return app


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _error(status: int, kind: str, message: str) -> Response:
    return JSONResponse({"kind": kind, "error": message}, status)
