"""Random plans, in no format, whose results do not depend on timing.

Branches that could cancel each other are *staggered*: each first waits so long that the one before it has ended. The
clock of the `workflows` fixture jumps, so that costs nothing. All other branches really run side by side.
"""

import itertools
import random
from dataclasses import dataclass, field, replace

OK, FAIL, HANG = "ok", "fail", "hang"


@dataclass
class Step:
    name: str
    outcomes: list[str] = field(default_factory=list)  # of its first calls; later ones succeed
    retries: int = 0
    tolerance: str | None = None  # "optional" or "permissive"
    timeout_ends_run: bool = False


@dataclass
class Fork:
    name: str
    branches: list[list]
    policy: str  # "fail fast", "finish" or "compete"
    order: list[int]  # in which the branches go
    stagger_seconds: int
    limit: int


@dataclass
class Fan:
    """One task for each of `width` items."""

    name: str
    width: int
    failures: dict[int, int]  # how often an item fails
    tolerance: str | None
    fails_fast: bool
    limit: int


@dataclass
class Loop:
    name: str
    body: list
    passes: int


@dataclass
class Child:
    name: str
    body: list
    tolerance: str | None


@dataclass
class Try:
    name: str
    body: list
    catches: str | None  # FAIL, HANG, or None for both
    retries: int
    handler: list | None


@dataclass
class Skip:
    """Passes over its body if `check` gives an odd number."""

    name: str
    check: Step
    body: list


@dataclass
class Repeat:
    """Jumps back over its body until `check` has been called a multiple of `times` times."""

    name: str
    body: list
    check: Step
    times: int


@dataclass
class Leave:
    """Leaves its list ("exit") or its run ("end") if `check` gives an odd number."""

    name: str
    check: Step
    how: str


@dataclass(frozen=True)
class Within:
    """What the parts around a part allow it."""

    depth: int
    may_fail: bool = True
    may_defer: bool = True
    in_branch: bool = False
    in_parallel: bool = False


class Planner:
    def __init__(self, seed, dialect):
        self.random = random.Random(seed)
        self.is_conductor = dialect == "conductor"
        self.numbers = itertools.count()
        # A retry runs permissive steps beside the step that failed, which must then not cancel them by failing again.
        self.defers = self.is_conductor and self.chance(0.5)
        self.wide_fans_left = int(self.chance(0.15))

    def plan(self, depth):
        return self.sequence(Within(depth, may_defer=self.defers), at_least=2)

    def chance(self, share):
        return self.random.random() < share

    def name(self, kind):
        return f"{kind}{next(self.numbers)}"

    def sequence(self, within, at_least=1):
        kinds = [self.step]
        if within.depth:
            kinds += [self.fork, self.fork, self.fork, self.fan, self.loop, self.loop, self.child, self.skip]
            kinds += [self.child, self.fan] if self.is_conductor else [self.attempt] * 3 + [self.repeat, self.leave]
        inner = replace(within, depth=max(0, within.depth - 1))
        return [self.random.choice(kinds)(inner) for _ in range(self.random.randint(at_least, 2))]

    def tolerance(self, may_defer):
        return self.random.choice([None, None, "optional", *["permissive"] * 2 * may_defer])

    def sound_step(self):
        return Step(self.name("step"))

    def step(self, within):
        step = self.sound_step()
        if not within.may_fail or self.chance(0.6):
            return step
        if self.is_conductor:
            step.retries, step.tolerance = self.random.choice([0, 0, 1, 2]), self.tolerance(within.may_defer)
            step.timeout_ends_run = not (within.in_parallel or self.defers) and self.chance(0.3)
        failures = self.random.randint(1, step.retries + (1 if self.defers else 3))
        step.outcomes = [OK] * self.chance(0.25) + self.random.choices([FAIL, HANG], [4, 1], k=failures)
        return step

    def fork(self, within):
        policy = self.random.choice(["fail fast", "fail fast", "compete", *["finish"] * 2 * self.is_conductor])
        is_staggered = policy == "compete" or (policy == "fail fast" and self.chance(0.75))
        inner = replace(
            within,
            may_fail=within.may_fail and (is_staggered or policy == "finish"),
            may_defer=within.may_defer and policy != "compete",
            in_branch=True,
            in_parallel=within.in_parallel or not is_staggered,
        )
        branches = [self.sequence(inner) for _ in range(self.random.randint(2, 3))]
        for branch in branches:
            if inner.may_fail and inner.may_defer and self.chance(0.3):
                branch.insert(self.random.randint(0, 1), Step(self.name("step"), [FAIL], tolerance="permissive"))
            if self.is_conductor and not isinstance(branch[-1], Step):  # a JOIN names the last step of each
                branch.append(self.step(inner))
        limit = self.random.choice([0, 0, 1, 2]) if self.is_conductor else 0
        order = list(range(len(branches)))
        if not limit:
            self.random.shuffle(order)
        return Fork(self.name("fork"), branches, policy, order, is_staggered * 1000 * 40**within.depth, limit)

    def fan(self, within):
        width = self.random.randint(0 if self.is_conductor else 1, 4)
        if self.wide_fans_left and not within.in_branch:
            self.wide_fans_left, width = 0, self.random.randint(101, 110)
        if not self.is_conductor:
            return Fan(self.name("fan"), width, {}, None, True, 0)
        limit, failures = self.random.choice([0, 0, 1, 3]), {}
        if within.may_fail and self.chance(0.7):
            failing = self.random.sample(range(width), min(width, self.random.randint(1, 3)))
            failures = {index: 1 if self.defers else self.random.randint(1, 2) for index in failing}
        fails_fast = (limit == 1 or not failures) and self.chance(0.7)
        return Fan(self.name("fan"), width, failures, self.tolerance(within.may_defer), fails_fast, limit)

    def loop(self, within):
        body = self.sequence(replace(within, may_defer=False))  # Conductor ignores `permissive` in a loop
        return Loop(self.name("loop"), [*body, self.sound_step()], self.random.randint(1, 3))

    def child(self, within):
        tolerance = self.tolerance(within.may_defer and not within.in_branch) if self.is_conductor else None
        body = self.sequence(replace(within, in_branch=False, may_defer=self.defers))
        return Child(self.name("child"), body, tolerance)

    def attempt(self, within):
        body, handler = self.sequence(within), self.sequence(within) if self.chance(0.5) else None
        if within.may_fail and self.chance(0.5):  # which outlasts the retries, and then perhaps an operator's too
            body.append(Step(self.name("step"), [FAIL] * self.random.randint(2, 5)))
        catches = self.random.choice([None, None, FAIL, HANG])
        return Try(self.name("try"), body, catches, self.random.choice([0, 1, 2]), handler)

    def skip(self, within):
        return Skip(self.name("skip"), self.sound_step(), self.sequence(within))

    def repeat(self, within):
        return Repeat(self.name("repeat"), self.sequence(within), self.sound_step(), self.random.randint(2, 3))

    def leave(self, within):
        how = "exit" if within.in_branch else self.random.choice(["exit", "end"])
        return Leave(self.name("leave"), self.sound_step(), how)


def parts(sequence):
    """Every part of a plan, at any depth."""
    for part in sequence:
        yield part
        for inner in [*getattr(part, "branches", []), getattr(part, "body", []), getattr(part, "handler", None) or []]:
            yield from parts(inner)
        if hasattr(part, "check"):
            yield part.check
