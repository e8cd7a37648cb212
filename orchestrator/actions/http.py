"""One HTTP exchange, over pooled and guarded connections."""

import re
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
import requests

from orchestrator.actions.connections import Session
from orchestrator.actions.standins import standins
from orchestrator.actions.watchdog import watching
from orchestrator.plan import Fault
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, as_text, dumps, loads

_CHUNK_BYTES = 256 * 1024
_MAX_RETRY_AFTER = 24 * 3600
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")


@dataclass(kw_only=True)
class Request:
    url: str
    method: str = "GET"
    headers: Mapping[str, Json] = field(default_factory=dict)  # null values are dropped
    query: Mapping[str, Json] = field(default_factory=dict)
    body: Json = None  # text goes as it is; an object as a form under that content type; anything else as JSON
    connect_timeout: float = 30
    read_timeout: float = 30  # of silence
    total_timeout: float = 0  # kept to within a second
    follow_redirects: bool = True
    max_redirects: int = 30

    def __str__(self) -> str:
        """For messages, without the user name and query, which often hold credentials."""
        url = self.url.partition("?")[0]
        with suppress(ValueError):
            parts = urlsplit(url)
            url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return f"{self.method.upper()} {url}"


@dataclass(kw_only=True)
class Response:
    status: int = 200
    reason: str = "OK"
    headers: dict[str, list[str]] = field(default_factory=dict)
    content: bytes = b""

    def header(self, name: str) -> str | None:
        return next((found[0] for key, found in self.headers.items() if key.lower() == name), None)

    @property
    def text(self) -> str:
        declared = Message()
        declared["Content-Type"] = self.header("content-type") or ""
        try:
            return self.content.decode(declared.get_content_charset("utf-8"), "replace").removeprefix("\ufeff")
        except LookupError:
            return self.content.decode(errors="replace")

    @property
    def body(self) -> Json:
        """Parsed if it is JSON, else text; None if there is none."""
        text = self.text
        try:
            return loads(text) if text else None
        except (msgspec.DecodeError, RecursionError):
            return text

    @property
    def retry_after(self) -> float:
        """Seconds, and at most a day, so that no server can park a run for good."""
        given = (self.header("retry-after") or "").strip()
        with suppress(ValueError, OverflowError):
            seconds = float(given) if _SECONDS.fullmatch(given) else _seconds_until(given)
            return min(max(0, seconds), _MAX_RETRY_AFTER)
        return 0

    def refusal(self, request: Request, **fields: Any) -> Fault:
        """The fault for a status that the caller does not accept."""
        message = f"{request} answered {self.status} {self.reason}: {self.text[:200]}".rstrip(": ")
        return Fault(message, kind="http", detail={"status": self.status}, retry_after=self.retry_after, **fields)


def basic(credentials: str) -> str:
    """The Authorization header for `user:password`."""
    return f"Basic {b64encode(credentials.encode()).decode()}"


def with_query(url: str, query: Mapping[str, Json]) -> str:
    """The URL as a request with that query has it."""
    if not (added := urlencode(_fields(query), safe="*")):
        return url
    parts = urlsplit(url)
    return parts._replace(query=f"{parts.query}&{added}" if parts.query else added).geturl()


def send(request: Request) -> Response:
    """Return the response whatever its status. No response at all is a Fault of kind http, with no detail."""
    if standins.http:
        answer: Response = standins.http(request)
        return answer
    try:
        with watching(request, request.read_timeout, request.total_timeout):
            return _exchange(request)
    except requests.Timeout:
        raise Fault(f"{request} timed out", kind="http") from None
    except (requests.RequestException, ValueError) as error:
        raise Fault(f"{request} failed: {_root_cause(error)}", kind="http") from None


def _exchange(request: Request) -> Response:
    headers = requests.structures.CaseInsensitiveDict(
        {name: as_text(value).encode() for name, value in request.headers.items() if value is not None}
    )
    session = Session(request.follow_redirects)
    session.max_redirects = request.max_redirects
    with session.request(
        request.method.upper(),
        request.url,
        data=_body(request.body, headers),
        params=_fields(request.query),
        headers=headers,
        timeout=(request.connect_timeout or None, request.read_timeout or None),
        stream=True,
    ) as response:
        content = bytearray()
        for chunk in response.iter_content(_CHUNK_BYTES):
            content += chunk
            if len(content) > settings().max_value_bytes:
                raise Fault(past_limit(f"the body from {request}", "max_value_bytes"), kind="limit")
        received = {name: response.raw.headers.getlist(name) for name in response.raw.headers}
        return Response(status=response.status_code, reason=response.reason, headers=received, content=bytes(content))


def _seconds_until(date: str) -> float:
    moment = parsedate_to_datetime(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()


def _fields(values: Mapping[str, Json]) -> list[tuple[str, str]]:
    listed = ((name, value if isinstance(value, list) else [value]) for name, value in values.items())
    return [(name, as_text(item)) for name, items in listed for item in items if item is not None]


def _body(body: Json, headers: requests.structures.CaseInsensitiveDict[bytes]) -> bytes | list[tuple[str, str]] | None:
    if body is None or isinstance(body, str):
        return body.encode() if body else None
    content_type = headers.setdefault("Content-Type", b"application/json")
    is_form = isinstance(body, dict) and content_type.startswith(b"application/x-www-form-urlencoded")
    return _fields(body) if is_form else dumps(body)


def _root_cause(error: BaseException) -> str:
    if isinstance(error, requests.exceptions.InvalidHeader):
        return "a header has a line break or leading space"  # the library's own message quotes the value
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__
