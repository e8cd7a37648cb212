"""Recorded intents as Celery canvas: a stretch is a chain, and a fork is a chord whose body is its JOIN.

A message holds a run's id and a position, nothing else. It is an invitation to claim, so a copy does no harm.
"""

import logging
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from celery import chain, group
from celery.canvas import Signature

from orchestrator import celery_internals
from orchestrator.engine.core import Engine
from orchestrator.engine.forks import WINDOW
from orchestrator.engine.routing import JOIN_TASK, STEP_TASK, options_of
from orchestrator.engine.stretches import Link
from orchestrator.store import fields
from orchestrator.store.backend import GROUP_SUFFIX, defer_join
from orchestrator.store.shapes import Send

logger = logging.getLogger(__name__)


def signature(engine: Engine, run: str, link: Link, task: str = STEP_TASK) -> Signature:
    # Workers remember revoked ids, so each send has a new one.
    message_id = fields.SEPARATOR.join((run, link.at, secrets.token_hex(4)))
    options = {"task_id": message_id, "shadow": link.label, "root_id": run, **options_of(link.route)}
    return Signature(task, (run, link.at), options=options, immutable=True, app=engine.app)


def _sequence(engine: Engine, run: str, links: Sequence[Link]) -> Signature:
    steps = [signature(engine, run, link) for link in links]
    return chain(*steps, app=engine.app) if len(steps) > 1 else steps[0]


def _join(engine: Engine, run: str, fork: str, label: str = "", route: str = "") -> Signature:
    return signature(engine, run, Link(fork, route or engine.router.route(), label or JOIN_TASK), JOIN_TASK)


def _group_id(run: str, fork: str) -> str:
    return fields.public_id(run, fork) + GROUP_SUFFIX


def publish(
    engine: Engine, sends: Sequence[Send], root: str = "", chains: Mapping[str, Sequence[Link]] | None = None
) -> None:
    """Send each lane's next stretch, which is just its next step unless `chains` has more for a lane of `root`."""
    sequences: dict[tuple[str, str], list[Signature]] = {}
    for send in sends:
        known = chains.get(send.at, ()) if chains and send.run == root else ()
        links = [Link(send.at, send.route, send.label), *known[1:]]
        fork = fields.parent_of(fields.lane_of(send.at))
        sequences.setdefault((send.run, fork), []).append(_sequence(engine, send.run, links))
    if not sequences:
        return
    try:
        with celery_internals.batch(engine.app) as producer:
            for (run, fork), members in sequences.items():
                _send(engine, run, fork, members, producer)
    except Exception as error:
        logger.warning("Could not publish a step, which the sweep will send again: %s", error)


def _send(engine: Engine, run: str, fork: str, members: list[Signature], producer: Any) -> None:
    if not fork:
        members[0].apply_async()
        return
    body, group_id = _join(engine, run, fork), _group_id(run, fork)
    if 1 < len(members) <= WINDOW:
        # What `chord(header, body).apply_async()` comes down to, but on our producer.
        header = group(members, app=engine.app, task_id=group_id)
        header.apply_async(chord=body, producer=producer, add_to_parent=False)
    else:  # the later stretch of a branch, or the members of a wide fork, which join a chord that is under way
        for member in members:
            member.apply_async(chord=body, group_id=group_id)


def leave_to_celery(engine: Engine, request: Any, links: Any, body: Any, sends: list[Send]) -> list[Send]:
    """Put back the part of a message's canvas that its transition has borne out. Returns what is left to publish."""
    for send in sends:
        if send.urgent:
            continue
        if links and _is_for(links[-1], send) and _goes_to(links[-1], send.route):
            request.chain = links
        elif body and _is_for(body, send):
            request.chord = body
            defer_join(request, partial(_publish_join, engine, send))
        else:
            continue
        return [other for other in sends if other is not send]
    return sends


def _is_for(carried: Mapping[str, Any], send: Send) -> bool:
    return list(carried["args"]) == [send.run, send.at]


def _goes_to(carried: Mapping[str, Any], route: str) -> bool:
    return all(carried["options"].get(key) == options_of(route).get(key) for key in celery_internals.ROUTING_OPTIONS)


def _publish_join(engine: Engine, send: Send) -> None:
    """The JOIN of a nested fork is in turn a member of the chord around it."""
    join = _join(engine, send.run, send.at, send.label, send.route)
    if outer := fields.parent_of(fields.lane_of(send.at)):
        join.set(chord=_join(engine, send.run, outer), group_id=_group_id(send.run, outer))
    join.apply_async()
