"""What a plan should do, by the manual, one step at a time. It shares no code with the engine.

Each part is a generator that takes a value and returns one. It yields when it fails, and is resumed by an operator's
retry, which is thereby bound to go on from where the run stopped.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.oracle.plans import FAIL, HANG, OK, Child, Fan, Fork, Leave, Loop, Repeat, Skip, Step, Try

STATUSES = {OK: "COMPLETED", FAIL: "FAILED", HANG: "TIMED_OUT"}


def leaves(value):
    """The numbers in a value, in order. Formats give the same numbers in different shapes."""
    if isinstance(value, dict) and "value" in value:  # a task's whole output
        return leaves(value["value"])
    if isinstance(value, dict | list):
        return [leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in leaves(inner)]
    return [] if value is None else [value]


def answer(name, seen):
    """What a task gives. It depends on all that the task saw, so a wrong value anywhere reaches the run's output."""
    return zlib.crc32(repr((name, leaves(seen))).encode()) // 7


class Failure(NamedTuple):
    outcome: str
    ends_run: bool = False


class Left(Exception):
    def __init__(self, how, value):
        self.how, self.value = how, value


@dataclass
class Deferred:
    """A permissive part that has failed."""

    part: object
    rest: object  # its generator
    failure: Failure
    round: int


@dataclass
class Lane:
    of_ended_branches: list[Deferred]  # shared by all lanes of a run
    deferred: list[Deferred] = field(default_factory=list)
    of_its_forks: list[Deferred] = field(default_factory=list)


def resume(generator):
    """Go on to the next failure or to the end, and return the failure and the result."""
    try:
        return next(generator), None
    except StopIteration as end:
        return None, end.value


def combined(failures):
    return Failure(HANG if all(one.outcome == HANG for one in failures) else FAIL)


class Interpreter:
    def __init__(self, plan, dialect, given):
        self.pipes = dialect == "serverless"  # whether a pass or a case hands its result to what follows
        self.calls, self.attempts, self.counts = Counter(), Counter(), Counter()
        self.round = 0
        self._run = self.run(plan, given)

    def finish(self):
        """Run, or retry, and return the run's status and its output."""
        self.round += 1
        failure, output = resume(self._run)
        return STATUSES[failure.outcome if failure else OK], output

    def run(self, body, value):
        lane = Lane([])
        main = self.main_lane(body, value, lane)
        while True:
            failure, output = resume(main)
            if not failure:
                return output
            yield failure._replace(ends_run=False)
            self.run_again(lane.of_ended_branches)

    def main_lane(self, body, value, lane):
        try:
            value = yield from self.sequence(body, value, lane)
        except Left as left:
            return left.value
        while self.run_again(lane.deferred) or lane.of_ended_branches:
            yield combined([one.failure for one in lane.deferred + lane.of_ended_branches])
        return value

    def run_again(self, deferred):
        """Take up the parts that failed before the last retry, and return those that remain."""
        for one in [one for one in deferred if one.round < self.round]:
            one.failure, _ = resume(one.rest)
            one.round = self.round
            if not one.failure:
                deferred.remove(one)
        return deferred

    def sequence(self, body, value, lane):
        try:
            for part in body:
                value = yield from getattr(self, _METHODS[type(part)])(part, value, lane)
        except Left as left:
            if left.how == "end":
                raise
            return left.value
        return value

    def call(self, name, seen, outcome):
        self.calls[name, *leaves(seen)] += 1
        self.attempts[name, STATUSES[outcome]] += 1

    def excuse(self, name, outcome):
        self.attempts -= Counter([(name, STATUSES[outcome])])
        self.attempts[name, "COMPLETED_WITH_ERRORS"] += 1

    def attempts_of(self, step, value):
        while True:
            for _ in range(step.retries + 1):
                outcome = (step.outcomes[self.counts[step.name] :] or [OK])[0]
                self.counts[step.name] += 1
                self.call(step.name, value, outcome)
                if outcome == OK:
                    return answer(step.name, value)
                if ends_run := outcome == HANG and step.timeout_ends_run:
                    break
            yield Failure(outcome, ends_run)

    def step(self, step, value, lane):
        attempts = self.attempts_of(step, value)
        while True:
            failure, result = resume(attempts)
            if failure and (failure.ends_run or not step.tolerance):
                yield failure
            elif step.tolerance == "permissive":
                lane.deferred += [Deferred(step, attempts, failure, self.round)] if failure else []
                return value
            else:
                if failure:
                    self.excuse(step.name, failure.outcome)
                return result

    def child(self, child, value, lane):
        run = self.run(child.body, value)
        if not child.tolerance:
            return (yield from run)
        failure, _ = resume(run)
        if failure and child.tolerance == "permissive":
            lane.deferred.append(Deferred(child, run, failure, self.round))
        return value

    def branch(self, body, value, lane):
        """Returns what the JOIN will hold for it, and its permissive parts that have failed."""
        value = yield from self.sequence(body, value, lane)
        lane.of_ended_branches += self.run_again(lane.deferred)
        is_permissive = getattr(body[-1], "tolerance", None) == "permissive"
        return answer(body[-1].name, value) if is_permissive else value, lane.deferred + lane.of_its_forks

    def fork(self, fork, value, lane):
        order = fork.order[:1] if fork.policy == "compete" else fork.order
        going = {index: self.branch(fork.branches[index], value, Lane(lane.of_ended_branches)) for index in order}
        results, deferred, named = {}, [], []
        while True:
            failures = []
            for index, branch in list(going.items()):
                failure, ended = resume(branch)
                if not failure:
                    del going[index]
                    results[index] = ended[0]
                    deferred += ended[1]
                    named += [one for one in deferred if one.part is fork.branches[index][-1]]
                    continue
                failures.append(failure)
                if fork.policy != "finish" or failure.ends_run:
                    break
            if failures and (fork.policy != "finish" or failures[-1].ends_run):
                yield failures[-1]
            elif failures or any(one.failure for one in named):
                yield combined(failures + [one.failure for one in deferred if one.failure])
            else:
                lane.of_its_forks += deferred
                return [results[index] for index in sorted(results)]

    def fan(self, fan, value, _):
        results = {}
        while True:
            for index in [index for index in range(fan.width) if index not in results]:
                self.counts[fan.name, index] += 1
                fails = self.counts[fan.name, index] <= fan.failures.get(index, 0)
                self.call(fan.name, [value, index], FAIL if fails else OK)
                if not fails:
                    results[index] = answer(fan.name, [value, index])
                elif fan.tolerance == "optional":
                    self.excuse(fan.name, FAIL)
                    results[index] = None
                elif fan.fails_fast and not fan.tolerance:
                    break
            if len(results) == fan.width:
                return [results[index] for index in range(fan.width)]
            yield Failure(FAIL)

    def loop(self, loop, value, lane):
        result = value
        for item in range(loop.passes):
            result = yield from self.sequence(loop.body, [result if self.pipes else value, item], lane)
        return result

    def attempt(self, part, value, lane):
        body, retries = self.sequence(part.body, value, lane), 0
        while True:
            failure, result = resume(body)
            if not failure:
                return result
            is_caught = part.catches in (None, failure.outcome)
            if is_caught and retries < part.retries:
                body, retries = self.sequence(part.body, value, lane), retries + 1
            elif is_caught and (part.handler or not part.retries):
                return (yield from self.sequence(part.handler or [], value, lane))
            else:
                yield failure
                retries = 0

    def skip(self, skip, value, lane):
        value = yield from self.step(skip.check, value, lane)
        if value % 2:
            return value
        result = yield from self.sequence(skip.body, value, lane)
        return result if self.pipes else value

    def repeat(self, repeat, value, lane):
        while True:
            value = yield from self.sequence(repeat.body, value, lane)
            value = yield from self.step(repeat.check, value, lane)
            if self.counts[repeat.check.name] % repeat.times == 0:
                return value

    def leave(self, leave, value, lane):
        value = yield from self.step(leave.check, value, lane)
        if value % 2:
            raise Left(leave.how, value)
        return value


_METHODS = {kind: kind.__name__.lower() for kind in (Step, Fork, Fan, Loop, Child, Skip, Repeat, Leave)}
_METHODS[Try] = "attempt"
