"""Health, version and tokens."""

import importlib.metadata

from fastapi import Request, Response

from orchestrator.api import current_engine
from orchestrator.errors import NotFound, StoreUnavailable
from orchestrator.server import answers, errors
from orchestrator.server.routing import Model, new_router

router = new_router()


class Login(Model):
    key_id: str = ""
    key_secret: str = ""


@router.get("/health")
@router.get("/api/health")
def health() -> Response:
    try:
        current_engine().catalog.generation()
    except StoreUnavailable:  # anybody may ask, so this does not say where Redis is
        return errors.body(503, "Redis cannot be used; `orchestrator doctor` says why", healthy=False)
    return answers.json({"healthy": True})


@router.get("/api/version")
def version() -> Response:
    return answers.text(importlib.metadata.version("celery-orchestrator"))


@router.post("/api/token")
async def token(login: Login, request: Request) -> Response:
    if (keys := request.app.state.keys) is None:
        raise NotFound("this server has no key and secret, and needs no token")  # on which the SDKs go on without
    if issued := keys.exchange(login.key_id, login.key_secret):
        return answers.json({"token": issued})
    return errors.body(401, "the key or the secret is wrong", error="INVALID_CREDENTIALS")
