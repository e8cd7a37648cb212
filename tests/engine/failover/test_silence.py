"""Connections that stay open and carry nothing."""

from concurrent.futures import ThreadPoolExecutor

from celery import Celery

import orchestrator
from orchestrator import ready
from tests.support.conductor import work, workflow
from tests.support.relay import Relay
from tests.support.waiting import until


def test_an_idle_gevent_worker_its_commands_and_a_plain_tasks_caller_all_connect_anew(bare_fleet):
    fleet = bare_fleet
    with Relay(fleet.port) as front, ThreadPoolExecutor() as caller:
        worker = fleet.start_worker("gevent", 2, env={"REDIS_URL": front.url})
        plain = ready.create_app(front.url).send_task("work", ("plain",), {"hold": "go"})
        fleet.await_starts("plain")
        result = caller.submit(plain.get, timeout=120)
        until(lambda: fleet.client.pubsub_numpat() and fleet.client.pubsub_channels(f"*{plain.id}"))
        front.silence()
        fleet.release("go")
        assert fleet.start(workflow(work("a"))).get(timeout=120) == {"key": "a"}
        assert result.result() == {"key": "plain"}
        until(lambda: fleet.app.control.ping([worker.name]), timeout=120, what="the worker to hear a command")


def test_a_caller_on_a_teams_app_gets_its_result_however_long_its_own_socket_timeout(bare_fleet):
    with ThreadPoolExecutor() as caller, Relay(bare_fleet.port) as front:
        app = orchestrator.install(Celery(broker=front.url, backend=front.url, set_as_current=False))
        app.conf.redis_socket_timeout = 3600
        plain = app.AsyncResult("plain")
        result = caller.submit(plain.get, timeout=60)
        until(lambda: plain.backend.result_consumer._next_check, what="the caller to listen")
        front.silence()
        bare_fleet.app.backend.mark_as_done("plain", 7)
        assert result.result(timeout=60) == 7


def test_a_teams_redis_broker_gets_the_timeouts_that_it_has_not_set():
    on_redis = orchestrator.install(Celery(broker="redis://127.0.0.1:1", set_as_current=False))
    on_redis.conf.broker_transport_options = {"socket_timeout": 30}
    options = on_redis.connection_for_write().transport_options
    assert (options["socket_timeout"], options["health_check_interval"]) == (30, 5)
    on_rabbitmq = orchestrator.install(Celery(broker="amqp://127.0.0.1:1", set_as_current=False))
    assert on_rabbitmq.connection_for_write().transport_options == {}
