"""`call: http`, as far as the flavours agree. A step's input is the whole request, with credentials in one header."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote

from orchestrator.actions import http
from orchestrator.dialects.serverless import models
from orchestrator.masking import without_credentials
from orchestrator.values import Json, as_text

AUTHORIZATION = "Authorization"

_USER_INFO = re.compile(r"(?<=://)([^/?#:]*):?([^/?#]*)@")
_TEXT_TYPE = re.compile(r"^text/|[/+-](?:(?:nd)?jsonl?|xml|yaml|javascript|urlencoded|graphql|csv)\b", re.IGNORECASE)


def parts_of(call: models.Http) -> dict[str, Json]:
    """What may hold expressions, by its key in `with`."""
    given = {"headers": call.headers, "query": call.query, "body": call.body}
    return {"method": call.method, "endpoint": call.endpoint.uri} | given


def checked(parts: Mapping[str, Json]) -> dict[str, Json]:
    """Evaluated parts as a step's input. Raises ValueError."""
    method, uri = parts["method"], parts["endpoint"]
    if not (isinstance(method, str) and method.isascii() and method.isalpha()):
        raise ValueError(f"the method should be a word such as get, and is {as_text(method)}")
    if not isinstance(uri, str):
        raise ValueError(f"the endpoint should be text, and is {as_text(uri)}")
    for key in ("headers", "query"):
        if not isinstance(parts[key], dict | None):
            raise ValueError(f"{key} should be an object")
    given = {"method": method.upper(), "uri": uri, "headers": parts["headers"] or {}, "query": parts["query"] or {}}
    return given | {"body": parts["body"]}


def authorized(given: dict[str, Json], authorization: str | None = None) -> dict[str, Json]:
    """The input with that header. A user and password in the URI move there too, since records mask it."""
    uri, headers = given["uri"], given["headers"]
    if (user := _USER_INFO.search(uri)) and user.start() == uri.index("://") + 3:
        uri = uri[: user.start()] + uri[user.end() :]
        authorization = authorization or http.basic(unquote(f"{user[1]}:{user[2]}"))
    if authorization:
        others = {name: value for name, value in headers.items() if name.lower() != AUTHORIZATION.lower()}
        headers = others | {AUTHORIZATION: authorization}
    return given | {"uri": uri, "headers": headers}


def request_for(given: Json, *, follows: bool, patience: float) -> http.Request:
    sent = {key: given[key] for key in ("method", "headers", "query", "body")}
    return http.Request(url=given["uri"], **sent, follow_redirects=follows, read_timeout=patience)


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def is_binary(response: http.Response, *, by_type: bool) -> bool:
    """Never if its type is one of text. Otherwise if it is not UTF-8, or `by_type` if it has any other type."""
    declared = (response.header("content-type") or "").partition(";")[0]
    if not response.content or _TEXT_TYPE.search(declared):
        return False
    return bool(by_type and declared) or not is_utf8(response.content)


def in_base64(response: http.Response) -> str:
    return b64encode(response.content).decode()


def output_of(call: models.Http, request: http.Request, uri: str, response: http.Response, content: Json) -> Json:
    if call.output == "raw":
        return in_base64(response)
    if call.output == "content":
        return content
    return {
        "request": {"method": request.method, "uri": uri, "headers": without_credentials(request.headers)},
        "statusCode": response.status,
        "headers": {name: ", ".join(values) for name, values in response.headers.items()},
        "content": content,
    }
