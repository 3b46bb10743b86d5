"""Listen on a port and run uvicorn, with limits on each connection.

uvicorn times only the pause between two requests, and buffers a header of any size. Without further
limits, callers who send little or nothing could use up the server's connections.
"""

import asyncio
import gc
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from counterleak.core.errors import InputError
from counterleak.serving.codec import as_json
from counterleak.serving.server.app import PATH

# Beyond this, idle connections are dropped. If none is idle, a request gets a 503, so that waiting
# requests cannot fill the memory.
_MOST_CONNECTIONS = 1_024
_WANTED_FILES = 65_536

MAX_HEADER_BYTES = 64 * 2**10
_MOST_PIPELINED = 32


@dataclass(frozen=True)
class Listener:
    """A bound socket. It is opened before any fit, so a port in use costs no privacy budget."""

    socket: socket.socket
    certificate: Path | None

    @classmethod
    def open(cls, host: str, port: int, certificate: Path | None) -> "Listener":
        """Check the certificate, if there is one, and bind the port."""
        try:
            if certificate is not None:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(certificate)
        except OSError:
            raise InputError(
                f"--certificate {certificate} must be a PEM file with a certificate and its key."
            ) from None
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            bound = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {host} port {port} ({error}); change --host or --port."
            ) from None
        # Without it, asyncio leaves each small reply waiting 40 ms for an acknowledgement.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(bound, certificate)

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        scheme = "http" if self.certificate is None else "https"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{PATH}"

    def run(self, app: FastAPI) -> None:
        """Serve `app` until the process is told to stop."""
        config = uvicorn.Config(
            app,
            # Requests are not logged, because a query string could hold a caller's values.
            access_log=False,
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            http=LimitedConnection,
            ws="none",
            limit_concurrency=min(_MOST_CONNECTIONS, _allow_open_files() // 2),
            timeout_graceful_shutdown=30,
            ssl_certfile=self.certificate,
        )
        # Otherwise each full collection scans the model and all the libraries, and stalls replies.
        gc.freeze()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([self.socket])


def _allow_open_files() -> int:
    """Raise the process's limit on open files, and return it. Each connection takes one."""
    if sys.platform == "win32":
        return _WANTED_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _WANTED_FILES:
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _WANTED_FILES


class LimitedConnection(HttpToolsProtocol):
    """An HTTP connection that is dropped if the caller takes too long to send or to read."""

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
        self._set_deadline(self.header_timeout)
        if len(self.connections) >= (self.limit_concurrency or float("inf")):
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._set_deadline(None)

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
        self._set_deadline(self.body_timeout)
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
        self._set_deadline(self.body_timeout)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._await_caller(self._is_answering())

    def _is_answering(self) -> bool:
        return not self.cycle.response_complete and not self.cycle.more_body

    def _await_caller(self, is_answering: bool) -> None:
        if self.flow.write_paused or not (is_answering or self.cycle.response_complete):
            self._set_deadline(self.body_timeout)
        else:
            self._set_deadline(None if is_answering else self.header_timeout)

    def _set_deadline(self, seconds: float | None) -> None:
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
