"""Checking a repair against the step that it is for, and giving what an operator typed its hidden parts and types."""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce

from orchestrator.engine.records import progress
from orchestrator.engine.records.steps import input_of
from orchestrator.engine.records.stops import Stop
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.state.scope import RunScope
from orchestrator.errors import Refused
from orchestrator.masking import MASK
from orchestrator.plan import Call, Child, Compute, Fault, Node, Step, StepStatus, Wait
from orchestrator.plan import Stop as StopNode
from orchestrator.record import Remedy
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import CallFrame, StepFrame
from orchestrator.store.format.ids import Position
from orchestrator.store.format.records import Repair
from orchestrator.values import Json, deserialize, dumps, edited, serialize

_NEIGHBOURS_READ = 50
_STOPPED = (StepStatus.CANCELED, StepStatus.TIMED_OUT)


def _node(run: StoredRun, stop: Stop) -> Node:
    top, pc = stop.cursor.top, stop.cursor.pc
    return run.definitions.plan(pc.plan).nodes[top.node if isinstance(top, StepFrame) else pc.node]


def check_kind(run: StoredRun, name: str, stop: Stop, remedy: Remedy | None) -> None:
    node = _node(run, stop)
    if not isinstance(node, Call | Child | Wait | Compute | StopNode):
        raise Refused(f"the step {name!r} decides which other steps run, so it cannot be {remedy}")
    if remedy is Remedy.CORRECTED and isinstance(node, Compute | StopNode):
        raise Refused(f"the step {name!r} calls nothing that could take another input; give its output, or skip it")


def correction(run: StoredRun, name: str, stop: Stop, shown: Json, given: Json) -> Repair:
    """The input that it has had already is no correction, so that to repeat a repair cannot pay under a second key."""
    real = input_of(run, stop.row)
    value = unmasked(name, real, shown, given)
    if value == real and len(serialize(value)) == len(serialize(real)):
        return Repair()
    if isinstance(real, dict) and real and not isinstance(value, dict):
        raise Refused(f"the input of {name!r} should be an object, as the one that it failed with is")
    _check_fit(run, name, stop, value)
    return Repair(Remedy.CORRECTED, value)


def unmasked(name: str, real: Json, shown: Json, given: Json) -> Json:
    """An input that an operator has edited, with its types and with what was hidden where that was left as shown."""
    is_all_hidden = isinstance(shown, dict) and [*shown] == ["_masked"]
    if is_all_hidden and not (isinstance(given, dict) and given.keys() == shown.keys()):
        raise Refused(
            f'the input of {name!r} is hidden; give the whole of it as {{"_masked": ...}}, so that it stays so'
        )
    value = edited(real, shown, given)
    if _masks_in(value) > _masks_in(real) and _masks_in(shown):
        raise Refused(f"the input of {name!r} has {MASK} in a part that has changed; give that part in full")
    return value


def _masks_in(value: Json) -> int:
    return dumps(value).count(MASK.encode())


def _check_fit(run: StoredRun, name: str, stop: Stop, value: Json) -> None:
    """Have the step say what it would do with an input, which performs nothing."""
    node, scope = _node(run, stop), RunScope(run.engine, run.reader, ids.lane_of(stop.row.entry.position), stop.cursor)
    if isinstance(node, Call) and isinstance(top := stop.cursor.top, CallFrame) and top.has_secret:
        _check_secrets(name, node, scope, value)
    try:
        if isinstance(node, Call):
            node.work(scope, value)
        elif isinstance(node, Child | Wait):
            (node.launch if isinstance(node, Child) else node.pause)(scope, value)
    except Fault as fault:
        raise Refused(f"the input does not fit the step {name!r}: {fault}") from None
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Refused(f"the input of {name!r} should have the shape of the one that it failed with") from None


def _check_secrets(name: str, node: Step, scope: RunScope, value: Json) -> None:
    """A secret is filled in by its place in the input, so anywhere else its reference would be passed on as text."""
    with suppress(Fault):
        written = node.input(scope)
        references = [dumps(one)[1:-1] for one in scope.placeholders]
        filled = reduce(lambda text, one: text.replace(one, b""), references, serialize(written))
        left = dumps(edited(deserialize(filled), written, value))
        if moved := next((one for one in references if one in left), None):
            raise Refused(f"the input of {name!r} has {moved.decode()} in a part that has changed; leave it as it was")


def check_outcomes(run: StoredRun, stops: Mapping[str, Stop]) -> None:
    """A task that was cancelled or timed out may have done its work all the same, and then there is nothing to mend."""
    reader = run.reader
    stopped = {name: stop for name, stop in stops.items() if stop.row.entry.status in _STOPPED}
    # In this order, since a claim leaves its outcome as it ends.
    lanes = (ids.lane_of(stop.row.entry.position) for stop in stopped.values())
    for name, is_running in zip(stopped, reader.get_many(fields.ORPHANED_CLAIM, lanes), strict=True):
        if is_running:
            raise Refused(
                f"the task of {name!r} is still running; wait for it, kill its worker, or force a skip or an output"
            )
    tops = {name: top for name, stop in stopped.items() if isinstance(top := stop.cursor.top, StepFrame)}
    attempts = [(name, stop.row.key) for name, stop in stopped.items()]
    attempts += [(name, top.attempt.prior) for name, top in tops.items() if top.attempt.prior]
    for (name, _), late in zip(attempts, reader.get_many(fields.LATE, (key for _, key in attempts)), strict=True):
        if late and late.status is StepStatus.COMPLETED:
            raise Refused(f"the task of {name!r} finished after all; a retry that does not name it uses its result")


def check_child(run: StoredRun, name: str, stop: Stop) -> None:
    """With another input a child run starts anew, and its steps get new idempotency keys."""
    entry = stop.row.entry
    if entry.has_child and progress(run.engine, ids.public_id(run.reader.root, entry.position)).completed:
        raise Refused(
            f"the child run of {name!r} has completed steps, which another input would run again under new ids; "
            "repair its failed step instead, or force the retry"
        )


class Settlements:
    """JSON has no Decimals or dates, so an output that is typed in takes them from a branch beside its own."""

    def __init__(self, run: StoredRun) -> None:
        self._reader = run.reader
        self._examples: dict[tuple[str, str], Json] = {}

    def typed(self, stop: Stop, output: Json) -> Repair:
        entry = stop.row.entry
        fork = ids.fork_of(ids.lane_of(entry.position))
        if (step := (fork, entry.position.rpartition(".")[2])) not in self._examples:
            self._examples[step] = self._example(*step, entry.kind) if fork else None
        example = self._examples[step]
        return Repair(Remedy.SETTLED, output if example is None else edited(example, example, output))

    def _example(self, fork: Position, node: str, kind: str) -> Json:
        lanes = [ids.branch(fork, index) for index in range(_NEIGHBOURS_READ)]
        for id, lane in zip(lanes, self._reader.get_many(fields.LANE, lanes), strict=True):
            keys = [ids.entry_key(id, n) for n in range(min(lane.count, _NEIGHBOURS_READ))] if lane else []
            for key, entry in zip(keys, self._reader.get_many(fields.ENTRY, keys), strict=True):
                if entry and (entry.position, entry.kind, entry.status) == (f"{id}.{node}", kind, StepStatus.COMPLETED):
                    return self._reader.get(fields.OUTPUT, key)
        return None
