"""The store's transitions in any order, on a run of one fork and others beside it. The test plays the interpreter."""

from collections import Counter
from itertools import count

from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from orchestrator.record import Remedy
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, ClaimId
from orchestrator.store.format.records import Repair
from orchestrator.store.format.states import Event, Limiter, StoredFork
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Claimed, Commit, Ended, NewRun, Ready, RunEnding, Running, StillRunning, Waiting
from orchestrator.store.transitions import Repairs, flatten

RUN, FORK, ROUTE, MINUTE = "run", "0.1", '{"queue":"celery"}', 60_000
PICK = st.sampled_from([1, 0, 2, 3, 4, 5])
GATEWAY = Limiter(name="gateway", concurrency=1)


def onward(kind, target, **details):
    return kind(target=target, route=ROUTE, label="step", **details)


class OneFork(RuleBasedStateMachine):
    def __init__(self, fleet, seen):
        super().__init__()
        fleet.client.flushall()
        self.fleet, self.client, self.store, self.seen = fleet, fleet.client, fleet.app.orchestrator.store, seen
        self.reader, self.numbers = RunReader(self.store, RUN), count()
        self.sent, self.undelivered, self.others = [], [], []
        self.working = {}  # by claim, the lane as that claim knows it
        self.completions, self.is_paused = Counter(), False

    def note(self, reply, claim=None):
        self.sent += [(send.run, send.target) for send in reply.sends]
        self.undelivered += [(send.run, send.target) for send in reply.sends]
        if isinstance(reply.result, Claimed):
            self.working[claim] = reply.result.lane
        return reply.result

    def lanes(self):
        names = [MAIN_LANE, *(ids.branch(FORK, index) for index in range(self.policy["width"]))]
        return {name: lane for name, lane in zip(names, self.reader.get_many(fields.LANE, names), strict=True) if lane}

    def all_lanes(self):
        """By ref."""
        others = {f"{run}~{MAIN_LANE}": self.store.inspect(run, MAIN_LANE) for run in self.others}
        return {f"{RUN}~{name}": lane for name, lane in self.lanes().items()} | others

    def refs(self, key):
        return {one.decode() for one in self.client.zrange(f"orchestrator:{key}", 0, -1)}

    def stored(self):
        return self.client.hgetall(f"orchestrator:run:{RUN}")

    def members(self, key):
        return {one.rpartition("~")[2] for one in self.refs(key) if one != f"~{ROUTE}"}

    @initialize(
        width=st.sampled_from([3, 6, 4, 2, 1, 0]),
        limit=st.integers(0, 2),
        compete=st.booleans(),
        fail_fast=st.booleans(),
        is_wide=st.booleans(),
        window=st.sampled_from([1, 2, 9]),
        is_forked=st.sampled_from([True, True, True, False]),
        is_limited=st.booleans(),
        is_cancelled=st.sampled_from([False, False, False, True]),
    )
    def start(self, window, is_forked, is_limited, is_cancelled, **policy):
        self.is_limited, self.policy, self.widest = is_limited, policy, 0
        self.resize(window)
        self.create(RUN)
        if is_forked:
            self.commit(0, "done", take=None, is_repeated=False)
        self.cancel(is_cancelled)

    def create(self, run):
        new = NewRun(run=run, names=["test"], fingerprint="f", result_key=run, route=ROUTE, label="test", writes=0)
        assert self.note(self.store.create(new, {})) is None

    @rule()
    def start_another(self):
        if len(self.others) < 3:
            self.others.append(f"other{len(self.others)}")
            self.create(self.others[-1])

    @rule(window=st.sampled_from([1, 2, 3]))
    def resize(self, window):
        self.window, self.widest = window, max(window, self.widest)
        self.note(self.store.resize({ROUTE: window}, MINUTE))

    @rule()
    def lose_every_message(self):
        self.undelivered = []
        self.note(self.store.resend(ROUTE, self.store.connection.now() + 1000 * MINUTE, MINUTE))

    @rule(pick=PICK)
    def deliver(self, pick):
        if self.undelivered:
            self.claim(*self.undelivered.pop(pick % len(self.undelivered)))

    @rule(pick=PICK)
    def deliver_a_copy(self, pick):
        self.claim(*self.sent[pick % len(self.sent)])

    def claim(self, run, target):
        claim = ClaimId(f"worker/{next(self.numbers)}", 1, 1, "message")
        before = self.store.inspect(run, ids.lane_of(target))
        is_held = run == RUN and self.is_paused and not any(event.kind == "cancel" for event in before.events)
        result = self.note(self.store.claim(run, target, str(claim)), claim)
        assert isinstance(result, Claimed) == (before.state == "ready" and before.target == target and not is_held)

    def next_commit(self, lane, wish):
        """The parts of a commit that the interpreter would make, and its payloads."""
        kinds, fork = [event.kind for event in lane.events], self.reader.get(fields.FORK, FORK)
        if lane.run != RUN:
            ending = RunEnding(workflow="test", status="COMPLETED")
            return {"move": Ended(outcome="done", ending=ending)}, ["COMPLETED"]
        if lane.id != MAIN_LANE and self.is_limited and not lane.limiter:
            return {"move": onward(Running, f"{lane.id}.7", limiter=GATEWAY)}, []
        if lane.id != MAIN_LANE:
            return {
                "move": {
                    "done": Ended(outcome="done"),
                    "failed": Ended(outcome="failed"),
                    "deferred": Ended(outcome="deferred"),
                    "step": onward(Ready, f"{lane.id}.5"),
                    "sleep": onward(Waiting, f"{lane.id}.6", wake=self.store.connection.now() + MINUTE),
                }[wish]
            }, []
        join = onward(Waiting, FORK, awaits=FORK)
        if "cancel" in kinds:
            status = "TERMINATED"
        elif fork is None:
            opens = StoredFork(position=FORK, state="open", **self.policy)
            return {"move": join, "opens": opens, "writes": 1}, flatten(fields.FIRST_ROUTES.write(FORK, [(ROUTE, "a")]))
        elif "retry" in kinds:
            return {"move": join, "reopens": [FORK]}, []
        else:
            assert fork.is_over, "the JOIN was sent early"
            status = "FAILED" if fork.failed else "COMPLETED"
            assert status == "FAILED" or fork.done == (min(1, fork.width) if fork.compete else fork.width)
        ending = RunEnding(workflow="test", status=status)
        move = Ended(outcome="done" if status == "COMPLETED" else "failed", ending=ending)
        return {"move": move, "cancels": [FORK]}, [status]

    @rule(
        pick=PICK,
        wish=st.sampled_from(["deferred", "done", "failed", "step", "sleep"]),
        take=st.sampled_from(["near", "next", None]),
        is_repeated=st.booleans(),
    )
    def commit(self, pick, wish, take, is_repeated):
        for _ in range(3 - len(self.working)):
            self.deliver(pick)
        if not self.working:
            return
        claim = list(self.working)[pick % len(self.working)]
        lane, before = self.working.pop(claim), self.stored()
        has_lane = self.store.inspect(lane.run, lane.id).claim == str(claim)
        parts, payloads = self.next_commit(lane, wish) if has_lane else ({"move": Ended(outcome="done")}, [])
        parts |= {"take": ROUTE if take else "", "yields": take == "next"}
        request = Commit(run=lane.run, lane=lane.id, turn=lane.turn, claim=str(claim), **parts)
        result = self.note(self.store.commit(request, payloads), claim)
        self.seen[type(result).__name__] += 1
        if not has_lane:
            assert self.stored() == before, "a stale commit changed the run"
            self.note(self.store.abandon(claim))
            return
        going_on = result.lane if isinstance(result, Claimed) else lane if isinstance(result, StillRunning) else None
        assert not (self.is_paused and going_on and going_on.run == RUN), "a step began in a pause"
        self.seen["changed runs"] += bool(going_on and going_on.run != lane.run)
        self.is_paused &= lane.run != RUN or getattr(request.move, "ending", None) is None
        self.completions[lane.run, lane.id] += getattr(request.move, "outcome", None) == "done"
        if isinstance(result, StillRunning):
            lane.turn, lane.limiter, self.working[claim] = result.turn, GATEWAY, lane
        if is_repeated:  # as when its answer is lost
            after, again = self.stored(), self.store.commit(request, payloads)
            assert (self.stored(), again.sends) == (after, [])
            assert isinstance(again.result, Claimed) == (claim in self.working)

    @rule(pick=PICK, comes_back=st.booleans())
    def die(self, pick, comes_back):
        """One that was only thought dead comes back to commit."""
        if self.working:
            claim = list(self.working)[pick % len(self.working)]
            self.note(self.store.abandon(claim, has_died=True))
            if not comes_back:
                del self.working[claim]

    @rule()
    def tick(self):
        self.store.connection.skew += 2 * MINUTE
        self.note(self.store.tick())

    @rule(is_meant=st.sampled_from([True, False, False]))
    def cancel(self, is_meant):
        if is_meant:
            self.note(self.store.interrupt(RUN, MAIN_LANE, Event(kind="cancel", reason="asked"), {}))

    @rule()
    def retry(self):
        has_failed = self.lanes()[MAIN_LANE].state == "failed"
        assert self.note(self.store.retry(RUN, ROUTE, "test", False)) == has_failed
        self.seen["retried"] += has_failed

    @rule(wants_pause=st.booleans())
    def pause_or_resume(self, wants_pause):
        is_due = wants_pause != self.is_paused and not self.lanes()[MAIN_LANE].is_over
        assert self.note(self.store.switch(RUN, "PAUSED" if wants_pause else "RUNNING")) == is_due
        self.is_paused ^= is_due

    @rule()
    def delete_too_early(self):
        if not self.lanes()[MAIN_LANE].is_over:
            before = self.stored()
            assert (self.store.delete(RUN), self.stored()) == ("live", before)

    @rule(turns_ago=st.sampled_from([0, 1]))
    def repair(self, turns_ago):
        main, repairs = self.lanes()[MAIN_LANE], {"0#0": Repair(Remedy.SKIPPED)}
        is_due = main.state == "failed" and not turns_ago
        assert self.note(self.store.retry(RUN, ROUTE, "test", False, Repairs(main.turn - turns_ago, repairs))) == is_due
        accepted = {f"u:{retry}:0#0".encode() for retry in self.reader.get(fields.REPAIRING_RETRIES) or ()}
        assert {name for name in self.stored() if name.startswith(b"u:")} == accepted
        self.seen["repaired"] += is_due

    @invariant()
    def the_counts_are_those_of_the_branches(self):
        """None records a step here, so each stands for one."""
        fork, counts = self.reader.get(fields.FORK, FORK), self.reader.require(fields.COUNTS)
        states = Counter(lane.state for name, lane in self.lanes().items() if name != MAIN_LANE)
        assert (counts.total, counts.completed) == (fork.width if fork else 0, states["done"])
        assert counts.failed == states["failed"] + states["deferred"]
        assert not (fork and fork.is_over) or counts.total == counts.completed + counts.failed + counts.cancelled
        assert counts.cancelled >= states["cancelled"]

    @invariant()
    def every_lane_has_someone_to_move_it(self):
        lanes = self.lanes()
        for lane in lanes.values():
            self.seen[lane.state] += 1
            assert lane.state != "running" or lane.claim in map(str, self.working)
            assert lane.state != "paused" or self.is_paused
        assert self.members(f"paused:{RUN}") == {name for name, lane in lanes.items() if lane.state == "paused"}
        assert self.members("timers") == {name for name, lane in lanes.items() if lane.wake}
        assert self.members(f"live:{RUN}") == {name for name, lane in lanes.items() if not lane.is_over}

    @invariant()
    def a_ready_lane_has_a_message_or_is_behind_a_full_window(self):
        ready = {ref: lane for ref, lane in self.all_lanes().items() if lane.state == "ready"}
        sent, parked = self.refs(f"ready:{ROUTE}"), self.refs(f"backlog:{ROUTE}")
        assert (sent, parked) == (ready.keys() - parked, {ref for ref, lane in ready.items() if lane.is_parked})
        assert all((ref.partition("~")[0], ready[ref].target) in self.undelivered for ref in sent)
        assert not parked or len(sent) >= self.window or f"~{ROUTE}" in self.refs("timers")
        assert sum(not (ready[ref].events or ready[ref].target == FORK) for ref in sent) <= self.widest
        assert parked or not self.refs(f"turns:{ROUTE}")
        self.seen["parked"] += len(parked)

    @invariant()
    def a_wide_fork_with_more_to_admit_has_a_branch_held_up(self):
        fork, (_, *branches) = self.reader.get(fields.FORK, FORK), self.lanes().values()
        if fork and fork.is_wide and not fork.is_over:
            assert fork.held_up == sum(lane.is_parked or lane.state in ("throttled", "paused") for lane in branches)
            assert fork.held_up or fork.next == fork.width or fork.active == fork.limit

    @invariant()
    def the_fork_counts_its_branches_and_keeps_its_limits(self):
        fork, (main, *branches) = self.reader.get(fields.FORK, FORK), self.lanes().values()
        live = sum(not lane.is_over for lane in branches)
        assert max(self.completions.values(), default=0) <= 1, "a lane that had completed ran again"
        assert sum(lane.state == "running" and lane.limiter is not None for lane in branches) <= GATEWAY.concurrency
        assert self.reader.get(fields.STATUS).is_live != main.is_over
        if fork:
            assert fork.done == sum(lane.state == "done" for lane in branches)
            assert live == (0 if fork.is_over else fork.active) <= (fork.limit or fork.width)
            assert fork.is_over or not main.is_over

    def teardown(self):
        """However it got here, the run ends once everything works, and leaves nothing behind."""
        if self.sent:
            self.pause_or_resume(wants_pause=False)
        for _ in range(100 if self.sent else 0):
            if all(lane.is_over for lane in self.all_lanes().values()) and not self.working:
                self.tick()
                assert not self.fleet.leaks()
                assert [self.store.delete(RUN), self.store.delete(RUN)] == ["ended", "deleted"]
                for run, target in self.undelivered:
                    assert not isinstance(self.store.claim(run, target, "late/0 1 1 message").result, Claimed)
                assert self.client.keys(f"*:{RUN}") == [f"orchestrator:deleted:{RUN}".encode()]
                return
            self.commit(0, "done", take="near", is_repeated=False)
            self.tick()
        assert not self.sent, "the run hangs"


def test_no_order_of_transitions_loses_repeats_or_leaks_a_branch(bare_fleet):
    seen = Counter()
    quick = settings(max_examples=120, stateful_step_count=40, derandomize=True, database=None, deadline=None)
    quick = settings(quick, phases=[Phase.generate])  # shrinking would outlast the test's time limit
    run_state_machine_as_test(lambda: OneFork(bare_fleet, seen), settings=quick)
    reached = {
        "throttled",
        "parked",
        "changed runs",
        "cancelled",
        "deferred",
        "retried",
        "paused",
        "repaired",
        "Claimed",
        "ClaimLost",
        "StillRunning",
    }
    more = settings(quick, max_examples=40, derandomize=False)
    for number in range(25):  # Hypothesis draws on the constants in our source, so any change there moves its path
        if not reached <= set(+seen):
            run_state_machine_as_test(seed(number)(lambda: OneFork(bare_fleet, seen)), settings=more)
    assert reached <= set(+seen)
