"""What a caller is told has been recorded is on a replica, unless that is lost, and then somebody is told."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import orchestrator
from orchestrator import ready
from orchestrator.store.replicas import State
from tests.engine.failover.findings import troubles
from tests.engine.recovery.proxy import Break, proxying
from tests.engine.recovery.runs import await_count, finish_batch, start_batch
from tests.support.conductor import simple, wait, work, workflow
from tests.support.fleet import Fleet
from tests.support.relay import Relay
from tests.support.replicas import add_replica, await_replica
from tests.support.waiting import until

PATIENT = {"ORCHESTRATOR_REPLICA_WAIT_SECONDS": "600"}
ECHO = workflow(simple("echo"))


def calls_of(fleet, command):
    return fleet.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


@pytest.fixture(scope="module")
def replicated(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("replicated"), env=PATIENT) as fleet, Relay(fleet.port) as fleet.stream:
        fleet.replica = add_replica(fleet, through=fleet.stream.port)
        fleet.start_worker()
        yield fleet


@pytest.fixture
def fleet(replicated, setting):
    setting("replica_wait_seconds", 600)
    replicated.app = ready.create_app(replicated.url)
    replicated.forget_calls()
    yield replicated
    replicated.stream.release()
    await_replica(replicated.client)


def waits_for_replica(fleet, call):
    """What the call returns, having shown that it does not until the replica has caught up."""
    fleet.stream.hold()
    before = calls_of(fleet, "wait")
    with ThreadPoolExecutor() as caller:
        try:
            answer = caller.submit(call)
            until(lambda: answer.done() or calls_of(fleet, "wait") >= before + 4, what="a few waits")
            assert not answer.done(), answer.result()
        finally:
            fleet.stream.release()
        return answer.result()


class TestACallerWaitsForTheReplica:
    def test_to_start_a_run_and_publishes_nothing_until_then(self, fleet):
        def start():
            run = fleet.start(workflow(work("a")), queue="unserved")
            return run, fleet.replica.client.exists(f"orchestrator:run:{run.id}")

        fleet.stream.hold()
        before = calls_of(fleet, "wait")
        with ThreadPoolExecutor() as caller:
            started = caller.submit(start)
            until(lambda: started.done() or calls_of(fleet, "wait") >= before + 4)
            published = fleet.client.llen("unserved")
            fleet.stream.release()
        run, is_on_replica = started.result()
        assert (published, is_on_replica) == (0, 1)
        orchestrator.cancel(run.id)

    @pytest.mark.parametrize(
        "operate",
        [orchestrator.cancel, orchestrator.pause, lambda run: orchestrator.signal(run, "approval", {})],
        ids=["cancel", "pause", "signal"],
    )
    def test_to_operate_on_a_run(self, fleet, operate):
        run = fleet.start(workflow(wait("approval")))
        fleet.await_status(run, "approval", "IN_PROGRESS")
        waits_for_replica(fleet, lambda: operate(run.id))
        orchestrator.cancel(run.id)

    def test_when_its_answer_was_lost_and_the_repeat_writes_nothing(self, fleet):
        fleet.run(ECHO)  # so that Redis has the script
        with proxying(fleet) as proxy:
            ready.create_app(proxy.url)
            broken = proxy.break_once(Break.REPLY, "fingerprint")
            run = waits_for_replica(fleet, lambda: orchestrator.start_workflow.delay(ECHO))
            assert broken.is_set()
            assert run.get(timeout=30) == {}

    def test_as_a_user_who_may_not_ask_whether_there_is_one(self, fleet):
        fleet.client.execute_command("ACL", "SETUSER", "plain", "on", ">word", "~*", "&*", "+@all", "-@dangerous")
        connection = ready.create_app(fleet.url.replace("//", "//plain:word@")).orchestrator.connection
        until(lambda: connection.confirm() or connection.replicas.state is State.AWAITED)
        assert waits_for_replica(fleet, lambda: orchestrator.start_workflow.delay(ECHO)).get(timeout=30) == {}

    @pytest.mark.parametrize("how", ["get", "state", "await"])
    def test_to_be_given_a_result(self, fleet, how):
        async def awaited():
            return await run

        run = fleet.start(workflow(work("a", hold="go")))
        fleet.await_starts("a")
        fleet.stream.hold()
        fleet.release("go")
        until(lambda: fleet.record(run)["status"] == "COMPLETED")
        ask = {"get": run.get, "state": lambda: run.result, "await": lambda: asyncio.run(awaited())}[how]
        assert waits_for_replica(fleet, ask) == {"key": "a"}


def test_a_step_does_not_begin_until_the_replica_has_the_outcome_before_it(fleet):
    run = fleet.start(workflow(work("a", hold="go"), work("b")))
    fleet.await_starts("a")
    fleet.stream.hold()
    before = calls_of(fleet, "wait")
    fleet.release("go")
    until(lambda: fleet.calls("end") and calls_of(fleet, "wait") >= before + 4)
    assert fleet.starts() == {"a": 1}
    fleet.stream.release()
    assert run.get(timeout=30) == {"key": "b"}


def test_a_caller_that_is_new_waits_for_a_replica_that_has_just_been_cut_off(fleet):
    until(lambda: fleet.client.get("orchestrator:replica") == b"1")
    fleet.stream.hold()
    fleet.client.client_kill_filter(_type="replica")
    assert waits_for_replica(fleet, lambda: fleet.start(ECHO)).get(timeout=60) == {}


def test_a_start_is_made_again_when_an_old_primary_has_taken_it(tmp_path, setting):
    setting("replica_wait_seconds", 600)
    with Fleet(tmp_path) as fleet, Relay(fleet.port) as front:
        replica, fleet.app = add_replica(fleet), ready.create_app(front.url)
        fleet.start(ECHO)
        replica.client.replicaof("NO", "ONE")
        until(lambda: not fleet.client.info("replication")["connected_slaves"])
        old, fleet.client, fleet.port = fleet.client, replica.client, replica.port
        add_replica(fleet)
        front.target = replica.port
        fleet.start(ECHO, task_id="late")
        assert [server.exists("orchestrator:run:late") for server in (old, replica.client)] == [1, 1]


def counted(fleet, replicas):
    until(lambda: fleet.client.get("orchestrator:replica") == b"%d" % replicas, timeout=60, what=f"{replicas} replicas")


@pytest.mark.parametrize("user", ["default", "plain"])
def test_a_replica_that_still_follows_an_old_primary_confirms_nothing(tmp_path, setting, user):
    setting("replica_wait_seconds", 600)
    with Fleet(tmp_path, env=PATIENT) as fleet, Relay(fleet.port) as front:
        promoted, _ = add_replica(fleet), add_replica(fleet)
        for server in (fleet.client, promoted.client):
            server.execute_command("ACL", "SETUSER", "plain", "on", "nopass", "~*", "&*", "+@all", "-@dangerous")
        fleet.env["REDIS_URL"] = fleet.url.replace("//", f"//{user}:any@")
        worker = fleet.start_worker("threads", 1)
        counted(fleet, 2)
        fleet.kill(worker)
        promoted.client.replicaof("NO", "ONE")
        until(lambda: fleet.client.info("replication")["connected_slaves"] == 1)
        fleet.app = ready.create_app(front.url.replace("//", f"//{user}:any@"))
        with ThreadPoolExecutor() as caller:
            started = caller.submit(fleet.start, ECHO, task_id="late")
            until(lambda: fleet.client.exists("orchestrator:run:late"))
            fleet.client, fleet.port = promoted.client, promoted.port
            add_replica(fleet), add_replica(fleet)
            front.target = promoted.port
            started.result()
        assert promoted.client.exists("orchestrator:run:late")


def test_one_of_two_replicas_is_given_up_once_and_counted_again_when_it_is_back(tmp_path, setting):
    setting("replica_wait_seconds", 600)  # so this process goes on only because a worker has given up
    with Fleet(tmp_path, env={"ORCHESTRATOR_REPLICA_WAIT_SECONDS": "4"}) as fleet, Relay(fleet.port) as stream:
        add_replica(fleet), add_replica(fleet, through=stream.port)
        worker = fleet.start_worker("threads", 2)
        counted(fleet, 2)
        stream.hold()
        assert finish_batch(fleet, start_batch(fleet, 60), 60) == {}
        assert "goes on with the 1" in worker.log.read_text()
        counted(fleet, 1)
        stream.release()
        counted(fleet, 2)


def test_a_caller_that_may_not_ask_counts_the_replicas_itself(bare_fleet):
    add_replica(bare_fleet), add_replica(bare_fleet)
    bare_fleet.client.execute_command("ACL", "SETUSER", "plain", "on", "nopass", "~*", "&*", "+@all", "-@dangerous")

    def awaited():
        connection = ready.create_app(bare_fleet.url.replace("//", "//plain:any@")).orchestrator.connection
        return connection.confirm() or connection.replicas.awaited

    until(lambda: awaited() == 2, what="a first look that both replicas answer in time")


def test_a_caller_that_last_saw_no_replica_does_not_lower_the_count(bare_fleet, setting):
    setting("max_replicas", 1)
    add_replica(bare_fleet)
    bare_fleet.client.set("orchestrator:replica", 2)
    connection = ready.create_app(bare_fleet.url).orchestrator.connection
    connection.replicas.state = State.LOST
    until(lambda: connection.confirm() or connection.replicas.state is State.AWAITED)
    assert bare_fleet.client.get("orchestrator:replica") == b"2"


def test_a_distant_replica_need_not_be_waited_for(tmp_path, setting):
    setting("replica_wait_seconds", 600)
    setting("max_replicas", 1)
    with Fleet(tmp_path) as fleet, Relay(fleet.port) as stream:
        near, _ = add_replica(fleet), add_replica(fleet, through=stream.port)
        stream.hold()
        assert near.client.exists(f"orchestrator:run:{fleet.start(ECHO).id}")


def test_workflows_and_plain_tasks_leave_a_primary_that_has_been_made_a_replica(tmp_path):
    with Fleet(tmp_path, env=PATIENT) as fleet, Relay(fleet.port) as front:
        replica = add_replica(fleet)
        fleet.env["REDIS_URL"], fleet.app = front.url, ready.create_app(front.url)
        fleet.start_worker("threads", 2)
        assert fleet.app.send_task("echo").get(timeout=30) == {}
        run = fleet.start(workflow(work("a", hold="go"), work("b")))
        fleet.await_starts("a")
        replica.client.replicaof("NO", "ONE")
        front.target = replica.port
        fleet.client.replicaof("127.0.0.1", replica.port)
        fleet.release("go")
        assert run.get(timeout=60) == {"key": "b"}
        assert fleet.start(ECHO).get(timeout=60) == {}
        assert fleet.app.send_task("echo").get(timeout=60) == {}
        assert fleet.starts() == {"a": 1, "b": 1}


def test_without_a_replica_nothing_waits(bare_fleet):
    assert orchestrator.cancel(bare_fleet.start(ECHO).id)
    assert (calls_of(bare_fleet, "role") > 0, calls_of(bare_fleet, "wait")) == (True, 0)


def test_a_lost_replica_is_waited_for_once_and_reported_until_it_is_back(tmp_path, setting):
    setting("replica_wait_seconds", 600)  # so this process goes on only because a worker has given up
    with Fleet(tmp_path, env={"ORCHESTRATOR_REPLICA_WAIT_SECONDS": "1"}) as fleet, Relay(fleet.port) as stream:
        add_replica(fleet, through=stream.port)
        worker = fleet.start_worker("threads", 2)
        until(lambda: not troubles(fleet), timeout=60, what="doctor to accept a replica in place of AOF")
        stream.hold()
        assert finish_batch(fleet, start_batch(fleet, 60), 60) == {}
        assert "Redis has lost its replica" in worker.log.read_text()
        until(lambda: troubles(fleet).keys() == {"replica", "persistence"})
        stream.release()
        until(lambda: not troubles(fleet), timeout=60, what="the replica to count again")


def test_a_failover_that_loses_the_last_writes_and_silences_every_connection_repeats_nothing(tmp_path):
    with Fleet(tmp_path, env=PATIENT) as fleet, Relay(fleet.port) as stream, Relay(fleet.port) as front:
        replica = add_replica(fleet, through=stream.port)
        fleet.env["REDIS_URL"], fleet.app = front.url, ready.create_app(front.url)
        fleet.start_worker("threads", 4)
        run = start_batch(fleet, 120, {"hold": "go"})
        await_count(fleet, 4)
        stream.hold()
        fleet.release("go")
        until(lambda: orchestrator.progress(run).completed >= 4, what="outcomes that the replica lacks")
        with ThreadPoolExecutor() as caller:
            result = caller.submit(run.get, timeout=120)
            until(lambda: fleet.client.pubsub_channels(f"*{run.id}"))
            replica.client.replicaof("NO", "ONE")
            old, fleet.client, fleet.port = fleet.redis, replica.client, replica.port
            add_replica(fleet)
            front.silence(replica.port)
            fleet.kill(old)
            assert result.result() == {"count": 120}
        assert finish_batch(fleet, run, 120) == {}
