"""Conductor's error body, for whatever a route raises."""

import logging
from collections.abc import Iterable

import redis
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from kombu.exceptions import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from orchestrator.dialects.dialect import cause_of, within
from orchestrator.engine.records import UNREADABLE
from orchestrator.errors import InvalidDefinition, NotFound, OrchestratorError, Problem, StoreUnavailable, shortened
from orchestrator.server import answers
from orchestrator.values import Json, NotJson

logger = logging.getLogger(__name__)

_MOST_PROBLEMS = 100


class Conflict(HTTPException):
    """The request is sound, and its run or definition is in the wrong state for it."""

    def __init__(self, cause: object) -> None:
        super().__init__(409, str(cause))


def body(status: int, message: str, **more: Json) -> Response:
    said = {"status": status, "message": shortened(message), "instance": "orchestrator", "retryable": status == 503}
    return answers.json(said | more, status)


def answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            is_routers = error.detail in ("Not Found", "Method Not Allowed")
            cause = f"there is no {request.method} {request.scope['path']} here" if is_routers else error.detail
            response = body(error.status_code, cause)
            response.headers.update(error.headers or {})
            return response
        case RequestValidationError():
            entries = error.errors()[:_MOST_PROBLEMS]
            return _invalid(Problem(within("", one["loc"][1:]) or "the body", cause_of(one)) for one in entries)
        case InvalidDefinition():
            return _invalid(error.problems[:_MOST_PROBLEMS])
        case NotFound():
            return body(404, str(error))
        case StoreUnavailable():
            return body(503, str(error))
        case redis.ConnectionError() | redis.TimeoutError() | OperationalError():
            return body(503, f"cannot use {'the broker' if isinstance(error, OperationalError) else 'Redis'}: {error}")
        case ClientDisconnect():
            return body(400, "the body was cut short")
        case OrchestratorError() | NotJson():
            return body(400, str(error))
    if isinstance(error, UNREADABLE):
        return body(500, f"what is stored of this run cannot be read: {error}")
    logger.error("%s %r failed", request.method, request.scope["path"], exc_info=error)
    return body(500, f"the server failed with {type(error).__name__}; its log has the details")


def _invalid(problems: Iterable[Problem]) -> Response:
    """The JavaScript SDK keeps only the message, so that has the causes too."""
    found = list(problems)
    listed = [{"path": shortened(one.place), "message": shortened(one.cause)} for one in found]
    return body(400, "; ".join(map(str, found)), validationErrors=listed)
