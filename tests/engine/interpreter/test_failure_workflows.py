"""A failure workflow may refund a charge, so it must exist, and nothing may ship after it by accident."""

import pytest

import orchestrator
from orchestrator import NotFound, Refused
from tests.support.conductor import fan_out, sub, work, workflow


def test_a_retry_after_a_failure_workflow_must_be_forced(fleet):
    orchestrator.register(workflow(work("refund"), name="refund"))
    run = fleet.start(workflow(work("charge"), work("ship", fail=1), failureWorkflow="refund"))
    fleet.await_starts("refund")
    with pytest.raises(
        Refused, match=r"failure workflow 'refund' has started.* fails again, that workflow starts again"
    ):
        orchestrator.retry(run.id)
    refused = fleet.cli("retry", run.id)
    assert (refused.returncode, fleet.starts()["ship"]) == (2, 1)
    assert fleet.cli("retry", run.id, "--force", "--wait").returncode == 0
    assert fleet.starts() == {"charge": 1, "ship": 2, "refund": 1}


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_retry_after_a_childs_failure_workflow_must_be_forced(fleet, is_format_1):
    order = workflow(work("ship", fail=1), name="order", failureWorkflow="refund")
    orchestrator.register(workflow(work("refund"), name="refund"), order)
    run = fleet.start(workflow(fan_out(workflow="order", items=[{}])))
    fleet.finish(run)
    if is_format_1:  # which had neither field
        assert fleet.client.hdel(fleet.keep_unpacked(run), "format", "handled") == 2
    with pytest.raises(Refused, match="failure workflow"):
        orchestrator.retry(run.id)


def test_a_cancelled_run_started_none_and_needs_no_force(fleet):
    orchestrator.register(workflow(work("refund"), name="refund"))
    run = fleet.start(workflow(work("ship"), failureWorkflow="refund"), countdown=60)
    orchestrator.cancel(run.id, None)
    assert orchestrator.retry(run.id).get(timeout=30) == {"key": "ship"}


def test_a_start_whose_failure_workflow_is_not_registered_is_refused(fleet):
    order = workflow(work("charge"), name="misspelt", failureWorkflow="refnud")
    orchestrator.register(workflow(work("refund"), name="refund"), order)
    for definition in (order, "misspelt", workflow(sub("child", "misspelt"))):
        with pytest.raises(NotFound, match=r"'refnud'.*did you mean 'refund'"):
            fleet.start(definition)
