"""The three kinds of answer that Conductor gives."""

from fastapi import Response

from orchestrator.values import Json
from orchestrator.values.json_form import encode


def json(value: Json, status: int = 200) -> Response:
    """FastAPI's own encoder would round a Decimal."""
    return Response(encode(value), status, media_type="application/json")


def text(value: str) -> Response:
    return Response(value, media_type="text/plain")


def empty(status: int = 200) -> Response:
    return Response(status_code=status)
