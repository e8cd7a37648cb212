"""Skipping a step that its run has yet to reach. interpreter/skips.py passes over it when it gets there."""

from collections.abc import Iterator
from typing import Any

from orchestrator.engine.client.control import WrongState
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import skipped
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.plan import Call, Child, Compute, Fork, Step, StepStatus, Stop, Wait, Workflow
from orchestrator.plan.traversal import ancestors, first_node
from orchestrator.record import Remedy
from orchestrator.store.format import fields, ids
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import MAIN_LANE, Position
from orchestrator.store.format.records import Entry
from orchestrator.values import Json


def skip(engine: Engine, run_id: str, name: str, given: Json = None, output: Json = None) -> None:
    """The record shows the step as SKIPPED with that input and output. In a loop, only its first pass is."""
    while True:  # again only when the run has moved on since it was read
        run = open_run(engine, run_id)
        if not run.is_live:
            raise WrongState(f"run {run_id} is {run.header.status}, so it has no step to come")
        reader, node, now = run.reader, _node(run, name), engine.connection.now()
        number, signs = reader.get(fields.SKIPS) or 0, _signs_of_reaching(run, node, name)
        if any(entry.name == name for _, entry in skipped.ahead(reader, run.position, number)):
            raise WrongState(f"the step {name!r} has been skipped already")
        prefix = f"{run.position}_" if run.position else f"{MAIN_LANE}."
        key, position = ids.skip_keys(number + 1)[-1], Position(f"{prefix}{node.id}")
        entry = Entry(name, node.kind, position, StepStatus.SKIPPED, now, ended=now, title=node.title)
        entry.run, entry.repair = run.position, Remedy.SKIPPED
        writes = fields.ENTRY.write(key, entry)
        for field, value in ((fields.INPUT, given), (fields.OUTPUT, output)):
            writes |= {} if value is None else field.write(key, value)
        if engine.store.skip(reader.root, number, writes, signs):
            return
        if not ((status := reader.get(fields.STATUS)) and status.is_live):
            raise WrongState(f"run {run_id} has just ended, so it has no step to come")


def _node(run: StoredRun, name: str) -> Step:
    plan = run.definitions.plan(run.header.plan)
    node = plan.named.get(name) or next(_forks_opened_by(plan, name), None)
    if node is None:
        raise NotFound(f"the definition of run {run.id} has no step {name!r}{did_you_mean(name, plan.named)}")
    if not isinstance(node, Call | Child | Wait | Compute | Stop):
        raise Refused(f"the step {name!r} decides which other steps run, so it cannot be skipped")
    if any(isinstance(outer, Fork) and outer.numbered is not None for outer in ancestors(node)):
        raise Refused(f"the step {name!r} is a member of a group, which cannot be skipped before it has failed")
    return node


def _forks_opened_by(plan: Workflow, name: str) -> Iterator[Fork]:
    return (one for one in plan.named.values() if isinstance(one, Fork) and one.opener and one.opener.name == name)


def _signs_of_reaching(run: StoredRun, node: Step, name: str) -> list[str]:
    """The fields that are written as a step is reached, or as a lane is made that may run it with no record."""
    plan, scope = run.definitions.plan(run.header.plan), run.scope
    signs: list[tuple[Field[Any], str]] = [(fields.NEWEST, scope.in_run(name))]
    fork = next((outer for outer in reversed(ancestors(node)) if isinstance(outer, Fork)), None)
    firsts = list(map(first_node, fork.branches)) if fork else []
    if fork and node in firsts:
        opened = scope.step(fork.name)
        branch = opened and ids.branch(opened.stored.position, firsts.index(node))
        signs.append((fields.LANE, branch) if branch else (fields.NEWEST, scope.in_run(fork.name)))
    if node is first_node(plan.body) or any(run.reader.many_encoded(signs)):
        raise WrongState(f"the step {name!r} has been scheduled already, and only one that is to come can be skipped")
    return [field.name(id) for field, id in signs]
