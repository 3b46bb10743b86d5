"""Send requests to an endpoint: counted, limited in time and size, retried and never redirected."""

import os
import ssl
import threading
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import monotonic, sleep, time
from typing import Any

import httpx
import orjson

from counterleak.config import Endpoint
from counterleak.core.errors import InputError
from counterleak.core.parallel import checkpoint
from counterleak.core.service import ServiceStopped
from counterleak.serving.codec import as_json, is_loopback

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120
_MAX_ANSWER_BYTES = 128 * 2**20


class RejectedError(Exception):
    """The service will not take these rows, though it may take others."""


class TooLargeError(Exception):
    """The service wants fewer rows at once."""


def checked_url(text: str) -> httpx.URL:
    """Parse and validate an endpoint's URL. No error quotes it, because it may hold a secret."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65_535:
        raise InputError("The endpoint must be a URL such as https://HOST/v1/models/model.")
    if url.userinfo:
        raise InputError("Keep credentials out of the endpoint's URL; set COUNTERLEAK_TOKEN.")
    if url.scheme == "http" and not is_loopback(url.host):
        raise InputError(
            "An audit sends rows derived from training data, so the endpoint must use HTTPS "
            "unless it is on loopback."
        )
    return url.copy_with(path=url.path.rstrip("/"), fragment=None)


class Transport:
    """An HTTP client for one endpoint, which counts the rows that it sends."""

    def __init__(self, url: str, settings: Endpoint) -> None:
        self._url, self.settings = checked_url(url), settings
        self.address = str(self._url.copy_with(query=None))
        # The number of rows sent, whether or not they were answered.
        self.calls = 0
        self._lock = threading.Lock()
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if token := os.environ.get(settings.token_env, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"The token in {settings.token_env} must be one line of ASCII.")
            is_bearer = settings.token_header.lower() == "authorization" and " " not in token
            headers[settings.token_header] = f"Bearer {token}" if is_bearer else token
        context = ssl.create_default_context()
        try:
            self._client = httpx.Client(
                headers=headers,
                timeout=settings.timeout,
                verify=context,
                # Plain HTTP must not leave the machine through a proxy.
                trust_env=not is_loopback(self._url.host),
            )
        except ImportError:
            raise InputError(
                "ALL_PROXY, HTTPS_PROXY or HTTP_PROXY names a SOCKS proxy; unset it, "
                "or install httpx[socks] to use it."
            ) from None
        except (ValueError, httpx.InvalidURL):
            # The cause would quote the proxy's URL, which may hold a password.
            raise InputError(
                "ALL_PROXY, HTTPS_PROXY or HTTP_PROXY is not an http://, https:// or socks5:// "
                "URL, or NO_PROXY is not a list of hosts; correct or unset it."
            ) from None

    def close(self) -> None:
        self._client.close()

    def send(self, suffix: str, content: Any, rows: int) -> Any:
        """POST `content`, or GET if it is None, and return the JSON answer."""
        url = self._url.copy_with(path=self._url.path.rstrip("/") + suffix)
        body = None if content is None else as_json(content)
        for attempt in range(self.settings.retries + 1):
            checkpoint()
            self._count(rows)
            wait = _FIRST_WAIT * 2**attempt
            try:
                response, answer = self._exchange(url, body)
            except httpx.TimeoutException:
                trouble = f"gave no answer within {self.settings.timeout:g} s"
            except httpx.RequestError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise ServiceStopped("has a certificate that is not trusted here") from None
                trouble = f"could not be reached ({type(error).__name__})"
            else:
                if (status := response.status_code) not in (408, 429) and status < 500:
                    return self._read(status, answer)
                trouble, wait = f"answered with status {status}", _asked_wait(response, wait)
                if wait > _LONGEST_WAIT and "retry-after" in response.headers:
                    raise ServiceStopped(f"{trouble}, and asked for a wait of {wait:,.0f} s")
            if attempt < self.settings.retries:
                sleep(min(wait, _LONGEST_WAIT))
        raise ServiceStopped(f"{trouble} on the last of {self.settings.retries + 1} tries")

    def _count(self, rows: int) -> None:
        with self._lock:
            if self.calls + rows > (most := self.settings.max_calls):
                raise ServiceStopped(f"would have been sent more than the limit of {most:,} calls")
            self.calls += rows

    def _exchange(self, url: httpx.URL, body: bytes | None) -> tuple[httpx.Response, bytearray]:
        # httpx times each read alone, which an answer that trickles in would never exceed.
        deadline, answer = monotonic() + self.settings.timeout, bytearray()
        with self._client.stream("GET" if body is None else "POST", url, content=body) as response:
            for chunk in response.iter_bytes():
                answer += chunk
                if monotonic() > deadline:
                    raise httpx.ReadTimeout("The answer took too long.")
                if len(answer) > _MAX_ANSWER_BYTES:
                    raise ServiceStopped(f"answered with over {_MAX_ANSWER_BYTES // 2**20} MiB")
        return response, answer

    def _read(self, status: int, answer: bytearray) -> Any:
        """Parse an answer, or raise for its status without its text, which may quote the rows."""
        if status in (400, 422):
            raise RejectedError
        if status == 413:
            raise TooLargeError
        if status in (401, 403):
            where = self.settings.token_env
            raise ServiceStopped(f"answered with status {status}, so check the token in {where}")
        if status >= 300:
            what = "a redirect, which is never followed" if status < 400 else f"status {status}"
            raise ServiceStopped(f"answered with {what}")
        try:
            return orjson.loads(answer)
        except orjson.JSONDecodeError:
            raise ServiceStopped("gave an answer that is not JSON") from None


def _asked_wait(response: httpx.Response, otherwise: float) -> float:
    """Return the seconds to wait, from a Retry-After header that holds a number or a date."""
    asked = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time())
    return otherwise
