"""`install(app)` adds the engine and changes nothing else."""

import subprocess
import sys
from fractions import Fraction

import pytest
from celery import chord

import orchestrator
from tests.own_app.apps import shop
from tests.own_app.team import Team
from tests.support.conductor import fan_out, fork, simple, work, workflow

TEAMS = {
    "json": {"task_acks_late": True, "result_extended": True, "task_track_started": True},
    "pickle": {
        "task_serializer": "pickle",
        "result_serializer": "pickle",
        "accept_content": ["pickle"],
        "event_serializer": "pickle",
        "task_compression": "gzip",
        "task_default_queue": "main",
        "result_backend_transport_options": {"global_keyprefix": "shop:"},
    },
}
ROUTES = {"task_routes": {"shop.delivery": {"queue": "post"}}}

IMPORTS = """
import sys
reached = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and reached.append(args))
from celery import Celery
from orchestrator import *
install(Celery(broker=sys.argv[1], backend=sys.argv[1])).finalize()
assert start_workflow.name and not reached, reached
"""


@pytest.fixture(scope="module", params=TEAMS)
def team(request, tmp_path_factory):
    """The JSON team installs the engine before configuring its app, and the pickle team after."""
    env = {"SHOP_INSTALLS_FIRST": "1" if request.param == "json" else "", "C_FORCE_ROOT": "1"}
    with Team(tmp_path_factory.mktemp("team"), TEAMS[request.param] | ROUTES, env) as team:
        team.worker = team.hire("-Q", f"post,{team.app.conf.task_default_queue}", pool="prefork", tasks="billing")
        yield team


@pytest.mark.parametrize("is_first", [True, False], ids=["before configuration", "after configuration"])
def test_no_setting_changes(bare_fleet, is_first):
    settings = TEAMS["pickle"] | ROUTES | {"broker_url": bare_fleet.url, "result_backend": bare_fleet.url}
    stock, ours = shop.create(), shop.create()
    if is_first:
        orchestrator.install(ours)
    for app in (stock, ours):
        app.config_from_object(settings)
        assert app.backend.get("anything") is None
    orchestrator.install(ours)
    assert dict(ours.conf) == dict(stock.conf)
    added = {name.removeprefix("orchestrator.") for name in ours.tasks.keys() - stock.tasks.keys()}
    assert added == {"start_workflow", "step", "join", "probe"}
    assert orchestrator.list_runs() == []


def test_other_tasks_keep_their_route_and_acknowledgement(team):
    seen = team.app.tasks["shop.delivery"].delay().get(timeout=30)
    assert seen == {"queue": "post", "acks_late": team.settings.get("task_acks_late", False)}


def test_a_stock_chord_keeps_its_serializer(team):
    one = Fraction(1, 3) if "task_serializer" in team.settings else 1
    add, total = team.app.tasks["shop.add"], team.app.tasks["shop.total"]
    assert chord([add.s(one, n) | add.s(one) for n in range(3)], total.s()).delay().get(timeout=30) == 6 * one + 3


def test_a_stock_chord_fails_with_its_member(team):
    add, total = team.app.tasks["shop.add"], team.app.tasks["shop.total"]
    with pytest.raises(Exception, match="unsupported operand"):
        chord([add.s(1, 2), add.s(1, "2")], total.s()).delay().get(timeout=30)


def test_a_workflow_calls_the_teams_tasks(team):
    branches = fork(
        [simple("shop.add", "a", x=1, y=2), simple("shop.add", "b", x="${a.output.result}", y=4)], work("c")
    )
    parts = simple("count", parts="${fan_join.output}")
    outputs = {"sum": "${b.output.result}", "parts": "${count.output.count}"}
    run = team.start(workflow(branches, fan_out("echo"), parts, outputParameters=outputs), {"items": [{}] * 150})
    assert run.get(timeout=30) == team.app.AsyncResult(run.id).get(timeout=30) == {"sum": 7, "parts": 150}
    assert "db2" not in team.client.info("keyspace")


def test_a_failure_reaches_the_caller_in_any_serializer(team):
    run = team.start(workflow(simple("boom", message="no funds")))
    for handle in (run, team.app.AsyncResult(run.id)):
        with pytest.raises(orchestrator.WorkflowFailed, match="no funds"):
            handle.get(timeout=30)


def test_logs_from_a_step_carry_the_run_and_the_step(team):
    run = team.start(workflow(simple("billing.charge", "first_charge", order=7)))
    run.get(timeout=30)
    team.app.send_task("billing.charge", (8,)).get(timeout=30)
    lines = team.worker.log.read_text().splitlines()
    labelled = [line.partition(f"[{run.id} first_charge] ")[2] for line in lines if run.id in line]
    assert labelled == ["charging order 7", "100% sure of it"]
    assert any(line.endswith(": charging order 8") for line in lines)


@pytest.mark.parametrize("backend", [None, "rpc://", "django-db", "db+postgresql://app:hunter2@127.0.0.1/app"])
def test_a_backend_that_is_not_redis_is_told_what_to_set(backend):
    app = shop.create()
    app.conf.update(broker_url="memory://", result_backend=backend)
    orchestrator.install(app)
    with pytest.raises(orchestrator.StoreUnavailable, match=r"set result_backend .* to a redis://") as refusal:
        orchestrator.start_workflow.delay(workflow(work("a")))
    assert "hunter2" not in str(refusal.value)


def test_a_worker_without_a_redis_backend_says_so_and_exits(tmp_path):
    with Team(tmp_path, {"result_backend": "rpc://"}) as team:
        worker = team.celery("worker", "-P", "solo")
        assert worker.wait(60) == 1
    assert "this app's is rpc; set result_backend" in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


def test_importing_and_installing_open_no_connection(bare_fleet):
    subprocess.run([sys.executable, "-c", IMPORTS, bare_fleet.url], env=bare_fleet.env, check=True)
