"""The commonest lane, at half the interpreter's cost: a wide fork's branch that is one Celery task, and succeeds.

Whatever else happens is left to the interpreter, with the lane as it was. tests/engine/execution/test_shortcut.py holds
the two to the same record.
"""

from functools import lru_cache

from orchestrator.actions.task import Runner, runner_for
from orchestrator.engine.execution import attempt
from orchestrator.engine.interpreter.lane import ActiveLane, RunCall
from orchestrator.engine.interpreter.nodes.calls import Outcome, Succeeded, work_of
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.plan import Call, Fork, Node, Sequence, StepStatus, Task
from orchestrator.plan.traversal import first_node
from orchestrator.settings import settings
from orchestrator.store import shortcut
from orchestrator.store.format import ids
from orchestrator.store.format.cursor import CallFrame
from orchestrator.store.requests import Ready
from orchestrator.values import deserialize, serialize

Begun = tuple[RunCall, Runner]


@lru_cache(maxsize=256)
def _only_task(start: Node) -> tuple[Call | None, Fork | None]:
    """The plain task that is all of a branch, if one is, and the fork that has it in its plan."""
    node = last = first_node(start)
    while last.following is None and isinstance(last.parent, Sequence):
        last = last.parent
    is_all = last.following is None and (last.parent is None or isinstance(last.parent, Fork))
    if is_all and isinstance(node, Call) and node.task and node.input_is_static:
        is_plain = not (node.timing or node.again or node.awaits_signal or node.view)
        return node if is_plain else None, last.parent if isinstance(last.parent, Fork) else None
    return None, None


def begin(lane: ActiveLane, queue: str, last: Begun | None = None) -> Begun | None:
    """The step of a branch that has just been handed over, if it can run in place with nothing recorded. What was
    worked out for the `last` branch of its fork holds for one that is like it."""
    pc, scope, router = lane.cursor.pc, lane.scope, lane.engine.router
    node = _only_task(lane.plan.nodes[pc.node])[0]
    if not node or pc.watched or pc.run.is_test or lane.skips or lane.run_steps >= settings().max_steps:
        return None
    pc.node = node.id
    try:
        stored = serialize(given := node.input(scope))
        rules, work = node.rules and node.rules(scope, given), work_of(lane, node, deserialize(stored))
        if scope.has_read_secret or not isinstance(work, Task):
            return None
        entry, key = lane.new_entry(node, StepStatus.SCHEDULED), ids.entry_key(lane.id, 0)
        frame = CallFrame(node=node.id, position=entry.position, key=key, entry=entry, rules=rules)
        is_same = not ("timelimit" in work.request or router.has_router_function)
        if last and is_same and last[0].node is node and last[0].frame.rules is rules:
            return RunCall(last[0].move, node, frame, work, stored), last[1]
        task, route = router.task(work.name), lane.route(router.route_call(work))
    except Exception:  # the interpreter will meet it too, and knows what it means
        return None
    if not task or queue_of(route) != queue or (rules and (rules.queue_timeout or rules.total_timeout)):
        return None
    call = RunCall(Ready(target=lane.id, route=route, label=lane.label(node)), node, frame, work, stored)
    return None if attempt.starting_move(call, runner := runner_for(task), is_recorded=True) else (call, runner)


def finish(lane: ActiveLane, call: RunCall, outcome: Outcome) -> bool:
    """Record the branch as done, and make the lane the fork's next. Returns False if neither could be done."""
    if type(outcome) is not Succeeded:
        return False
    node, entry, pc = call.node, call.frame.entry, lane.cursor.pc
    fork, data = _only_task(node)[1], pc.data
    try:
        output = serialize(outcome.output)
        if node.after:
            node.after(lane.scope, outcome.output)
        result = serialize(fork.result(lane.scope)) if fork and fork.result else b""
    except Exception:
        return False
    finally:
        pc.data = data
    entry.status, entry.ended = StepStatus.COMPLETED, lane.now()
    if taken := shortcut.commit(lane.engine.connection, lane.claimed, entry, pc.suffix, (call.input, output, result)):
        lane.become(*taken, entry.ended)
    return taken is not None
