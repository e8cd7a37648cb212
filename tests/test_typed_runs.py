"""A user's type checker knows the handle and the record, and what it knows is true."""

import re
import subprocess
import sys
from typing import get_args

import msgspec

import orchestrator
from orchestrator import record, shapes
from tests.support.conductor import fork, latest, simple, sub, workflow
from tests.support.fleet import ROOT

SAMPLE = """
import orchestrator

async def operate(handle: orchestrator.RunResult) -> str:
    record: orchestrator.Run = orchestrator.get_run(handle)
    await orchestrator.retry(handle.id, force=True)
    record["staus"]  # wrong
    record["status"] == "COMPLETE"  # wrong
    record["tasks"][0]["outputDta"]  # wrong
    orchestrator.list_runs(since="1h")[0]["tasks"]  # wrong
    orchestrator.list_runs(corelation_id="ORD-7")  # wrong
    orchestrator.retry(handle).redy()  # wrong
    orchestrator.list_workflows()[0].nme  # wrong
    orchestrator.get_runs  # wrong
    return record["tasks"][0]["referenceTaskName"] if handle.ready() else handle.state
"""


def test_strict_mypy_rejects_each_slip_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(SAMPLE)
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={ROOT / '.mypy_cache/user'}"]
    command = [
        sys.executable,
        "-m",
        "mypy",
        *options,
        tmp_path / "sample.py",
    ]  # here it would raise the recursion limit
    report = subprocess.run(command, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"sample\.py:(\d+): error", report))) == wrong, report


def test_the_types_name_every_status():
    assert set(get_args(shapes.RunStatusName)) == set(record.RunStatus)
    assert set(get_args(shapes.TaskStatusName)) == set(record.StepStatus)


def test_a_record_has_the_keys_and_types_that_it_is_said_to_have(workflows):
    workflows.task("pay", ValueError("declined"))
    run = workflows.run(workflow(fork(sub("call", workflow(simple("pay"), name="child")))))
    for shaped in (run, orchestrator.get_run(latest(run)["call"]["subWorkflowId"])):
        assert msgspec.convert(shaped, shapes.Run) == shaped
    assert msgspec.convert(listed := orchestrator.list_runs(), list[shapes.ListedRun]) == listed
