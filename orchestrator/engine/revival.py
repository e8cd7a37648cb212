"""An operator's retry: a lane goes on from the scene of its failure, or from where it was cancelled."""

from orchestrator.engine import entries
from orchestrator.engine.cursor import AmendsFrame, Attempt, Cursor, Debt, Phase, RunFrame, StepFrame
from orchestrator.engine.walk import Walk
from orchestrator.plan import RunStatus, StepStatus
from orchestrator.store import fields, records


def revive(walk: Walk) -> None:
    walk.cursor.epoch += 1
    walk.deaths = 0
    _reopen(walk, walk.cursor)


def make_amends(walk: Walk, debt: Debt) -> None:
    """Go back to run a permissive step again, now that the steps after it have ended."""
    cursor, scene = walk.cursor, debt.scene
    failed = scene.frames[0]
    assert isinstance(failed, StepFrame)
    cursor.debts.remove(debt)
    cursor.frames += [AmendsFrame(failed.node, cursor.spot), *scene.frames]
    cursor.spot = scene.spot
    cursor.loose += scene.loose
    cursor.debts += scene.debts
    _reopen(walk, scene)


def _reopen(walk: Walk, scene: Cursor) -> None:
    frames, now = list(scene.frames), walk.clock()
    top = frames[-1] if frames else None
    if isinstance(top, StepFrame) and walk.spot.phase is Phase.RESUME and _starts_over(top):
        frames.pop()
        _enter_again(walk, top)
    walk.ledger.commit.reopens += [loose.place for loose in scene.loose]
    for frame in frames:
        if isinstance(frame, AmendsFrame):
            continue
        frame.deadline = frame.deadline and now + frame.span
        if isinstance(frame, RunFrame):
            header = records.decode_header(walk.ledger.require(fields.HEADER + frame.place))
            header.status, header.reason, header.ended, header.end_entry = RunStatus.RUNNING, "", 0, None
            header.failure_kind = ""
            walk.save_header(frame.place, header)
            walk.ledger.writes[fields.RUN_OUTPUT + frame.place] = b"{}"  # a drop would undo an end in this commit
        elif frame.entry:
            walk.ledger.entries[frame.key] = frame.entry
            if frame.entry.has_fork:
                walk.ledger.commit.reopens.append(frame.place)
        if isinstance(frame, StepFrame) and frame.guard:
            frame.guard.retries, frame.guard.first = 0, now


def _starts_over(frame: StepFrame) -> bool:
    if frame.awaits_signal:  # its work is done, and only the signal is missing
        return False
    return not frame.begun or bool(frame.entry and frame.entry.has_child)


def _enter_again(walk: Walk, frame: StepFrame) -> None:
    walk.cursor.frames.pop()
    spot, last = walk.spot, frame.attempt
    prior, awaits_prior = last.prior, last.awaits_prior
    if stored := frame.key and walk.ledger.entry(frame.key):
        if stored.status.is_open:  # its lane was cancelled, which the entry must show once the lane runs again
            stored = walk.ledger.entries[frame.key] = entries.as_it_stands(stored, walk.held)
        if stored.started:
            prior, awaits_prior = frame.key, stored.status is StepStatus.CANCELED
    spot.node, spot.phase = frame.node, Phase.ENTER
    spot.round += frame.begun
    spot.attempt = Attempt(number=last.number + 1, prior=prior, awaits_prior=awaits_prior)
