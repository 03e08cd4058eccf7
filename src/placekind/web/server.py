"""Listen on an address, and refuse what should not be answered."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Callable
from functools import lru_cache
from secrets import compare_digest
from typing import NamedTuple
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from placekind.errors import PlacekindError

LOOPBACK = "127.0.0.1"
OPEN_PATHS = re.compile(r"/($|health|docs|openapi\.json)")  # These need no token.
MAX_SECONDS_TO_SEND = 30  # A request's headers, and then its body.


@lru_cache
def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Limits(NamedTuple):
    body_bytes: int
    batch: int
    requests: int  # Being read, waiting or being answered.


def guard(app: FastAPI, limits: Limits, token: str | None = None) -> None:
    """Without a token the app then answers this machine alone. A user's mistake gives 422."""
    app.add_middleware(_Gate, limits, token)
    app.add_exception_handler(PlacekindError, lambda _, error: _refusal(422, str(error)))


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": message}, status, headers)


def _is_local(headers: Headers) -> bool:
    """Tell this machine's requests from other web sites', which any open page can send here.

    Those come with that page's Origin or, if its name has been pointed here, with its Host.
    """
    origin = f"http://{headers.get('host', '')}"
    try:
        return is_loopback(urlsplit(origin).hostname) and headers.get("origin", origin) == origin
    except ValueError:
        return False


class _Gate:
    """Refuses a request before it costs anything: a stranger's, too large, or one too many."""

    def __init__(self, app: ASGIApp, limits: Limits, token: str | None) -> None:
        self._app, self._limits, self._token, self._requests = app, limits, token, 0
        megabytes = limits.body_bytes / 1e6
        self._too_large = f"The request is larger than {megabytes:g} MB, which is the limit."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await refusal(scope, receive, send)
        self._requests += (is_counted := not OPEN_PATHS.match(scope["path"]))
        try:
            return await self._app(scope, self._limited(receive), send)
        finally:
            self._requests -= is_counted

    def _refusal(self, path: str, headers: Headers) -> ASGIApp | None:
        if not (self._token or _is_local(headers)):
            return _refusal(403, "This server answers only this machine, and no other web site.")
        if OPEN_PATHS.match(path):
            return None
        if self._token:
            scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
            if scheme.lower() != b"bearer" or not compare_digest(given, self._token.encode()):
                advice = "Send the server's token, as 'Authorization: Bearer TOKEN'."
                return _refusal(401, advice, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._limits.body_bytes:
            return _refusal(413, self._too_large)
        if self._requests >= self._limits.requests:
            busy = f"{self._limits.requests} requests are waiting, which is the limit. Try again."
            return _refusal(503, busy, {"Retry-After": "1"})
        return None

    def _limited(self, receive: Receive) -> Receive:
        """Stop a body that does not say its size, or that trickles in and holds a place."""
        left = self._limits.body_bytes
        deadline = asyncio.get_running_loop().time() + MAX_SECONDS_TO_SEND

        async def limited() -> Message:
            nonlocal left
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The request took too long to arrive.") from None
            left -= len(message.get("body", b""))
            if left < 0:
                raise HTTPException(413, self._too_large)
            return message

        return limited


class _Connection(H11Protocol):
    """Closes a connection whose headers never end, for which Uvicorn would wait for ever."""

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
        settings = uvicorn.Config(app, http=_Connection, log_level="warning", access_log=False)
        settings.server_header = settings.date_header = False
        uvicorn.Server(settings).run([listener])
