"""Which item of its loop a step was run for."""

from collections.abc import Sequence
from functools import partial

from msgspec import UNSET

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.rows import Rows
from orchestrator.engine.records.steps import steps_of
from orchestrator.engine.records.stored import WIDEST, StoredRun
from orchestrator.plan import Loop, Step
from orchestrator.plan.traversal import ancestors
from orchestrator.record import StepRecord
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import LaneId, Position
from orchestrator.values import Json


def item_of(run: StoredRun, step: StepRecord) -> Json:
    """The item of one step's pass, not masked, or UNSET."""
    rows = Rows(run, WIDEST)
    for read in (rows.of_run, partial(rows.of_lane, LaneId(step.lane))) if step.iteration else ():  # it may be folded
        if id := item_ids(run, steps_of(run, read())).get(step.key):
            return run.reader.get(fields.ITEM, id)
    return UNSET


def item_ids(run: StoredRun, steps: Sequence[StepRecord]) -> dict[str, str]:
    """Where the item of each step's pass is stored, by the step's key. A loop must come before the steps in it."""
    if not any(step.iteration for step in steps):
        return {}
    try:
        plan = run.definitions.plan(run.header.plan)
    except NO_PLAN:
        return {}
    visits: dict[int, Position] = {}  # the latest to each loop
    found: dict[str, str] = {}
    for step in steps:
        node = plan.nodes.get(ids.node_of(Position(step.position)))
        if not (isinstance(node, Step) and node.name and step.name.startswith(node.name)):
            continue  # it is of a generated branch, which has a plan and an item of its own
        loop = next((outer for outer in reversed(ancestors(node)) if isinstance(outer, Loop)), None)
        if loop and loop.items and loop.id in visits and step.iteration:
            found[step.key] = ids.branch(visits[loop.id], step.iteration - 1)
        if isinstance(node, Loop):
            visits[node.id] = Position(step.position)
    return found
