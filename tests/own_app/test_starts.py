"""Runs that start from Django, from beat, from a service without our code, and from the command line."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest

import orchestrator
from tests.own_app.team import APPS, SHOP, Team
from tests.support.conductor import fork, simple, workflow
from tests.support.waiting import until

START = "orchestrator.start_workflow"
SCHEDULE = {"often": {"task": START, "schedule": 0.3, "args": ["report", {"n": 1}]}}

STRANGER = """
import json, sys
sys.modules["orchestrator"] = None
from celery import Celery
app = Celery(broker=sys.argv[1], backend=sys.argv[2])
app.conf.task_default_queue = "main"
for args in json.loads(sys.argv[3]):
    result = app.send_task("orchestrator.start_workflow", args)
    outcome = result.get(timeout=30, propagate=False)
    print(json.dumps({"id": result.id, "state": result.state, "outcome": outcome}, default=repr))
"""


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with Team(tmp_path_factory.mktemp("starts"), {"beat_schedule": SCHEDULE, "task_default_queue": "main"}) as team:
        echo = simple("echo", n="${workflow.input.n}")
        orchestrator.register(workflow(echo, name="report"), workflow(fork(echo), name="greet"))
        orchestrator.register(workflow(simple("boom", message="no funds"), name="fail"))
        team.hire()
        yield team


@pytest.fixture
def team(running_team):
    return running_team.use()


def test_beat_starts_a_new_run_each_time(team):
    beat = team.celery("beat")
    runs = until(lambda: (found := orchestrator.list_runs("report", "COMPLETED"))[1:] and found, timeout=60)
    team.kill(beat)
    assert [team.record(run["workflowId"])["output"] for run in runs[:2]] == [{"n": 1}] * 2


def test_a_service_without_our_code_starts_runs_and_hears_how_they_end(team):
    calls = [["greet", {"n": 2}], ["fail"], ["gret", {}], []]
    command = [sys.executable, "-c", STRANGER, team.database(1), team.url, json.dumps(calls)]
    done, failed, unknown, nameless = map(json.loads, subprocess.check_output(command).splitlines())
    assert done["outcome"] == team.record(done["id"])["output"] == {"echo": {"n": 2}}
    assert [one["state"] for one in (failed, unknown, nameless)] == ["FAILURE"] * 3
    assert "no funds" in failed["outcome"]
    assert "did you mean 'greet'?" in unknown["outcome"].replace("\\", "")
    assert "workflow" in nameless["outcome"]


def test_the_command_line_works_on_the_teams_app(team):
    done = team.cli("-A", SHOP, "start", "greet", "--input", '{"n": 3}', "--wait")
    assert (done.returncode, done.stdout) == (0, '{"echo":{"n":3}}\n'), done.stderr
    assert "db2" not in team.client.info("keyspace")


def test_django_starts_a_run_when_its_transaction_commits(tmp_path):
    with Team(tmp_path) as team:
        team.env |= {"STORE_BROKER": team.database(1), "STORE_BACKEND": team.url}
        invoice = simple(f"{APPS}.store.tasks.invoice", "invoice", order="${workflow.input.order}")
        orchestrator.register(workflow(invoice, name="invoicing"))
        team.hire(app=f"{APPS}.store", pool="prefork", slots=1)
        checkout = team.spawn([sys.executable, "-m", f"{APPS}.store.checkout"])
        assert checkout.wait(60) == 0, checkout.log.read_text()
        [run] = orchestrator.list_runs()
        assert orchestrator.start_workflow.AsyncResult(run["workflowId"]).get(timeout=30) == {"total": Decimal("19.99")}
