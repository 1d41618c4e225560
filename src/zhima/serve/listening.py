"""The server's socket, and its start and end."""

import ipaddress
import signal
import socket

import uvicorn
from fastapi import FastAPI

from zhima.console import note, warn
from zhima.errors import SettingsError


def bind(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is found at once."""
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
    """Until SIGTERM or Ctrl-C, and then until every request that was let in has its answer."""
    host, port, *_ = listener.getsockname()
    if not (guarded or ipaddress.ip_address(host).is_loopback):
        warn(f"Anyone who can reach {host} can use this model. --api-key or ZHIMA_API_KEY limits that.")
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")
    )
    # uvicorn drains, and then raises the signal again for the handler that it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    note(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}; its docs are at /docs.")
    server.run([listener])
