"""The routes, put together."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from orchestrator.server import definitions, errors, runs, starts
from orchestrator.server.guard import Guard

# The first route that fits a path takes it, so a fixed word goes before a name or an id in its place.
_ROUTERS = (
    definitions.router,
    runs.router,
    starts.router,
)


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers={HTTPException: _no_route})
    for router in _ROUTERS:
        app.router.routes += router.routes
    app.add_middleware(Guard)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    return errors.answer(request, error)
