"""The nodes that do a canvas's work: tasks and waits.

`Scope.data` is the list of results that go in front of the next task's arguments: one, or none at the start. It is
None where they have yet to be taken from the run's input or the member's item, and a dict on the way to an errback.
"""

from orchestrator import plan
from orchestrator.dialects.canvas import shapes
from orchestrator.dialects.canvas.shapes import HIDDEN
from orchestrator.plan import Expr, Fault, Scope, StepStatus
from orchestrator.values import Json

_KEYS = frozenset({"args", "kwargs", "failed"})


def pass_on(scope: Scope, output: Json) -> None:
    scope.data = [output]


def task(
    shape: shapes.Task, name: str, values: Expr[Json], results: Expr[Json], *, may_add: bool, is_followed: bool
) -> plan.Call:
    def read_input(scope: Scope) -> Json:
        own, before = values(scope), () if shape.immutable else results(scope)
        call = own.get(HIDDEN, own)
        given = {"args": call.get("args", []), "kwargs": call.get("kwargs", {})}
        if isinstance(before, dict):
            given["failed"] = before.get(HIDDEN, before)
            if HIDDEN in before:
                return {HIDDEN: given}
        elif before:
            given["args"] = [before[0], *given["args"]]
        return {HIDDEN: given} if HIDDEN in own else given

    def work(scope: Scope, given: Json) -> plan.Task:
        if isinstance(given, dict) and isinstance(call := given.get(HIDDEN, given), dict) and call.keys() <= _KEYS:
            args, kwargs = call.get("args", []), call.get("kwargs", {})
            if isinstance(args, list) and isinstance(kwargs, dict):
                return plan.Task(
                    shape.name,
                    kwargs,
                    tuple(args),
                    is_exact=True,
                    routing=shape.routing,
                    request=values(scope).get("request", {}),
                    may_add=may_add,
                    is_followed=is_followed,
                    failed=call.get("failed"),
                )
        # Only an operator's correction can get here.
        cause = 'the input of a task in a canvas should be {"args": [...], "kwargs": {...}}'
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)

    return plan.Call(
        name=name,
        kind=shape.name,
        title=shape.name,
        task=shape.name,
        routing=shape.routing,
        input=read_input,
        input_is_static=True,
        work=work,
        timing=(lambda scope, due: timing(values(scope)["timing"], due)) if shape.is_timed else None,
        after=pass_on,
    )


def timing(written: Json, due: float) -> plan.Timing:
    start, expiry = (
        due + written[f"{what}_in"] if f"{what}_in" in written else written.get(f"{what}_at")
        for what in ("start", "expire")
    )
    return plan.Timing(start, expiry)


def waited_twice(name: str) -> str:
    return f"two steps wait for {name!r}, so a signal could not tell which it is for"


def wait_for(name: str, values: Expr[Json]) -> plan.Wait:
    def on_timer(scope: Scope) -> Json:
        if "default" in (own := values(scope)):
            return own["default"]
        raise Fault(f"no signal came in {own['seconds']:g} s", kind="timeout", status=StepStatus.TIMED_OUT)

    def pause(scope: Scope, given: Json) -> plan.Pause:
        if given != values(scope):  # an operator's correction
            raise Fault("its timeout and default are part of its canvas; settle it, or retry it as it is")
        if scope.reserve([name + scope.suffix]):  # as a replacement can bring about
            raise Fault(waited_twice(name + scope.suffix), status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
        return plan.Pause(scope.now + own["seconds"] if "seconds" in (own := values(scope)) else None)

    return plan.Wait(name=name, kind="WAIT", input=values, pause=pause, on_timer=on_timer, after=pass_on)


def told_to_errbacks(scope: Scope, failure: plan.Failure, request: Json, *, is_header: bool) -> Json:
    """A failure as `actions/exceptions.py` hands it to an errback. Arguments that were hidden stay so."""
    step = scope.failed_step(failure)
    record, given = step and step.record(), step.input if step and not is_header else {}
    known = {"id": record.id, "task": record.kind, "retries": record.retries} if record else {"id": scope.run.id}
    call: Json = given.get(HIDDEN, given)
    arguments = {key: call[key] for key in ("args", "kwargs") if key in call}
    told = {
        "request": known | arguments | request | {"root_id": scope.run.root_id},
        "exception": failure.exception or _stand_in(failure),
        "traceback": step.traceback if step else "",
    }
    if is_header:
        told["member"] = known["id"]
    return {HIDDEN: told} if HIDDEN in given else told


def _stand_in(failure: plan.Failure) -> Json:
    """For a failure in which the task itself raised nothing."""
    by_kind = {"timeout": "TimeLimitExceeded", "died": "WorkerLostError", "unknown task": "NotRegistered"}
    kind = by_kind.get(failure.kind, "TaskError")
    return {"exc_type": kind, "exc_module": "celery.exceptions", "exc_message": [failure.message]}
