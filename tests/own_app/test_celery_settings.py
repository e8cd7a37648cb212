"""A team's settings, signals and commands act on its tasks in steps as they do on plain calls."""

import os
import signal
import sys

import pytest

from tests.own_app.team import APPS, SHOP, Team
from tests.support.conductor import fan_out, fork, simple, statuses, work, workflow
from tests.support.waiting import until


def test_django_closes_its_connections_between_the_branches_of_a_wide_fork(tmp_path):
    with Team(tmp_path) as team:
        team.env |= {"STORE_BROKER": team.database(1), "STORE_BACKEND": team.url}
        team.hire(app=f"{APPS}.store", pool="prefork", slots=1)
        output = team.start(workflow(fan_out(f"{APPS}.store.tasks.is_fresh", [{}] * 150))).get(timeout=60)
        assert list(output.values()) == [{"result": True}] * 150


def test_task_failure_fires_once_for_a_failure(tmp_path):
    with Team(tmp_path) as team:
        worker = team.hire(tasks="watched")
        assert team.run(workflow(simple("boom")))["status"] == "FAILED"
        worker.terminate()
        worker.wait(60)
        assert [call["key"] for call in team.calls("failure")] == ["boom"]


def test_spawned_children_run_a_step_once_and_again_only_if_they_die(tmp_path):
    with Team(tmp_path, {"worker_pool_start_method": "spawn"}, {"ORCHESTRATOR_LEASE_SECONDS": "4"}) as team:
        team.hire(pool="prefork", slots=2)
        run = team.start(workflow(fork(work("a", hold="go"), work("b", hold="go")), work("c", seconds=1.2)))
        team.await_starts("a", "b")
        victim = team.calls()[0]
        os.kill(victim["pid"], signal.SIGKILL)
        until(lambda: team.starts().total() == 3)
        team.release("go")
        assert run.get(timeout=60) == {"key": "c"}
        assert team.starts() == {"a": 1, "b": 1, "c": 1} | {victim["key"]: 2}


def test_annotations_for_every_task_leave_the_engines_messages_alone(tmp_path):
    with Team(tmp_path, {"task_annotations": {"*": {"rate_limit": "1/h", "time_limit": 0.1, "expires": -1}}}) as team:
        team.hire(pool="prefork", slots=2)
        pauses = [
            {"name": "w", "taskReferenceName": f"w{n}", "type": "WAIT", "inputParameters": {"duration": "0s"}}
            for n in range(3)
        ]
        assert team.run(workflow(fork(*pauses), simple("echo")))["status"] == "COMPLETED"
        second = team.start(workflow(simple("echo")))
        until(lambda: team.client.exists("orchestrator:gate:waiting:echo"))
        assert statuses(team.record(second)) == {"echo": "SCHEDULED"}


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_the_rate_limit_and_time_limit_commands_apply_to_steps(tmp_path, pool):
    with Team(tmp_path) as team:
        team.hire(pool=pool, slots=2)

        def command(name, *arguments):
            assert "ok" in str(until(lambda: getattr(team.app.control, name)("work", *arguments, reply=True, limit=1)))

        command("rate_limit", "1/h")
        run = team.start(workflow(fork(*map(work, "abc"))))
        until(lambda: team.client.zcard("orchestrator:gate:waiting:work") == 2)
        command("rate_limit", 0)
        assert team.finish(run)["status"] == "COMPLETED"
        command("time_limit", None, 0.2)
        assert team.run(workflow(work("slow", hold="go")))["status"] == "TIMED_OUT"


def test_a_redis_user_with_key_patterns_works_only_under_its_prefix(tmp_path):
    prefix = {"global_keyprefix": "shop:"}
    with Team(tmp_path) as server:
        server.client.execute_command("ACL SETUSER", "shop", "on", ">word", "~shop:*", "&*", "+@all", "-@dangerous")
        url = server.url.replace("//", "//shop:word@")
        urls = {"broker_url": url, "result_backend": url}
        (tmp_path / "team").mkdir()
        with Team(
            tmp_path / "team", urls | {"broker_transport_options": prefix, "result_backend_transport_options": prefix}
        ) as team:
            team.hire()
            assert team.start(workflow(fork(work("a")))).get(timeout=30) == {"a": {"key": "a"}}
        (tmp_path / "denied").mkdir()
        with Team(tmp_path / "denied", urls) as team:
            worker = team.spawn([sys.executable, "-m", "celery", "-A", SHOP, "worker"])
            assert worker.wait(60) == 1
            assert "must let this user run scripts on the keys orchestrator:*" in worker.log.read_text()
