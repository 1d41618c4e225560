"""What a request must pass before the model sees it: the key, and the limits on its body."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from zhima.serve.queues import QueueFull
from zhima.storage.limits import too_deep

_MAX_DEPTH = 16
_BODIES_HELD = 64  # memory for this many bodies of the largest size
_SECONDS_TO_SEND = 30


class Guard:
    """Checks a request's API key, and limits the size and total memory of bodies."""

    def __init__(self, api_key: str | None, max_body: int) -> None:
        self.api_key, self.max_body = api_key, max_body
        self._held = 0

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """Check the request and yield its body, which counts against the memory limit until answered."""
        self._check_key(request)
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            await self._read(request, body)
            yield body
        finally:
            self._held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    if self._held + len(chunk) > _BODIES_HELD * max(self.max_body, 1 << 20):
                        raise QueueFull(1)
                    body += chunk
                    self._held += len(chunk)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"The body did not arrive within {_SECONDS_TO_SEND} seconds.") from None

    def _check_key(self, request: Request) -> None:
        if self.api_key is None:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = token if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
        if not hmac.compare_digest(given.encode("latin-1"), self.api_key.encode()):
            raise HTTPException(
                401, "Send the key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"}
            )

    def _check_size(self, size: int) -> None:
        if size > self.max_body:
            raise HTTPException(413, f"A body holds at most {self.max_body:,} bytes. Send several requests.")


def parse_json(body: bytearray) -> Any:
    nested = HTTPException(422, f"The JSON is nested more than {_MAX_DEPTH} deep.")
    try:
        value = json.loads(body)
    except RecursionError:
        raise nested from None
    except ValueError as error:
        raise HTTPException(422, f"The body is not JSON: {error}.") from None
    if too_deep(value, _MAX_DEPTH):
        raise nested
    return value
