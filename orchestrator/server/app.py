"""The routes, put together."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from orchestrator.server import (
    bulk,
    definitions,
    errors,
    mocks,
    operations,
    resets,
    runs,
    search,
    service,
    starts,
    synchronous,
    task_queues,
    task_search,
    tasks,
)
from orchestrator.server.guard import Guard
from orchestrator.server.tokens import Keys

# The first route that fits a path takes it, so a fixed word goes before a name or an id in its place.
_ROUTERS = (
    tasks.of_workers,
    service.router,
    definitions.router,
    bulk.router,
    mocks.router,
    resets.router,
    search.router,
    task_search.router,
    synchronous.router,
    operations.router,
    runs.router,
    starts.router,
    task_queues.router,
    tasks.router,
)


def create_app(keys: Keys | None) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers={HTTPException: _no_route})
    for router in _ROUTERS:
        app.router.routes += router.routes
    app.state.keys = keys
    app.add_middleware(Guard, keys)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    return errors.answer(request, error)
