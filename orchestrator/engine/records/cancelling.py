"""What cancelling a child run would do to the runs above it, for whoever is about to."""

from contextlib import suppress

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.stored import StoredRun
from orchestrator.plan import Step, Tolerance
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import RunFrame, StepFrame
from orchestrator.store.format.states import StoredFork

_TOLERATED = {
    Tolerance.OPTIONAL: "Its parent tolerates that, and goes on.",
    Tolerance.PERMISSIVE: "Its parent goes on, but will not complete.",
}


def effect_above(run: StoredRun) -> str:
    """A sentence, or nothing for a root run. It follows interpreter/failures.py as far as the nearest fork."""
    if not run.position:
        return ""
    with suppress(*NO_PLAN):
        if tolerated := _TOLERATED.get(_tolerance(run)):
            return tolerated
    fork = run.reader.get(fields.FORK, ids.fork_of(run.header.lane))
    return _effect_on(fork) if fork else "Its parent will stop too."


def _tolerance(run: StoredRun) -> Tolerance:
    """That of the nearest step around the run, in its lane, that has any."""
    cursor, plan = run.reader.get(fields.CURSOR, run.header.lane), ""
    for frame in reversed(cursor.frames if cursor else []):
        if isinstance(frame, RunFrame) and frame.caller and (plan or frame.position == run.position):
            plan = frame.caller.plan
        elif isinstance(frame, StepFrame) and plan:
            tolerance = run.definitions.plan(plan).node(frame.node, Step).tolerance
            if tolerance is not Tolerance.STRICT:
                return tolerance
    return Tolerance.STRICT


def _effect_on(fork: StoredFork) -> str:
    others = fork.width - fork.done - fork.failed - 1
    is_one_too_many = fork.max_failures is not None and fork.failed >= fork.max_failures
    if others and (fork.fail_fast or fork.compete or is_one_too_many):
        rest = "its other unfinished branch" if others == 1 else f"its {others:,} other unfinished branches"
        return f"That stops the whole fork that it is a branch of: {rest} will be cancelled too."
    return "Its fork will count it as a failed branch." + (" The other branches go on." if others else "")
