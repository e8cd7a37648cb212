"""What any release has stored opens whole, and its runs finish."""

import json

import pytest

import orchestrator
from tests.stored import dumps
from tests.support.conductor import sub, workflow

OUTPUTS = {
    "conductor": {"_echo_0": {"input": 1, "__index": 0}, "_echo_1": {"input": 2, "__index": 1}},
    "serverless": [{"key": "serverless_first"}, {"key": "serverless_held"}],
    "zigflow": {"held": {"key": "zigflow_held"}},
    "twinit": {"scriptOutput": {"done": True}},
    "parallelfork": {"done": True},
}


def holds(found, stored):
    """Whether a record has all that it had. A later release may add fields."""
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    return len(found) == len(stored) and all(map(holds, found, stored)) if isinstance(stored, list) else found == stored


@pytest.mark.parametrize("path", sorted(dumps.FOLDER.glob("format-*.json")), ids=lambda path: path.stem)
def test_a_dump_opens_and_finishes(bare_fleet, path):
    fleet, dump = bare_fleet, json.loads(path.read_text())
    dumps.load(fleet.client, dump["keys"])
    assert holds(fleet.record("finished"), dump["finished"])
    fleet.release("go")
    fleet.start_worker()
    orchestrator.signal("conductor", "approval")
    assert {name: orchestrator.start_workflow.AsyncResult(name).get(timeout=60) for name in OUTPUTS} == OUTPUTS
    assert orchestrator.retry("failed").get(timeout=30) == {"paid": {"key": "paid"}, "slow": {"key": "slow"}}
    assert fleet.starts() == dict.fromkeys([*(f"{name}_held" for name in OUTPUTS), "slow"], 1)
    assert fleet.run(workflow(sub("call", "stored_child", key="registered")))["status"] == "COMPLETED"
    fleet.assert_no_leaks()


def test_the_current_format_has_a_dump(fleet):
    fleet.run(workflow({"name": "echo", "taskReferenceName": "echo"}))
    assert (dumps.FOLDER / f"format-{fleet.client.get('orchestrator:format').decode()}.json").exists()
