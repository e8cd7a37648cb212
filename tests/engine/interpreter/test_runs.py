"""What a run keeps: its variables, and how it ended."""

import pytest

from orchestrator.api import current_engine
from orchestrator.engine import records
from tests.support.conductor import task, workflow


def test_new_variables_are_listed_in_one_write_however_many_they_are(workflows):
    def writes():
        return current_engine().connection.client.info("commandstats")["cmdstat_hset"]["calls"]

    variables, before = {f"v{index}": index for index in range(2000)}, writes()
    record = workflows.run(workflow(task("SET_VARIABLE", "many", variables), task("SET_VARIABLE", "one", {"v0": -1})))
    assert list(record["variables"].items()) == list((variables | {"v0": -1}).items())
    assert writes() - before < 200


@pytest.mark.parametrize(("status", "kind"), [("COMPLETED", ""), ("FAILED", "error")])
def test_a_run_that_is_ended_early_has_a_kind_of_failure_only_if_it_failed(fleet, status, kind):
    record = fleet.run(workflow(task("TERMINATE", "end", {"terminationStatus": status})))
    assert records.open_history(fleet.app.orchestrator, record["workflowId"]).summary().failure_kind == kind
