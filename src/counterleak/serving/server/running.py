"""Bind a port, and serve on it until the process is told to stop."""

import gc
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from counterleak.core.errors import InputError
from counterleak.serving.server.app import PATH
from counterleak.serving.server.connections import LimitedConnection

# Beyond this, idle connections are dropped. If none is idle, a request gets a 503, so that waiting
# requests cannot fill the memory.
_MOST_CONNECTIONS = 1_024
_WANTED_FILES = 65_536


@dataclass(frozen=True)
class Listener:
    """Opened before anything is fitted, so that a taken port costs no privacy budget."""

    socket: socket.socket
    certificate: Path | None

    @classmethod
    def open(cls, host: str, port: int, certificate: Path | None) -> "Listener":
        try:
            if certificate is not None:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(certificate)
        except OSError:
            raise InputError(
                f"{certificate} must be a PEM file with a certificate and its private key."
            ) from None
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            bound = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on {host} port {port}: {error}.") from None
        # Without it, asyncio leaves each small reply waiting 40 ms for an acknowledgement.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(bound, certificate)

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        scheme = "http" if self.certificate is None else "https"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{PATH}"

    def run(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            # A query string could hold a caller's values.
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
        # Or else each full collection walks the model and all the libraries, and stalls replies.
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
