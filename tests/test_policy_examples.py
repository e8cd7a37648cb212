"""The examples of docs/forks.md do what that page says."""

import pytest

from tests.support.conductor import latest, statuses
from tests.support.fleet import ROOT

FOLDER = ROOT / "examples" / "policies"
EXPECTED = {
    "compete": ("COMPLETED", {"ask_slow": "CANCELED", "quick_quote": "COMPLETED"}),
    "fail-fast": ("FAILED", {"charge": "FAILED_WITH_TERMINAL_ERROR", "pack": "CANCELED"}),
    "finish-then-fail": ("FAILED", {"pack": "COMPLETED"}),
    "optional": ("COMPLETED", {"coupon": "COMPLETED_WITH_ERRORS", "join": "COMPLETED_WITH_ERRORS"}),
    "permissive": ("FAILED", {"audit": "COMPLETED"}),
    "join-on": ("COMPLETED", {"analytics": "COMPLETED", "confirm": "COMPLETED"}),
    "max-parallelism": ("COMPLETED", {"_WAIT_3": "COMPLETED"}),
}


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOLDER.iterdir())])
def test_an_example_ends_with_the_documented_statuses(workflows, name):
    status, tasks = EXPECTED[name]
    record = workflows.run(FOLDER / f"{name}.json")
    assert record["status"] == status and statuses(record).items() >= tasks.items()


def test_the_third_branch_waits_for_another_to_end(workflows):
    tasks = latest(workflows.run(FOLDER / "max-parallelism.json"))
    assert tasks["_WAIT_2"]["startTime"] >= min(tasks["_WAIT_0"]["endTime"], tasks["_WAIT_1"]["endTime"]) - 1
