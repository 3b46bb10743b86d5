"""The server's limits on connections, tried on a server of the test's own on loopback."""

import asyncio
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
import uvicorn
from servers import client

from counterleak import InputError
from counterleak.config import Endpoint
from counterleak.serving.client.transport import Transport
from counterleak.serving.server.running import MAX_HEADER_BYTES, LimitedConnection

pytestmark = pytest.mark.slow

POST = b"POST / HTTP/1.1\r\nhost: localhost\r\n"
REFUSED = b"POST /keyed HTTP/1.1\r\nhost: localhost\r\n"


class Hurried(LimitedConnection):
    header_timeout = body_timeout = 0.3


class Patient(LimitedConnection):
    header_timeout = body_timeout = 600


async def count_bytes(scope, receive, send):
    """Answers `/keyed` unread, as the server does a request with no key."""
    size, more = 0, scope["path"] != "/keyed"
    while more:
        message = await receive()
        size, more = size + len(message.get("body", b"")), message.get("more_body", False)
    await asyncio.sleep(1 if scope["path"] == "/slow" else 0)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"%d" % size})


@contextmanager
def listening(connection):
    options = {"limit_concurrency": 8, "timeout_keep_alive": 600, "lifespan": "off", "ws": "none"}
    server = uvicorn.Server(
        uvicorn.Config(count_bytes, http=connection, log_config=None, **options)
    )
    with socket.create_server(("127.0.0.1", 0)) as bound:
        address, thread = bound.getsockname(), threading.Thread(target=server.run, args=[[bound]])
        thread.start()
        try:
            yield address, f"http://127.0.0.1:{address[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def is_dropped_while_trickling(caller, piece):
    caller.settimeout(0.05)
    for _ in range(600):
        try:
            caller.sendall(piece)
            with suppress(TimeoutError):
                if not caller.recv(4096):
                    return True
        except ConnectionError:
            return True
    return False


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"", b""),
        (POST + b"x-slow: ", b"a"),
        (POST + b"content-length: 100000\r\n\r\n", b"a"),
        (REFUSED + b"content-length: 100000\r\n\r\n", b"a"),
        (POST + b"\r\n", b"\r\n"),
    ],
    ids=["silent", "header", "body", "body after its answer", "blank lines after an answer"],
)
def test_a_caller_who_never_finishes_is_dropped(start, piece):
    with listening(Hurried) as (address, _), socket.create_connection(address) as caller:
        caller.sendall(start)
        assert is_dropped_while_trickling(caller, piece)


def test_a_slow_answer_is_not_cut_off():
    with listening(Hurried) as (_, url), client() as http:
        assert http.post(f"{url}/slow", content=b"abc").text == "3"


@pytest.mark.parametrize("start", [b"", POST, REFUSED + b"content-length: 9\r\n\r\n"])
def test_idle_connections_make_room_before_they_time_out(start):
    with listening(Patient) as (address, url), ExitStack() as idle, client() as http:
        for _ in range(30):
            idle.enter_context(socket.create_connection(address)).sendall(start)
        assert http.post(url, content=b"abc").text == "3"


@pytest.mark.parametrize(
    "start", [b"GET /", POST + b"x-long: ", POST + b"transfer-encoding: chunked\r\n\r\n0\r\nx: "]
)
def test_a_long_url_header_or_trailer_is_refused(start):
    with listening(Patient) as (address, _), socket.create_connection(address, 30) as caller:
        with suppress(ConnectionError):
            caller.sendall(start + b"a" * 2 * MAX_HEADER_BYTES)
        assert caller.recv(4096).startswith(b"HTTP/1.1 431")


def test_the_header_limit_counts_neither_bodies_nor_earlier_requests():
    headers, size = {"x-long": "a" * (MAX_HEADER_BYTES - 1000)}, 5 * MAX_HEADER_BYTES
    with listening(Patient) as (_, url), client(headers=headers) as http:
        for body in (b"a" * size, (b"a" * 10 for _ in range(size // 10))):
            assert int(http.post(url, content=body).text) == size


@pytest.mark.parametrize(("scheme", "cause"), [("socks5", "SOCKS proxy"), ("socks4", "correct or")])
def test_a_proxy_that_cannot_be_used_is_named(scheme, cause, monkeypatch):
    """Nothing is sent: the error comes when the client is made."""
    monkeypatch.setitem(sys.modules, "socksio", None)
    with socket.create_server(("127.0.0.1", 0)) as own:
        proxy = f"{scheme}://user:SECRET@127.0.0.1:{own.getsockname()[1]}"
        monkeypatch.setenv("all_proxy", proxy)
        monkeypatch.setenv("no_proxy", "localhost")
        with pytest.raises(InputError, match=cause) as caught:
            Transport("https://model.invalid/v1/models/model", Endpoint())
    assert "SECRET" not in str(caught.value)
