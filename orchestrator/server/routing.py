"""How every route reads its request. A file of routes begins with `router = new_router(...)`, and is listed in app.py.

A route that waits on Redis is a plain function, which FastAPI runs on a thread. One that waits for longer is a
coroutine, and holds none. Either returns one of `answers`, and raises what `errors` knows.
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Body, Request, Response
from fastapi.datastructures import Headers, QueryParams
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from orchestrator.server import errors
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, loads

AnyBody = Annotated[Json, Body()]  # any JSON, with every digit of its numbers

BODY_LIMIT = "orchestrator.body_limit"  # in the scope of a request that has a lower one than a value's

_PARSED_ON_THE_LOOP = 256 * 1024  # bytes
_MOST_DEPTH = 400  # the engine copies values by recursion, which must fit in Python's stack


class Model(BaseModel):
    """A request's body. As in Conductor, names are in camelCase, null is absent, and unknown keys are passed over."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any) -> Any:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _parse(body: bytes) -> Json:
    level = [value := loads(body)]
    if type(value) not in (dict, list) or body.count(b"{") + body.count(b"[") <= _MOST_DEPTH:
        return value
    for _ in range(_MOST_DEPTH):
        inner = (item for one in level for item in (one.values() if type(one) is dict else one))
        if not (level := [item for item in inner if type(item) in (dict, list)]):
            return value
    raise RecursionError


class _Request(Request):
    @property
    def headers(self) -> Headers:
        """With no type, which the SDKs and curl get wrong, a body is read as its route wants it."""
        return Headers(raw=[header for header in self.scope["headers"] if header[0] != b"content-type"])

    @property
    def query_params(self) -> QueryParams:
        """Without what the Python SDK writes for a parameter that it was not given."""
        unset = ("",) if self.method == "GET" else ("", "None")
        return QueryParams([pair for pair in super().query_params.multi_items() if pair[1] not in unset])

    @property
    def path_params(self) -> dict[str, Any]:
        """guard.py has left slashes escaped, so that a name or an id may have one."""
        return {name: unquote(value) for name, value in super().path_params.items()}

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._refuse_past_limit(int(self.headers.get("content-length", 0)))
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                self._refuse_past_limit(len(received))
            self._body = bytes(received)
        return self._body

    async def json(self) -> Json:
        body = await self.body()
        try:
            return _parse(body) if len(body) <= _PARSED_ON_THE_LOOP else await run_in_threadpool(_parse, body)
        except (msgspec.DecodeError, ValueError, ArithmeticError) as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None
        except RecursionError:
            raise HTTPException(400, f"the body is nested too deeply, past {_MOST_DEPTH} levels") from None

    def _refuse_past_limit(self, size: int) -> None:
        if size > settings().max_value_bytes:
            raise HTTPException(413, past_limit("the body", "max_value_bytes"))
        if size > self.scope.get(BODY_LIMIT, size):
            raise HTTPException(413, f"the body is past the limit of {self.scope[BODY_LIMIT]:,} bytes for this path")


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            try:
                return await handle(_Request(request.scope, request.receive))
            except Exception as error:
                return errors.answer(request, error)

        return handler


def new_router(prefix: str = "") -> APIRouter:
    """For the routes under a path, such as `/api/tasks`."""
    return APIRouter(prefix=prefix, route_class=_Route, strict_content_type=False)
