"""The server's socket, and its start and end."""

import asyncio
import ipaddress
import signal
import socket

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from zhima.console import note, warn
from zhima.errors import SettingsError

_SECONDS_TO_TAKE_ANSWERS = 10
_SECONDS_FOR_A_HEADER = 10


class _Connection(H11Protocol):
    """A connection that is closed if a request's header takes too long to arrive.

    uvicorn times only the silence after an answer, and any byte stops that clock.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_header()

    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._await_header()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _await_header(self) -> None:
        last = self.cycle  # uvicorn begins a new cycle with each complete header

        def check() -> None:
            if self.cycle is last:
                self.transport.close()

        self._header_timer = self.loop.call_later(_SECONDS_FOR_A_HEADER, check)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drain the connections, and abort those that stay open once the queues are empty.

        A client that never reads its answer must not keep the server alive.
        """
        draining, idle = asyncio.ensure_future(super().shutdown(sockets)), 0
        assert isinstance(self.config.app, FastAPI)
        while not (await asyncio.wait([draining], timeout=1))[0]:
            idle = 0 if self.config.app.state.queued() else idle + 1
            for connection in list(self.server_state.connections) if idle >= _SECONDS_TO_TAKE_ANSWERS else ():
                connection.transport.abort()
        draining.result()


def bind(host: str, port: int) -> socket.socket:
    """Open the listening socket. Call it before the model loads, so that a port in use is found at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {error}. See --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
    return listener


def listen(app: FastAPI, listener: socket.socket, guarded: bool) -> None:
    """Announce the address and serve. Warns if other machines can connect and there is no API key."""
    host, port, *_ = listener.getsockname()
    if not (guarded or ipaddress.ip_address(host).is_loopback):
        warn(f"Anyone who can reach {host} can use this model. --api-key or ZHIMA_API_KEY limits that.")
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    run_until_stopped(app, listener, f"Serving on {address}; its docs are at /docs.")


def run_until_stopped(app: FastAPI, listener: socket.socket, announcement: str | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C, and then until every request that was let in has its answer."""
    server = _Server(
        uvicorn.Config(
            app, http=_Connection, log_level="warning", access_log=False, lifespan="off", ws="none"
        )
    )
    # After draining, uvicorn raises the signal again for the previous handler, so that must be harmless.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    if announcement:
        note(announcement)
    server.run([listener])
