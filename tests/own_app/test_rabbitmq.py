"""RabbitMQ carries the messages, and Redis still holds the runs."""

import os
import shutil

import pytest

from tests.own_app.team import APPS, Team
from tests.support.conductor import fan_out, fork, simple, wait, work, workflow
from tests.support.fleet import QUICK
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.waiting import until

# The command on Debian's PATH only controls the system's node. This folder has the server's own script.
SEARCH_PATH = f"/usr/lib/rabbitmq/bin{os.pathsep}{os.environ['PATH']}"


def start_node(team, server, port):
    """A node on loopback that shares no port, folder or port mapper with any other."""
    home = team.folder / "rabbitmq"
    home.mkdir()
    (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    (home / "plugins").write_text("[].")
    env = {
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONF_ENV_FILE": str(home / "env.conf"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "logs"),
        "RABBITMQ_LOGS": "-",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
    }
    team.spawn(["epmd"], env)
    node = team.spawn([server], env)

    def is_ready():
        assert node.poll() is None, node.log.read_text()
        return "Server startup complete" in node.log.read_text()

    until(is_ready, timeout=90, what="RabbitMQ")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    server, port = require(shutil.which("rabbitmq-server", path=SEARCH_PATH), "rabbitmq-server"), free_port()
    with Team(tmp_path_factory.mktemp("rabbitmq"), {"broker_url": f"amqp://127.0.0.1:{port}//"}, QUICK) as team:
        start_node(team, server, port)
        team.general = team.hire(pool="prefork", slots=2)
        team.shipping = team.hire("-Q", "shipping", tasks="shipping")
        yield team
        team.assert_no_leaks()


def test_forks_chains_timers_and_routes_work(team):
    branches = fork([work("a"), wait("pause", "1s"), work("b")], [simple("shipping.label", order=1), work("c")])
    definition = workflow(branches, fan_out("shipping.label"), simple("count", parts="${fan_join.output}"))
    assert team.start(definition, {"items": [{"order": n} for n in range(300)]}).get(timeout=60) == {"count": 300}
    assert team.starts() == {"a": 1, "b": 1, "c": 1}
    assert team.client.keys("_kombu*") == []


def test_a_run_outlives_a_killed_worker_and_a_purged_queue(team):
    team.forget_calls()
    run = team.start(workflow(fork(work("a", hold="go"), work("b", hold="go")), work("after")))
    team.await_starts("a", "b")
    team.kill(team.general)
    late = team.start(workflow(work("late")))
    until(team.app.control.purge, what="a message to lose")
    team.release("go")
    team.hire()
    assert (run.get(timeout=60), late.get(timeout=60)) == ({"key": "after"}, {"key": "late"})
    assert team.starts() == {"a": 2, "b": 2, "after": 1, "late": 1}


def test_a_queue_object_keeps_its_arguments(team):
    senders = team.start_worker("threads", 2, "-Q", "declared", app=f"{APPS}.declared")
    consumer = team.start_worker("threads", 2, app=f"{APPS}.declared", env={"SHOP_IS_URGENT": "1"})
    record = team.finish(team.start(workflow(simple("count", parts=[1])), queue="declared"))
    assert (record["output"], record["tasks"][0]["workerId"]) == ({"count": 1}, consumer.name)
    assert "PRECONDITION_FAILED" not in senders.log.read_text() + consumer.log.read_text()
