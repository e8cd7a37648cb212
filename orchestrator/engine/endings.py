"""The end of a branch or a run that has reached the end of its plan."""

from orchestrator.engine import forks, revival, runs
from orchestrator.engine.cursor import RunFrame
from orchestrator.engine.walk import Walk
from orchestrator.plan import ChildEnd, Fault, Fork, RunStatus
from orchestrator.store import fields, records
from orchestrator.store.shapes import Move
from orchestrator.values import serialize

_DEBTS_SHOWN = 5


def settle(walk: Walk, fork: Fork | None) -> None:
    """Wait for branches that a join left running, and answer for permissive failures. Then end."""
    cursor, run = walk.cursor, walk.spot.run.place
    owed = []
    for debt in cursor.debts:
        if debt.run == run and debt.epoch < cursor.epoch:
            revival.make_amends(walk, debt)
            return
        if debt.run == run:
            owed.append(debt.failure)
    is_stopped = False
    for loose in [one for one in cursor.loose if one.run == run]:
        state = forks.state_of(walk, loose.place)
        if state is None or not state.closed:
            walk.rest("waiting", awaits=loose.place, drains=True)
            return
        released = forks.Released(walk.ledger, state)
        if failure := released.failure():
            owed.append(failure)
            is_stopped |= released.has_stopped_branch()
        else:
            cursor.loose.remove(loose)
    failure = forks.summarize(owed[:_DEBTS_SHOWN], len(owed), "steps") if owed else None
    ends_run = bool(cursor.frames) and isinstance(cursor.frames[-1], RunFrame)
    if failure and (ends_run or is_stopped):
        raise Fault(failure)
    if ends_run:
        _complete_run(walk)
        return
    if fork and fork.result:
        walk.ledger.writes[fields.OUTPUT + walk.lane] = serialize(fork.result(walk))
    if failure:
        walk.ledger.writes[fields.FAILURE + walk.lane] = records.encode(failure)
    walk.move = Move(state="owing" if failure else "done", flawed=walk.spot.flawed)


def _complete_run(walk: Walk) -> None:
    output = walk.plan.output(walk)
    place = walk.spot.run.place
    if node := runs.close(walk, RunStatus.COMPLETED, output):
        walk.complete(node, runs.shaped(node, ChildEnd(fields.public_id(walk.ledger.root, place), output)))
