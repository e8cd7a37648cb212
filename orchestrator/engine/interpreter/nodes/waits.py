"""Steps that wait for a time or a signal, and hold no slot meanwhile."""

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.plan import Pause, Step, Wait
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import PauseFrame, StepFrame
from orchestrator.store.format.ids import NEVER, Millis
from orchestrator.store.requests import Waiting


def enter(lane: ActiveLane, node: Wait) -> None:
    frame = lane.open(node)
    given = lane.read_input(node, frame)
    lane.scope.refuse_secret()
    begin(lane, frame, node.pause(lane.scope, given))


def begin(lane: ActiveLane, opened: StepFrame, pause: Pause, *, has_worked: bool = False) -> None:
    """Make the open step one that waits."""
    frame = lane.cursor.turn_into(opened, PauseFrame)
    frame.wake = NEVER if pause.until is None else Millis(max(1, round(pause.until * 1000), frame.attempt.wake))
    frame.output, frame.has_worked = pause.output, has_worked
    lane.limit_time(frame, is_begun=True)


def resume(lane: ActiveLane, node: Step, frame: PauseFrame) -> Waiting | None:
    """Complete the step if its time or a signal has come, and otherwise wait."""
    entry, run = frame.entry, lane.cursor.pc.run.position
    slots = ids.signal_ids(run, lane.name_of(node), entry.name, frame.position) if entry else []
    stored = zip(slots, lane.reader.many_encoded((fields.SIGNAL, id) for id in slots), strict=True)
    sent = {id: one for id, one in stored if one and not lane.pending.has_dropped(fields.SIGNAL, id)}
    if not (sent or NEVER < frame.wake <= lane.now()):
        move = lane.sleep(node, frame.wake)
        move.signals = list(map(fields.SIGNAL.name, slots))
        return move
    output = node.on_timer(lane.scope) if isinstance(node, Wait) and node.on_timer and not sent else None
    for id, encoded in sent.items():
        lane.pending.drop(fields.SIGNAL, id)
        output = fields.SIGNAL.decode(encoded)
    lane.complete(node, frame.output if output is None else output)
    return None
