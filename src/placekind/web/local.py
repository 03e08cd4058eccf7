"""Listen on an address, and keep other web sites out."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from placekind.errors import PlacekindError

LOOPBACK = "127.0.0.1"
MAX_SECONDS_TO_SEND = 30  # A request's headers, and then its body.


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": message}, status, headers)


def explain_mistakes(app: FastAPI) -> None:
    async def answer(request: Request, error: Exception) -> JSONResponse:
        return refusal(422, str(error))

    app.add_exception_handler(PlacekindError, answer)


class OwnSiteOnly:
    """Any page that the user has open can send requests to this machine.

    Those come with the page's Origin or, if its name has been pointed here, with its Host.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not _is_own(Headers(scope=scope)):
            app = refusal(403, "This server answers only this machine, and no other web site.")
        await app(scope, receive, send)


def _is_own(headers: Headers) -> bool:
    own = f"http://{headers.get('host', '')}"
    try:
        return is_loopback(urlsplit(own).hostname) and headers.get("origin", own) == own
    except ValueError:
        return False


class _Connection(H11Protocol):
    """Uvicorn would wait for the rest of a request's headers for ever."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_response_complete(self) -> None:
        self._await_headers()
        super().on_response_complete()

    def _await_headers(self) -> None:
        def close_if_waiting(answered: object) -> None:
            if self.cycle is answered:
                self.transport.close()

        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(MAX_SECONDS_TO_SEND, close_if_waiting, self.cycle)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)


def run(app: ASGIApp, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address once it accepts connections."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except (OSError, OverflowError) as error:
        raise PlacekindError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another with --port."
        ) from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        # No access log: addresses may hold the review page's key.
        settings = uvicorn.Config(
            app, http=_Connection, log_level="warning", access_log=False, server_header=False
        )
        uvicorn.Server(settings).run([listener])
