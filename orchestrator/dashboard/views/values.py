"""The details of a step or a run, and their downloads."""

from msgspec import UNSET

from orchestrator import conductor_shape
from orchestrator.dashboard import showing
from orchestrator.dashboard.views import View, failures
from orchestrator.engine.records import open_history
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound
from orchestrator.record import StepRecord
from orchestrator.values import Json
from orchestrator.values.json_form import encode


def task(engine: Engine, run_id: str, key: str) -> View:
    """One attempt of a step, with the start of each of its values."""
    history = open_history(engine, run_id, in_detail=True)
    step = history.step(key)
    excerpts = {part: showing.excerpt(value) for part, value in _values(step).items()}
    run, is_stopped = history.summary(), not (step.status.is_open or step.status.is_successful or step.fork)
    view = {"run": run, "now": engine.connection.now(), "step": step, "excerpts": excerpts}
    view["log"] = "\n".join(line.text for line in history.log(key))
    view["repair"] = failures.repair_of(step) if is_stopped and failures.may_be_retried(engine, run) else None
    return view | {"prefixes": history.message_prefixes(step), "takes_signal": history.takes_signal(step)}


def task_value(engine: Engine, run_id: str, key: str, part: str) -> bytes:
    """One of a step's values, whole, to download."""
    return _whole(_values(open_history(engine, run_id).step(key, whole=True)), part)


def _values(step: StepRecord) -> dict[str, Json]:
    values = ({} if step.item is UNSET else {"item": step.item}) | {"input": step.input}
    if step.output is not UNSET and (step.status.is_successful or step.output):
        values["output"] = step.output
    if step.late:
        values["late outcome"] = conductor_shape.late_outcome(step.late)
    return values


def data(engine: Engine, run_id: str) -> View:
    """The start of a run's input, output and variables."""
    history = open_history(engine, run_id, in_detail=True)
    excerpts = {part: showing.excerpt(value) for part, value in history.values().items()}
    return {"run": history.summary(), "excerpts": excerpts}


def data_value(engine: Engine, run_id: str, part: str) -> bytes:
    """One of a run's values, whole, to download."""
    return _whole(open_history(engine, run_id).values(whole=True), part)


def _whole(values: dict[str, Json], part: str) -> bytes:
    if part not in values:
        raise NotFound(f"there is no {part!r} here, only {' and '.join(values)}")
    return encode(values[part])
