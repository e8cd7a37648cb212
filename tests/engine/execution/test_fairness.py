"""Who gets a slot. The test is the one worker, and its tasks are counted rather than timed."""

from collections import Counter

import pytest
from celery import shared_task

import orchestrator
from orchestrator import celery_internals
from orchestrator.engine.execution import batching
from orchestrator.engine.execution.driver import dispatch, fire_timers
from orchestrator.engine.records.measuring import measure
from orchestrator.engine.runtime.routing import Router
from orchestrator.store.workers import Profile
from orchestrator.testing import pump
from tests.support import tasks  # noqa: F401
from tests.support.conductor import defined, fan_out, fork, simple, sub, wait, work, workflow
from tests.support.fleet import Fleet
from tests.support.waiting import until

SLOTS = 4
calls = []


@shared_task(name="turn")
def turn(key="batch", **_):
    calls.append(key)


SMALL = workflow(
    simple("turn", "first", key="small"),
    fork(*(simple("turn", ref, key="small") for ref in "abc")),
    simple("turn", "last", key="small"),
    name="small",
)


class Hand:
    """Delivers messages one at a time."""

    def __init__(self, fleet):
        self.fleet, self.engine = fleet, fleet.app.orchestrator
        self.pump, self.messages, self.longest = pump.Pump(self.engine), 0, 0

    def work(self, is_enough=lambda: False):
        while not is_enough():
            self.longest = max(self.longest, self.fleet.client.llen("celery"))
            if message := self.pump._broker.default_channel.basic_get("celery", no_ack=True):
                self.messages += 1
                celery_internals.run_message(self.fleet.app, message)
            elif not self.tick():
                return

    def tick(self, seconds=0):
        self.engine.connection.skew += seconds * 1000
        reply = fire_timers(self.engine)
        dispatch(self.engine, reply.sends)
        return bool(reply.sends) or (reply.has_more and (self.tick() or True))


@pytest.fixture(scope="module")
def unstaffed(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fairness")) as fleet:
        yield fleet


@pytest.fixture
def hand(unstaffed, monkeypatch):
    """Each message runs one task, as if every task were slow."""
    unstaffed.use().client.flushall()
    calls.clear()
    monkeypatch.setattr(pump, "SLOTS", SLOTS)
    monkeypatch.setattr("orchestrator.engine.interpreter.advance.SLICE_SECONDS", 600)
    pace(monkeypatch, slice=0, message=0)
    hand = Hand(unstaffed)
    yield hand
    hand.pump.close()


def pace(monkeypatch, slice, message):
    monkeypatch.setattr(batching, "SLICE_SECONDS", slice)
    for name in ("_MESSAGE_SECONDS", "_QUICK_SECONDS"):
        monkeypatch.setattr(batching, name, message)


def flat(width, **policy):
    return workflow(fan_out("turn", [{}] * width, **policy), name="batch")


def nested(hand):
    inner = workflow(fan_out("turn", [{}] * 30), name="inner")
    return [hand.fleet.start(workflow(fork(*(sub(f"child{n}", inner) for n in range(4)))))]


def woken(hand):
    run = hand.fleet.start(workflow(fork(*([wait(f"w{n}", "1h"), simple("turn", f"t{n}")] for n in range(120)))))
    hand.work()
    while hand.tick(3601):
        pass
    return [run]


def resumed(hand):
    run = hand.fleet.start(workflow(fork(*(simple("turn", f"t{n}") for n in range(100)))))
    hand.work(lambda: calls)
    orchestrator.pause(run.id)
    hand.work()
    orchestrator.resume(run.id)
    return [run]


def retried(hand):
    run = hand.fleet.start(workflow(fork(*(simple("turn", f"t{n}") for n in range(100)))))
    hand.work(lambda: calls)
    orchestrator.cancel(run.id)
    hand.work()
    return [orchestrator.retry(run.id)]


def let_through(hand):
    limit = {"rateLimitPerFrequency": 50, "rateLimitFrequencyInSeconds": 3600}
    run = hand.fleet.start(workflow(fork(*(defined(simple("turn", f"t{n}"), **limit) for n in range(100)))))
    hand.work()
    hand.tick(3700)
    return [run]


def batches(hand):
    return [hand.fleet.start(flat(101)) for _ in range(2)]


def starts(hand):
    return [hand.fleet.start(workflow(simple("turn"), name="batch")) for _ in range(150)]


@pytest.mark.parametrize("load", [nested, woken, resumed, retried, let_through, batches, starts])
def test_a_small_run_waits_a_few_turns_and_the_queue_stays_short(hand, load):
    runs = load(hand)
    calls.clear()
    hand.work(lambda: len(calls) == 5)
    small = hand.fleet.start(SMALL)
    hand.work(small.ready)
    # Each of its three stages waits for one window of messages, and each branch for a round of the backlog.
    assert calls.count("small") == 5 and len(calls) <= 10 + 7 * SLOTS
    hand.work()
    assert all(run.successful() for run in runs) and hand.longest == SLOTS
    assert not hand.fleet.leaks()


def test_runs_share_the_slots_evenly_whatever_their_shapes(hand):
    keyed = [[{"key": key}] * width for key, width in [("wide", 500), ("narrow", 60), ("late", 200)]]
    for items in keyed[:2]:
        hand.fleet.start(workflow(fan_out("turn", items)))
    hand.work(lambda: len(calls) == 20)
    hand.fleet.start(workflow(fan_out("turn", keyed[2])))
    hand.work(lambda: len(calls) == 100)
    assert Counter(calls[40:]) == pytest.approx({"wide": 20, "narrow": 20, "late": 20}, abs=1)


def test_a_stream_of_starts_is_not_held_to_the_pace_of_a_batch(hand):
    hand.fleet.start(flat(500))
    hand.work(lambda: calls)
    runs = [hand.fleet.start(workflow(simple("turn", key="checkout"), name="checkout")) for _ in range(40)]
    hand.work(runs[-1].ready)
    assert 0 < calls[calls.index("checkout") :].count("batch") <= 40 / SLOTS + 1


def test_a_higher_priority_takes_every_slot_from_a_lower(hand):
    low = hand.fleet.start(workflow(fan_out("turn", [{"key": "low"}] * 20)), priority=9)
    hand.work(lambda: calls)
    hand.fleet.start(workflow(fan_out("turn", [{"key": "high"}] * 20)), priority=0)
    hand.work(low.ready)
    assert calls == ["low"] + ["high"] * 20 + ["low"] * 19


@pytest.mark.parametrize("slice", [0, 600])
def test_quick_steps_of_many_runs_share_a_message(hand, monkeypatch, slice):
    pace(monkeypatch, slice, message=600)
    runs = [hand.fleet.start(SMALL) for _ in range(30)]
    hand.work()
    assert all(run.successful() for run in runs) and len(calls) == 150
    assert hand.messages <= 6 * SLOTS and not hand.fleet.leaks()


def test_each_slow_branch_of_a_narrow_fork_has_a_message_of_its_own(hand, monkeypatch):
    pace(monkeypatch, slice=600, message=600)
    monkeypatch.setattr(batching, "_QUICK_SECONDS", 0)
    run = hand.fleet.start(flat(20))
    hand.work()
    assert run.successful() and hand.messages == 22


def test_a_fork_that_fits_goes_out_whole_although_its_routes_window_was_forgotten(hand, monkeypatch):
    pace(monkeypatch, slice=600, message=600)
    run = hand.fleet.start(SMALL)
    hand.fleet.client.delete("orchestrator:routes")
    hand.work()
    assert run.successful() and (hand.messages, hand.longest) == (5, 3)


@pytest.mark.parametrize(("width", "messages"), [(SLOTS, 1 + SLOTS + 1), (SLOTS + 1, 1 + SLOTS)])
def test_a_join_has_a_message_unless_its_fork_was_too_wide_for_the_slots(hand, monkeypatch, width, messages):
    pace(monkeypatch, slice=600, message=600)
    run = hand.fleet.start(workflow(simple("turn"), fan_out("turn", [{}] * width), simple("turn", "last")))
    hand.work()
    assert run.successful() and hand.messages == messages and not hand.fleet.leaks()


def test_a_step_that_fails_in_another_runs_message_fails_its_own_run(hand, monkeypatch):
    pace(monkeypatch, slice=600, message=600)
    runs = [hand.fleet.start(workflow(simple("boom" if n % 2 else "turn", "step"))) for n in range(12)]
    hand.work()
    assert [run.state for run in runs] == ["SUCCESS", "FAILURE"] * 6


def test_a_damaged_lane_in_the_backlog_holds_up_no_other_run(hand, monkeypatch):
    pace(monkeypatch, slice=600, message=600)
    runs = [hand.fleet.start(SMALL) for _ in range(9)]
    hand.fleet.client.hset(f"orchestrator:run:{runs.pop(6).id}", "l:0", "{")
    hand.work()
    assert all(run.successful() for run in runs)


def test_a_start_expires_in_the_backlog(hand):
    runs = [hand.fleet.start(SMALL, expires=60 if n == 7 else None) for n in range(8)]
    hand.tick(61)
    hand.work()
    assert [hand.fleet.record(run)["status"] for run in runs] == ["COMPLETED"] * 7 + ["TERMINATED"]


def test_the_like_branches_of_a_nested_fork_are_opened_as_they_are_taken(hand):
    run = hand.fleet.start(workflow(fork(sub("child", flat(60)))))
    hand.work(lambda: calls)
    assert hand.fleet.client.zcard(f"orchestrator:live:{run.id}") <= 2 + 2 * SLOTS
    orchestrator.cancel(run.id)
    hand.work()
    assert len(calls) == 1 and not hand.fleet.leaks()
    orchestrator.retry(run.id)
    hand.work()
    assert run.successful() and len(calls) == 60


def test_a_throttled_wide_fork_keeps_the_limiters_line_short(hand):
    orchestrator.register(
        {"name": "turn", "retryCount": 0, "rateLimitPerFrequency": 5, "rateLimitFrequencyInSeconds": 600}
    )
    hand.fleet.start(flat(500))
    hand.work()
    assert len(calls) == 5 and SLOTS <= hand.fleet.client.zcard("orchestrator:gate:waiting:turn") <= 3 * SLOTS


def test_a_window_that_grows_past_one_calls_work_is_filled(hand):
    hand.fleet.start(flat(2000))
    hand.work(lambda: calls)
    dispatch(hand.engine, hand.engine.store.resize({hand.engine.router.route(): 600}, 60_000).sends)
    hand.work(lambda: hand.fleet.client.llen("celery") == 600 or len(calls) > 600)
    assert hand.fleet.client.llen("celery") == 600


def test_a_window_that_grows_under_many_forks_takes_no_long_call_and_strands_none(hand, monkeypatch):
    runs = [hand.fleet.start(flat(120)) for _ in range(12)]

    def admitted():
        return [hand.fleet.client.zcard(f"orchestrator:live:{run.id}") - 1 for run in runs]

    hand.work(lambda: all(admitted()))
    before = sum(admitted())
    dispatch(hand.engine, hand.engine.store.resize({hand.engine.router.route(): 100}, 60_000).sends)
    assert 0 < sum(admitted()) - before <= 256 + 104  # a batch, and one for each lane that has left the backlog
    pace(monkeypatch, slice=600, message=600)
    hand.work()
    assert all(run.successful() for run in runs)


def test_what_waits_is_counted_wherever_it_waits(hand):
    for definition in (flat(300), flat(200, maxParallelism=50), flat(30)):
        hand.fleet.start(definition)
    hand.work(lambda: len(calls) == 1)
    assert measure(hand.engine).queues["celery"].waiting == 299 + 50 + 30


@pytest.mark.parametrize(
    ("fleet", "window"), [([], 0), ([(8, 32)], 8), ([(8, 0), (2, 0)], 10), ([(8, 32), (2, 8), (2, 8)], 41)]
)
def test_busy_workers_cannot_prefetch_a_whole_window(hand, fleet, window):
    router = Router(hand.fleet.app, hand.engine.workers)
    for number, (slots, reserve) in enumerate(fleet):
        hand.engine.workers.heartbeat(f"w/{number}", 60_000, Profile("w", ["celery"], slots, [], reserve=reserve))
    assert router.windows([router.route()]) == {router.route(): window}


def test_a_worker_that_joins_is_used_before_any_branch_ends(bare_fleet):
    run = bare_fleet.start(workflow(fan_out("work", [{"key": "held", "hold": "go"}] * 150)))
    for slots, prefetch, running in (2, 1, 2), (6, 3, 8):
        bare_fleet.start_worker("threads", slots, f"--prefetch-multiplier={prefetch}")
        until(lambda running=running: bare_fleet.starts()["held"] == running)
    assert sorted(worker.reserve for worker in bare_fleet.app.orchestrator.workers.live()) == [0, 12]
    bare_fleet.release("go")
    assert bare_fleet.finish(run)["status"] == "COMPLETED"


def test_terminating_a_run_spares_the_run_that_its_message_has_gone_on_to(bare_fleet):
    fleet = bare_fleet
    first = fleet.start(workflow(simple("echo"), wait("approval")))
    others = [fleet.start(workflow(work(key, hold="go"))) for key in "ab"]
    worker = fleet.start_worker("prefork", 1, include="tests.support.long_messages")
    until(fleet.starts)
    assert [claim.split()[-1].decode() for claim in fleet.client.hkeys(*fleet.client.keys("*:claims:*"))] == [first.id]
    assert fleet.app.control.revoke(first.id, terminate=True, reply=True, destination=[worker.name], timeout=60)
    assert fleet.finish(first)["status"] == "TERMINATED"
    fleet.release("go")
    assert [fleet.finish(run)["status"] for run in others] == ["COMPLETED"] * 2
    assert fleet.starts() == {"a": 1, "b": 1}
