"""A canvas works wherever a file does."""

import json
import subprocess
import sys

import pytest
from celery import Celery
from kombu.utils.json import dumps, loads

import orchestrator
from orchestrator import installation
from orchestrator.canvas import each
from tests.support.canvas import add, result_of, same, tag
from tests.support.fleet import COMMAND

FLOWS = """
from celery import group, shared_task
from orchestrator.canvas import each, undoable

@shared_task
def count_to(n=2):
    return list(range(n))

@shared_task
def double(n):
    return 2 * n

doubles = count_to.s() | each(undoable(double.s().set(queue="elsewhere"), double.s()))
misfit = count_to.s() | double.s(1)
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "flows.py").write_text(FLOWS)
    return lambda *words: subprocess.run([COMMAND, *words], cwd=tmp_path, capture_output=True, text=True, timeout=90)


def test_a_registered_canvas_starts_by_name_and_version(workflows):
    assert orchestrator.register(tag.s(1), name="tagging") == ["tagging"]
    orchestrator.register(tag.s(2), name="tagging", version=2)
    assert [result_of("tagging"), result_of("tagging", None)] == [{"args": [2]}, {"args": [None, 2]}]
    assert orchestrator.start_workflow.delay("tagging", version=1).get() == {"args": [1]}


@pytest.mark.parametrize(
    ("definition", "name", "cause"),
    [
        (same.s(), None, "a canvas needs a name"),
        ("payouts.json", "payouts", "a file has its own"),
        (same.s() | add.s(1, 2), "misfit", "since it also gets the result before it"),
        (same.s().set(task_id="one"), "shared", "'task_id' does not apply in a registered canvas"),
    ],
)
def test_a_wrong_registration_is_refused(workflows, definition, name, cause):
    with pytest.raises(orchestrator.OrchestratorError, match=cause):
        orchestrator.register(definition, name=name)


def test_the_fixture_keeps_its_redis_when_a_test_imports_an_app(workflows):
    own = orchestrator.install(Celery(broker="memory://", backend="cache+memory://", set_as_current=False))
    assert result_of(add.s(1, 1)) == 2
    installation.installed.remove(own)


def test_a_message_can_name_a_canvas_or_hold_one(fleet):
    canvas = same.s() | each(add.s(1))
    orchestrator.register(canvas, name="plus_one")
    for workflow in ("plus_one", loads(dumps(canvas))):
        assert fleet.app.send_task("orchestrator.start_workflow", (workflow, [1, 2])).get(timeout=60) == [2, 3]


def test_the_command_line_registers_and_starts_one(fleet, command, tmp_path):
    (tmp_path / "named.py").write_text("from celery import signature\ntagging = signature('tag', (1,))")
    assert "tagging" in fleet.cli("register", "named:tagging", cwd=tmp_path).stderr
    assert json.loads(fleet.cli("start", "tagging", "--wait").stdout) == {"args": [1]}
    assert json.loads(fleet.cli("start", "tagging", "--wait", "--input", "{}").stdout) == {"args": [{}, 1]}


def test_run_takes_a_module_and_an_attribute_and_serves_every_queue(command):
    assert json.loads(command("run", "flows:doubles").stdout) == [0, 2]


def test_check_and_explain_take_one_too(command):
    assert "ok: workflow doubles, version 1 (canvas)" in command("check", "flows.py:doubles").stderr
    explained = command("explain", "flows:doubles").stdout
    assert all(word in explained for word in ("flows.count_to", "for each of many", "undo", "flows.double_2"))
    refused = command("check", "flows:misfit", "flows:dubles", "flows:group", "flow:doubles").stderr
    assert command("check", "flows.py", "flows.doubles").stderr.count("as module:attribute") == 2
    assert all(
        cause in refused
        for cause in ("takes 1 positional", "did you mean 'doubles'", "no canvas", "No module named 'flow'")
    )


def test_a_module_in_another_folder_is_not_taken_for_its_namesake_in_this_one(command):
    report = command("check", "../flows.py:doubles", "/flows.py:doubles").stderr
    assert report.count("from the current folder down") == 2
    assert "ok: workflow doubles" in command("check", "./flows.py:doubles").stderr


def test_mypy_knows_the_arguments_of_a_start(tmp_path):
    lines = [
        "from celery import chord  # type: ignore[import-untyped]",
        "from orchestrator import start_workflow",
        "from orchestrator.canvas import each",
        "run_id: str = start_workflow.delay(each(chord([])), [1], correlation_id='a', version=2).id",
        "start_workflow.apply_async(('a', {}), {'correlation_id': 'a'}, task_id='b', countdown=1).get(timeout=1)",
        "start_workflow.delay('a', corelation_id='a')",
        "start_workflow.apply_async(('a',), {'corelation_id': 'a'})",
        "start_workflow.apply_async(('a',), countdwon=1)",
        "start_workflow.dealy('a')",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    checking = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"]
    report = subprocess.run(checking, cwd=tmp_path, capture_output=True, text=True, timeout=300).stdout
    assert {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line} == {6, 7, 8, 9}, report
