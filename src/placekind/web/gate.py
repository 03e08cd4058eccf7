"""Refuse a request before it costs anything: no token, too large, or too many at once."""

import asyncio
import secrets

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from placekind.web.local import MAX_SECONDS_TO_SEND, refusal


class Gate:
    """Stands before every path but the root, the `open_paths` and those under them."""

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        max_bytes: int,
        max_requests: int,
        open_paths: tuple[str, ...],
    ) -> None:
        self._app, self._token, self._open_paths = app, token, open_paths
        self._max_bytes, self._max_requests, self._requests = max_bytes, max_requests, 0
        self._too_large = f"The request is larger than {max_bytes / 1e6:g} MB, which is the limit."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http" or path == "/" or path.startswith(self._open_paths):
            await self._app(scope, receive, send)
        elif refused := self._refusal(Headers(scope=scope)):
            await refused(scope, receive, send)
        else:
            self._requests += 1
            try:
                await self._app(scope, self._limited(receive), send)
            finally:
                self._requests -= 1

    def _refusal(self, headers: Headers) -> ASGIApp | None:
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        is_known = secrets.compare_digest(given, (self._token or "").encode())
        if self._token and not (scheme.lower() == b"bearer" and is_known):
            advice = "Send the server's token, as 'Authorization: Bearer TOKEN'."
            return refusal(401, advice, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._max_bytes:
            return refusal(413, self._too_large)
        if self._requests >= self._max_requests:
            busy = f"{self._max_requests} requests are waiting, which is the limit. Try again."
            return refusal(503, busy, {"Retry-After": "1"})
        return None

    def _limited(self, receive: Receive) -> Receive:
        """For a body that does not say its size, or that trickles in and holds a place."""
        left, deadline = self._max_bytes, asyncio.get_running_loop().time() + MAX_SECONDS_TO_SEND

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
