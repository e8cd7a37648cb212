"""The HttpRequest node."""

import time
from functools import partial
from typing import Annotated, Literal
from urllib.parse import urlencode

from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt
from requests.structures import CaseInsensitiveDict

from orchestrator.actions import http
from orchestrator.dialects.parallelfork import templates
from orchestrator.dialects.parallelfork.builder import Config, NodeBuilder
from orchestrator.plan import Call, Fault
from orchestrator.values import Json, as_text

_CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded", "raw": "text/plain"}
_CREDENTIALS = {"basic": ("username", "password"), "bearer": ("token",), "api_key": ("key", "header_name")}


_Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]


def _upper(value: Json) -> Json:
    return value.upper() if isinstance(value, str) and not templates.has_expression(value) else value


def _known_encoding(name: str) -> str:
    try:
        b"x".decode(name, "replace")
    except LookupError:
        raise ValueError("should be a text encoding") from None
    return name


def _verified(verify: bool) -> bool:
    if not verify:
        raise ValueError("must be true (trust a private certificate with REQUESTS_CA_BUNDLE)")
    return verify


class _Http(Config):
    url: Annotated[str, Field(min_length=1)]
    method: Annotated[_Method, BeforeValidator(_upper)] = "GET"
    headers: dict[str, Json] = Field(default_factory=dict)
    query_params: dict[str, Json] = Field(default_factory=dict)
    body: Json = None
    body_type: Literal["json", "form", "raw"] = "json"
    auth_type: Literal["none", "basic", "bearer", "api_key", "custom"] = "none"
    auth_credentials: dict[str, Json] = Field(default_factory=dict)
    timeout_ms: Annotated[float, Field(gt=0, le=10**10)] = 30_000
    follow_redirects: bool = True
    max_redirects: NonNegativeInt = 5
    ssl_verify: Annotated[bool, AfterValidator(_verified)] = True
    response_encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    parse_response: bool = True


def http_request(builder: NodeBuilder) -> Call:
    settings = builder.settings(_Http)
    credentials = settings.get("auth_credentials", {})
    if isinstance(credentials, dict) and (cause := _credentials_error(settings.get("auth_type"), credentials)):
        builder.problem(cause, "auth_credentials")
    given = builder.input(settings, {"url": templates.as_url, "body": _body_filler(settings)})
    return Call(**builder.step(), input=given, work=lambda scope, given: partial(_perform, given))


def _body_filler(settings: dict[str, Json]) -> templates.Filler:
    body, kind = str(settings.get("body")).lstrip(), settings.get("body_type", "json")
    is_json = kind == "json" and body.startswith(("{", "[")) and not body.startswith(("{{", "{@"))
    return templates.as_json if is_json else templates.as_form if kind == "form" else templates.as_plain


def _credentials_error(auth_type: Json, credentials: dict[str, Json]) -> str | None:
    missing = " and ".join(key for key in _CREDENTIALS.get(str(auth_type), ()) if credentials.get(key) is None)
    stored = "; there is no store to look a credential_id up in" if "credential_id" in credentials else ""
    return f"auth_type {auth_type} needs {missing} in auth_credentials{stored}" if missing else None


def _authorization(config: _Http) -> dict[str, str]:
    if cause := _credentials_error(config.auth_type, config.auth_credentials):
        raise Fault(cause)
    values = [as_text(config.auth_credentials[key]) for key in _CREDENTIALS.get(config.auth_type, ())]
    if config.auth_type == "basic":
        return {"Authorization": http.basic(":".join(values))}
    if config.auth_type == "bearer":
        return {"Authorization": f"Bearer {values[0]}"}
    return {values[1]: values[0]} if values else {}


def _request(config: _Http) -> http.Request:
    body = config.body if config.method in ("POST", "PUT", "PATCH") else None
    headers = CaseInsensitiveDict({} if body is None else {"Content-Type": _CONTENT_TYPES[config.body_type]})
    headers.update(config.headers | _authorization(config))
    return http.Request(
        url=config.url,
        method=config.method,
        headers=dict(headers),
        query=config.query_params,
        body=body,
        connect_timeout=config.timeout_ms / 1000,
        read_timeout=config.timeout_ms / 1000,
        total_timeout=config.timeout_ms / 1000,
        follow_redirects=config.follow_redirects,
        max_redirects=config.max_redirects,
    )


def _perform(given: Json) -> Json:
    config = _Http.of(given)
    request, began = _request(config), time.monotonic()
    try:
        response = http.send(request)
    except Fault as fault:
        raise Fault(
            replace(fault.failure, output=_output(config, http.Response(status=0), began, str(fault)))
        ) from None
    output = _output(config, response, began)
    if response.status >= 400:
        raise response.refusal(request, output=output)
    return output


def _output(config: _Http, response: http.Response, began: float, error: str = "") -> Json:
    headers = {name.lower(): ", ".join(values) for name, values in response.headers.items()}
    if config.response_encoding:
        response = http.Response(
            status=response.status, content=response.content.decode(config.response_encoding, "replace").encode()
        )
    body = response.body if config.parse_response or error else response.text
    query = urlencode({name: value for name, value in config.query_params.items() if value is not None}, doseq=True)
    return (body if isinstance(body, dict) else {}) | {
        "status_code": response.status,
        "is_success": 200 <= response.status < 300,
        "response_body": body,
        "response_headers": headers,
        "response_time_ms": round((time.monotonic() - began) * 1000),
        "request_url": config.url + (("&" if "?" in config.url else "?") + query if query else ""),
        "error_message": error,
    }
