"""What a worker says as it starts, and what `doctor` finds, of a Redis or a worker that is not as it should be."""

import json
import re
import sys

import pytest

import orchestrator
from orchestrator import ready
from orchestrator.store import growth, server
from orchestrator.store.growth import DAY
from tests.engine.failover.findings import findings, troubles
from tests.own_app.team import SHOP
from tests.support.conductor import simple, workflow
from tests.support.fleet import ROOT, Fleet
from tests.support.ports import free_port
from tests.support.replicas import add_replica, start_server
from tests.support.waiting import until

ECHO = workflow(simple("echo"))


def test_a_worker_says_in_its_log_file_that_redis_would_lose_and_evict_runs(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.client.config_set("maxmemory-policy", "volatile-lru")
        fleet.start_worker("threads", 1, "--logfile", "worker.log")
        said = (tmp_path / "worker.log").read_text()
    assert "a restart of Redis loses runs" in said
    assert "volatile-lru lets Redis drop runs" in said


def test_cluster_mode_is_named_by_a_worker_and_by_doctor(bare_fleet):
    port = start_server(bare_fleet, free_port(), "--cluster-enabled", "yes", "--cluster-port", str(free_port())).port
    url = f"redis://127.0.0.1:{port}"
    worker = bare_fleet.spawn(
        [sys.executable, "-m", "celery", "-A", "orchestrator", "worker"], {"REDIS_URL": f"{url}/0"}
    )
    for database in (0, 1):
        ((level, _, text),) = findings(f"{url}/{database}")
        assert (level, "is in cluster mode" in text) == ("trouble", True)
    until(lambda: "is in cluster mode" in worker.log.read_text(), timeout=60)


@pytest.mark.parametrize(("version", "level"), [("6.0.16", "trouble"), ("6.2.0", "ok"), ("10.0.1", "ok"), ("?", "ok")])
def test_a_redis_before_6_2_is_too_old(version, level):
    assert server.of_kind({"redis_version": version}, "there").level == level


def test_doctor_says_what_it_cannot_know_as_a_user_who_may_not_run_info(bare_fleet):
    fleet = bare_fleet
    fleet.client.execute_command("ACL", "SETUSER", "plain", "on", ">word", "~*", "&*", "+@all", "-@dangerous")
    url = fleet.url.replace("//", "//plain:word@")

    def levels():
        return {subject: level for level, subject, _ in findings(url)}

    unknown = dict.fromkeys(["persistence", "eviction", "memory"], "unknown")
    assert levels() == unknown | {"redis": "ok", "workers": "trouble", "oldest step": "ok"}
    add_replica(fleet)
    until(lambda: levels()["persistence"] == "ok")


@pytest.mark.parametrize("denied", [["-wait"], ["-wait", "-@dangerous"]])
def test_a_replica_that_may_not_be_waited_for_is_trouble_and_stops_nothing(bare_fleet, denied):
    add_replica(bare_fleet)
    bare_fleet.client.execute_command("ACL", "SETUSER", "default", *denied)
    assert orchestrator.cancel(bare_fleet.start(ECHO).id)
    assert "refuses WAIT" in troubles(bare_fleet)["replica"]


def test_a_worker_that_has_stopped_consuming_is_trouble(bare_fleet):
    fleet, broker = bare_fleet, start_server(bare_fleet, free_port())
    # Its broker is another Redis, where the steps never arrive, and the sweep's probes are too late to help.
    settings = {"broker_url": f"redis://127.0.0.1:{broker.port}/0", "result_backend": fleet.url}
    env = {"SHOP_SETTINGS": json.dumps(settings), "ORCHESTRATOR_RESEND_SECONDS": "3600"}
    worker = fleet.start_worker(app=SHOP, env=env)
    assert "worker" not in troubles(fleet)
    fleet.app.orchestrator.connection.skew = -60_000
    fleet.start(ECHO)
    assert "has a free slot, and takes none" in until(lambda: troubles(fleet).get("worker"), timeout=60)
    fleet.kill(broker)
    until(
        lambda: troubles(fleet).get("worker") == f"{worker.name} has stopped consuming: it is cut off from its broker"
    )


def test_doctor_projects_when_redis_will_fill(bare_fleet):
    fleet = bare_fleet
    assert "growth" not in [subject for _, subject, _ in findings(fleet.url)]
    for _ in range(50):
        orchestrator.cancel(fleet.start(ECHO).id)
    (text,) = (text for level, subject, text in findings(fleet.url) if (level, subject) == ("ok", "growth"))
    assert re.match(r"at 1,200 runs a day of [\d.]+ KB, kept for 30 days, runs level off at \d+ MB", text)
    fleet.client.config_set("maxmemory", fleet.client.info("memory")["used_memory"] + 2**21)
    assert "Redis will be full in" in troubles(fleet)["growth"]
    fleet.client.config_set("maxmemory", 1)
    assert "Redis is full;" in troubles(fleet)["growth"]


def test_one_huge_run_is_not_taken_to_come_as_often_as_the_others(bare_fleet):
    connection, huge = bare_fleet.use().app.orchestrator.connection, 2**19
    orchestrator.cancel(bare_fleet.start(ECHO, {"text": "x" * huge}).id)
    assert growth.measure(connection) is None
    for _ in range(20):
        orchestrator.cancel(bare_fleet.start(ECHO).id)
    trend = growth.measure(connection)
    assert huge < trend.per_day * trend.size < 3 * huge + trend.per_day * 8000


@pytest.mark.parametrize(
    ("leaving", "room", "days"),
    [
        ([0, 0, 0, 0], 2500, 2.5),
        ([0, 0, 0, 0], 4001, None),
        ([100, 200, 300, 400], 1, None),
        ([0, 100, 200, 200], 1500, 3.5),
    ],
    ids=["a new fleet", "room for a whole retention", "as many go as come", "some go meanwhile"],
)
def test_the_projection_counts_the_runs_that_will_expire(leaving, room, days):
    trend = growth.Trend(per_day=100, size=10, retention=4 * DAY, leaving=leaving)
    assert trend.time_to_grow(room) == (days and days * DAY)


def test_the_restricted_user_of_the_docs_is_denied_nothing(bare_fleet):
    fleet, admin = bare_fleet, bare_fleet.client
    admin.execute_command(*re.search(r"ACL SETUSER shop .*", (ROOT / "docs/deploying.md").read_text())[0].split())
    fleet.env["REDIS_URL"] = url = fleet.url.replace("//", "//shop:PASSWORD@")
    fleet.app = ready.create_app(url)
    fleet.start_worker("threads", 2, "--task-events")
    assert fleet.start(ECHO).get(timeout=30) == {}
    assert fleet.app.control.ping(limit=1, timeout=30)
    assert ({level for level, _, _ in findings(url)}, admin.acl_log()) == ({"ok"}, [])
