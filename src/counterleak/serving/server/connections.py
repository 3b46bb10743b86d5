"""Limits on each connection, so that callers who send little or nothing cannot hold the server.

uvicorn times only the pause between two requests, and buffers a header of any size.
"""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from counterleak.serving.codec import as_json

MAX_HEADER_BYTES = 64 * 2**10
_MOST_PIPELINED = 32


class LimitedConnection(HttpToolsProtocol):
    """Whenever it is the caller's turn to send or to read, a deadline runs."""

    # Seconds for a request's whole header, and for its whole body or the reading of its reply.
    header_timeout: ClassVar[float] = 10
    body_timeout: ClassVar[float] = 60

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._timer: asyncio.TimerHandle | None = None
        self._waiting_since = self.loop.time()
        # Bytes since the parser last passed anything on. A chunked body may end in headers too.
        self._buffered = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(self.header_timeout)
        if len(self.connections) >= (self.limit_concurrency or float("inf")):
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._allow(None)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if (room := MAX_HEADER_BYTES - self._buffered) <= 0:
                self._refuse_header()
                return
            piece, data = data[:room], data[room:]
            self._buffered += len(piece)
            super().data_received(piece)
            if len(self.pipeline) > _MOST_PIPELINED:
                self._drop()

    def on_headers_complete(self) -> None:
        self._buffered = 0
        self._allow(self.body_timeout)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._buffered = 0
        self._await_caller(is_answering=not self.cycle.response_complete)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_caller(self._is_answering())

    def pause_writing(self) -> None:
        super().pause_writing()
        self._allow(self.body_timeout)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._await_caller(self._is_answering())

    def _is_answering(self) -> bool:
        return not self.cycle.response_complete and not self.cycle.more_body

    def _await_caller(self, is_answering: bool) -> None:
        if self.flow.write_paused or not (is_answering or self.cycle.response_complete):
            self._allow(self.body_timeout)
        else:
            self._allow(None if is_answering else self.header_timeout)

    def _allow(self, seconds: float | None) -> None:
        """Replace the deadline. There is none while the caller waits for the server."""
        if self._timer is not None:
            self._timer.cancel()
        self._waiting_since = self.loop.time()
        self._timer = None if seconds is None else self.loop.call_later(seconds, self._drop)

    def _make_room(self) -> None:
        """Drop the caller who has kept the server waiting longest, so that others get in."""
        idle = [
            other
            for other in self.connections
            if isinstance(other, LimitedConnection) and other._timer and other is not self
        ]
        if idle:
            min(idle, key=lambda other: other._waiting_since)._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def _refuse_header(self) -> None:
        body = as_json({"error": f"The header is over {MAX_HEADER_BYTES // 2**10} KiB."})
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()
