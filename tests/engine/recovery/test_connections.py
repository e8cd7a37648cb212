"""Connections to Redis that break before a write, or after it."""

import re
from collections import Counter

import pytest

import orchestrator
from orchestrator import ready
from orchestrator.store import scripts
from tests.engine.recovery.proxy import Break, proxying
from tests.engine.recovery.runs import LEASE, await_quiet, await_redis_time, finish_batch, start_batch
from tests.support.conductor import defined, fork, simple, work, workflow

SHORTCUT = scripts.script("shortcut").sha + rb"(?:\s+\S+){8}"  # up to its lane


@pytest.fixture(scope="module")
def module_proxy(module_fleet):
    with proxying(module_fleet) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet, module_proxy):
    module_fleet.start_worker(env={"REDIS_URL": module_proxy.url})
    return module_fleet


@pytest.fixture
def proxy(module_proxy):
    yield module_proxy
    module_proxy.mend()


def break_each_first_try(proxy, how):
    """Break every claim and commit, and let its repeat through. Returns those that were broken."""
    broken = set()

    def judge(request):
        transition = tuple(re.findall(rb'"(?:claim|lane|type)":"[^"]*"|' + SHORTCUT, request))
        if b"EVALSHA" in request and transition and transition not in broken:
            broken.add(transition)
            return how
        return None

    proxy.judge = judge
    return broken


@pytest.mark.parametrize("how", [Break.REQUEST, Break.REPLY], ids=["before the write", "only the reply"])
class TestABranchIsCountedOnceWhenTheConnectionIsCut:
    def test_in_a_static_fork(self, fleet, proxy, how):
        broken = break_each_first_try(proxy, how)
        limited = defined(work("c"), concurrentExecLimit=1, timeoutSeconds=60)
        record = fleet.run(workflow(fork(work("a"), [work("b"), limited]), work("d")))
        await_quiet(fleet)
        assert record["output"] == {"key": "d"}
        assert [task["status"] for task in record["tasks"]] == ["COMPLETED"] * 6
        assert fleet.starts() == Counter("abcd")
        assert len(broken) >= 10

    def test_in_a_wide_fork(self, fleet, proxy, how):
        broken = break_each_first_try(proxy, how)
        assert finish_batch(fleet, start_batch(fleet, 120), 120) == {}
        assert len(broken) >= 120


def test_a_heartbeat_connection_that_falls_silent_does_not_cost_a_worker_its_steps(fleet, proxy):
    witness = fleet.start_worker("threads", 1, "-Q", "elsewhere")
    run = fleet.start(workflow(work("a", hold="go")))
    fleet.await_starts("a")
    assert proxy.break_once(Break.SILENCE, '"worker"', '"lease"').wait(30)
    await_redis_time(fleet, LEASE + 1.5)
    fleet.release("go")
    assert run.get(timeout=60) == {"key": "a"}
    fleet.kill(witness)
    assert fleet.starts() == {"a": 1}


class TestACallerWhoseReplyIsLost:
    @pytest.fixture
    def caller(self, fleet, proxy):
        return ready.create_app(proxy.url)

    def test_starts_one_run(self, fleet, proxy, caller):
        orchestrator.start_workflow.delay(workflow(simple("echo"))).get(timeout=30)  # so that Redis has the script
        broken = proxy.break_once(Break.REPLY, "fingerprint")
        run = orchestrator.start_workflow.delay(workflow(work("a")))
        assert broken.is_set()
        assert run.get(timeout=30) == {"key": "a"}
        assert fleet.starts() == {"a": 1}

    def test_retries_a_run_once_and_is_not_refused(self, fleet, proxy, caller):
        run = orchestrator.start_workflow.delay(workflow(work("a", fail=2)))
        run.get(timeout=30, propagate=False)
        orchestrator.retry(run.id).get(timeout=30, propagate=False)  # so that Redis has the script
        broken = proxy.break_once(Break.REPLY, run.id, '"route"')
        assert orchestrator.retry(run.id).get(timeout=30) == {"key": "a"}
        assert broken.is_set()
        assert fleet.starts() == {"a": 3}
