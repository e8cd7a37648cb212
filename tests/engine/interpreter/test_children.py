"""Child runs that are stopped from above, or retried."""

import orchestrator
from tests.support.conductor import defined, latest, simple, sub, wait, workflow


def test_a_child_ends_when_its_parent_times_out(workflows):
    child = sub("call", workflow(wait("long", "1d"), name="child"))
    record = workflows.run(workflow(child, timeoutSeconds=60, timeoutPolicy="TIME_OUT_WF"))
    inner = orchestrator.get_run(latest(record)["call"]["subWorkflowId"])
    assert (record["status"], inner["status"]) == ("TIMED_OUT", "TERMINATED")
    assert inner["reasonForIncompletion"] == "its parent stopped it: the run timed out after 60 s"


def test_a_failed_child_is_started_anew_after_its_delay(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    child = defined(sub("call", workflow(simple("pay"), name="child")), retryCount=1, retryDelaySeconds=600)
    record = workflows.run(workflow(child))
    first, second = (orchestrator.get_run(one["subWorkflowId"]) for one in record["tasks"])
    assert (first["status"], second["status"]) == ("FAILED", "COMPLETED")
    assert round((second["startTime"] - first["endTime"]) / 60_000) == 10
