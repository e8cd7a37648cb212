"""Recorded intents as Celery canvas: a sequence is a chain, and a fork is a chord whose body is its JOIN.

Canvas carries messages and decides nothing. A message holds a run's id and a target. It is an invitation to claim, so
a copy does no harm, and a link or a JOIN is sent only when a commit has answered that it is due.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from celery import chain, group
from celery.canvas import Signature

from orchestrator import celery_internals
from orchestrator.engine.interpreter.chains import Link
from orchestrator.engine.interpreter.nodes.forks import WIDE
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import JOIN_TASK, STEP_TASK, options_of
from orchestrator.store.backend import GROUP_SUFFIX, defer_join
from orchestrator.store.format import ids
from orchestrator.store.format.ids import Position
from orchestrator.store.requests import Send

logger = logging.getLogger(__name__)

Chains = Mapping[tuple[str, str], Sequence[Link]]  # by run and first target


def publish(engine: Engine, sends: Sequence[Send], chains: Chains) -> None:
    """Send each lane's next step, with the links that `chains` has after it."""
    members: dict[tuple[str, Position], list[Signature]] = {}
    for send in sends:
        links = [Link(send.target, send.route, send.label), *chains.get((send.run, send.target), ())[1:]]
        steps = [_signature(engine, send.run, link) for link in links]
        sequence = chain(*steps, app=engine.app) if steps[1:] else steps[0]
        members.setdefault((send.run, ids.fork_of(ids.lane_of(send.target))), []).append(sequence)
    if not members:
        return
    with _or_sent_again(), celery_internals.batch(engine.app) as producer:
        for (run, fork), sequences in members.items():
            _send(engine, run, fork, sequences, producer)


@contextmanager
def _or_sent_again() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Could not publish a step, which the sweep will send again: %s", error)


def _signature(engine: Engine, run: str, link: Link, task: str = STEP_TASK) -> Signature:
    message_id = ids.new_message_id(run, link.target)
    options = {"task_id": message_id, "shadow": link.label, "root_id": run, **options_of(link.route)}
    return Signature(task, (run, link.target), options=options, immutable=True, app=engine.app)


def _chord_of(engine: Engine, run: str, fork: Position) -> dict[str, Any]:
    """The options that make a message a member of a fork's chord."""
    body = _signature(engine, run, Link(fork, engine.router.route(), JOIN_TASK), JOIN_TASK)
    return {"chord": body, "group_id": ids.public_id(run, fork) + GROUP_SUFFIX}


def _send(engine: Engine, run: str, fork: Position, members: list[Signature], producer: Any) -> None:
    options = _chord_of(engine, run, fork) if fork else {}
    if 1 < len(members) <= WIDE and not engine.store_url:  # a group would tell its size to the app's own backend
        # What `chord(header, body).apply_async()` comes down to, but on our producer.
        header = group(members, app=engine.app, task_id=options["group_id"])
        header.apply_async(chord=options["chord"], producer=producer, add_to_parent=False)
    else:  # a main lane, a branch's later steps or the members of a wide fork, which join a chord that is under way
        for member in members:
            member.apply_async(**options)


class CarriedCanvas:
    """The rest of the chain and the chord body that a message came with. Celery sees only what is put back."""

    def __init__(self, engine: Engine, request: Any) -> None:
        self._engine, self._request, self._chain, self._body = engine, request, request.chain, request.chord
        request.chain = request.chord = None

    def leave_to_celery(self, sends: list[Send]) -> list[Send]:
        """Put back the part that the message's last commit has borne out. Returns what is left to publish."""
        for send in sends:
            if send.is_urgent:
                continue
            if self._chain and _is_for(link := self._chain[-1], send) and _goes_to(link, send.route):
                self._request.chain = self._chain
            elif self._body and _is_for(self._body, send):
                self._request.chord = self._body
                defer_join(self._request, partial(self._publish_join, send))
            else:
                continue
            return [other for other in sends if other is not send]
        return sends

    def _publish_join(self, send: Send) -> None:
        """store/backend.py calls this, where Celery's own backend would count the chord."""
        join = _signature(self._engine, send.run, Link(send.target, send.route, send.label), JOIN_TASK)
        outer = ids.fork_of(ids.lane_of(send.target))  # the JOIN of a nested fork is a member of the chord around it
        with _or_sent_again():
            join.apply_async(**_chord_of(self._engine, send.run, outer) if outer else {})


def _is_for(carried: Mapping[str, Any], send: Send) -> bool:
    return list(carried["args"]) == [send.run, send.target]


def _goes_to(carried: Mapping[str, Any], route: str) -> bool:
    return all(carried["options"].get(key) == options_of(route).get(key) for key in celery_internals.ROUTING_OPTIONS)
