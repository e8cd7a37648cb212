"""Whatever a caller passes, only our own errors come back, no task repeats and no run is stranded."""

import datetime
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator.engine.client import start_options
from tests.support.conductor import simple, wait, work, workflow
from tests.support.waiting import until

CIRCLE = []
CIRCLE.append(CIRCLE)
ODD = [
    *(None, True, 0, -1, 12345, 2**70, 10**5000, 1.5, 1e13, 1e308, float("nan"), float("inf"), Decimal("sNaN"), 1j),
    *("", " ", "\0", "\n", "\ud800", "a~b", "~", "é" * 300, "x" * 20_000, "*", "${workflow.input}", "RUNNING", "1"),
    *(b"\xff", bytearray(b"a"), UUID(int=1), Path("/nowhere\0"), Path("/nowhere"), object(), print, int, range(3)),
    *(
        datetime.datetime.max,
        datetime.datetime.min,
        datetime.date.max,
        datetime.timedelta.max,
        "9999-12-31T23:59:59-12:00",
    ),
    *([], {}, (), {1}, CIRCLE, [None], {"a": object()}, {1: 2}, {"\ud800": 1}, {"name": 1, "tasks": 2}, {(1,): 1}),
]
OPTIONS = [*start_options._OF_THE_RUN, *start_options._REFUSED, *start_options._OF_THE_MESSAGE, "task_id", "unknown"]
PAYS = workflow(simple("work", key="${workflow.workflowId}"), name="odd")


class Odd:
    """An index into ODD, since Hypothesis must be able to print what it draws."""

    def __init__(self, data):
        self._data = data

    def __call__(self, usual):
        index = self._data.draw(st.integers(-len(ODD), len(ODD) - 1))
        return usual if index < 0 else ODD[index]

    def option(self):
        return {self._data.draw(st.sampled_from(OPTIONS)): self(None)}


def waiting_run():
    return orchestrator.start_workflow.delay(workflow(wait("gate"), work("after"))).id


def cancelled_run():
    run_id = waiting_run()
    until(lambda: orchestrator.get_run(run_id)["tasks"][0]["startTime"])
    orchestrator.cancel(run_id)
    return run_id


CALLS = {
    "delay": lambda odd: orchestrator.start_workflow.delay(odd(PAYS), odd({})),
    "keywords": lambda odd: orchestrator.start_workflow.delay("odd", version=odd(None), correlation_id=odd(None)),
    "apply_async": lambda odd: orchestrator.start_workflow.apply_async(("odd",), **odd.option()),
    "apply_async_arguments": lambda odd: orchestrator.start_workflow.apply_async(odd(("odd",)), odd({})),
    "handle": lambda odd: orchestrator.start_workflow.AsyncResult(odd("absent")).state,
    "register": lambda odd: orchestrator.register(odd(PAYS), dialect=odd(None)),
    "get_run": lambda odd: orchestrator.get_run(odd(waiting_run())),
    "list_runs": lambda odd: orchestrator.list_runs(odd(None), odd(None), limit=odd(5), offset=odd(0)),
    "filters": lambda odd: orchestrator.list_runs(correlation_id=odd(None), since=odd(None), until=odd(None)),
    "pause": lambda odd: orchestrator.pause(odd(waiting_run())),
    "resume": lambda odd: orchestrator.resume(odd(waiting_run())),
    "progress": lambda odd: orchestrator.progress(odd(waiting_run())),
    "failures": lambda odd: list(orchestrator.failures(odd(cancelled_run()))),
    "skip": lambda odd: orchestrator.retry(cancelled_run(), skip=odd([odd("gate")])),
    "outputs": lambda odd: orchestrator.retry(cancelled_run(), outputs=odd({"gate": odd({})})),
    "inputs": lambda odd: orchestrator.retry(cancelled_run(), inputs=odd({"gate": odd({"duration": "1h"})})),
    "delete": lambda odd: orchestrator.delete(odd(waiting_run())),
    "list_workflows": lambda odd: orchestrator.list_workflows(),
    "unregister": lambda odd: orchestrator.unregister(odd("absent"), odd(None)),
    "cancel": lambda odd: orchestrator.cancel(odd(waiting_run()), odd("why")),
    "retry": lambda odd: orchestrator.retry(odd(waiting_run()), force=odd(False)),
    "signal": lambda odd: orchestrator.signal(odd(waiting_run()), odd("gate"), odd(None)),
    "install": lambda odd: orchestrator.install(odd(orchestrator.start_workflow.app)),
}


def test_every_public_function_is_tried():
    functions = {name for name in orchestrator.__all__ if name.islower()} - {"app", "is_cancelled", "start_workflow"}
    assert functions <= CALLS.keys()


def test_odd_arguments_harm_nothing(bare_fleet):
    fleet = bare_fleet.use()
    worker = fleet.start_worker()
    orchestrator.register(PAYS)

    @settings(
        derandomize=True, database=None, deadline=None, max_examples=1500, suppress_health_check=list(HealthCheck)
    )
    @given(st.sampled_from([*CALLS, *["apply_async"] * 8]), st.data())
    def call(name, data):
        with suppress(orchestrator.OrchestratorError):
            CALLS[name](Odd(data))

    call()
    runs = orchestrator.list_runs(limit=10_000)
    assert len(runs) == fleet.client.zcard("orchestrator:runs") > 200
    for run in runs:
        orchestrator.cancel(run["workflowId"])
        assert orchestrator.get_run(run["workflowId"])["status"] in ("COMPLETED", "TERMINATED")
    until(lambda: not orchestrator.list_runs(status="RUNNING"))
    assert {count for key, count in fleet.starts().items() if key != "after"} == {1}
    assert "engine" not in worker.log.read_text().partition("ready")[2]
    fleet.assert_no_leaks()
