"""Registering and starting workflows. These work on the app that `install` was given, or else on the ready app."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from celery.local import Proxy

from orchestrator import dialects
from orchestrator.engine.client import arguments
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import START_TASK
from orchestrator.errors import Refused
from orchestrator.ready import current_engine_app
from orchestrator.start_types import StartWorkflow
from orchestrator.store.catalog import ALIAS, WORKFLOW, Registration
from orchestrator.values import serialize

logger = logging.getLogger(__name__)

start_workflow: StartWorkflow = Proxy(lambda: current_engine_app().tasks[START_TASK])


def current_engine() -> Engine:
    """The engine of the app that the public functions work on."""
    engine: Engine = current_engine_app().orchestrator
    return engine


def register(
    *definitions: str | os.PathLike[str] | Mapping[str, Any],
    name: str | None = None,
    version: str | int | None = None,
    dialect: str | None = None,
) -> list[str]:
    """Store a canvas under a name, or workflows, task definitions and scripts from files, folders or dicts. Returns
    their names.

    If any is invalid, none is stored. Runs under way keep the definitions that they started with.
    """
    loaded: list[dialects.Loaded]
    if name is None and version is None:
        loaded = dialects.load(definitions, arguments.optional_text(dialect, "dialect"))
    elif name and len(definitions) == 1 and dialects.is_canvas(definitions[0]):
        number = arguments.optional_text(version, "version") or "1"
        loaded = [dialects.load_canvas(definitions[0], arguments.text(name, "the name"), number)]
    else:
        raise Refused(
            'a name and a version go with one canvas, as in register(canvas, name="payouts"); a file has its own'
        )
    for warning in dialects.warnings_of(loaded):
        logger.warning("%s", warning)
    store(current_engine(), loaded)
    return [one.name for one in loaded]


def store(engine: Engine, loaded: list[dialects.Loaded], *, only_new: bool = False) -> bool:
    """Register definitions that are loaded already, all or none. With `only_new`, one that exists makes it none."""
    registrations = []
    for one in loaded:
        if isinstance(one, dialects.LoadedWorkflow):
            content, plan = dialects.for_storing(one.source, one.plan), one.plan
            registrations.append(Registration(WORKFLOW, plan.name, plan.version, content))
            registrations += (Registration(ALIAS, alias, plan.version, content) for alias in plan.aliases)
        else:
            registrations.append(Registration(one.kind, one.name, "", serialize(one.content)))
    return bool(engine.catalog.register(registrations, only_new=only_new))
