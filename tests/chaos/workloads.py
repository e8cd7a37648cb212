"""Random workflows whose outcome does not depend on timing. Each block hands its result to the next."""

from functools import partial
from itertools import count

from tests.chaos.canvases import BriefCanvasAuthor, CanvasAuthor
from tests.chaos.verdict import AFTER_JOIN
from tests.support.conductor import defined, fan_out, fork, loop, simple, sub, wait, workflow

_DEEPEST = 2
_MOST_IN_FULL, _ROUND = 240, 40  # a round of numbers has every kind of workflow


class Author:
    """Each block takes a reference to a value, and returns its tasks. The last one's output is its result."""

    def __init__(self, dice):
        self.dice, self.numbers = dice, count()

    def name(self, kind):
        return f"{kind}{next(self.numbers)}"

    def pay(self, given, kind="pay", **inputs):
        ref, seconds = self.name(kind), self.dice.choice([0, 0.02, 0.1, 0.3])
        return simple("pay", ref, **{"key": ref, "given": given, "seconds": seconds} | inputs)

    def joined(self, tasks):
        return [*tasks, self.pay(output_of(tasks), AFTER_JOIN)]

    def blocks(self, given, depth, most):
        kinds = [self.chain, self.dynamic_fork, self.limited, self.retried, self.waiting, self.looping]
        kinds += [self.static_fork, self.static_fork, self.child] if depth < _DEEPEST else []
        tasks = []
        for _ in range(self.dice.randint(1, most)):
            tasks += self.dice.choice(kinds)(output_of(tasks) if tasks else given, depth)
        return tasks

    def chain(self, given, _):
        tasks = [self.pay(given)]
        for _ in range(self.dice.randint(0, 3)):
            tasks.append(self.pay(output_of(tasks)))
        return tasks

    def static_fork(self, given, depth):
        branches = [self.blocks(given, depth + 1, 1) for _ in range(self.dice.randint(2, 3))]
        return self.joined(fork(*branches, ref=self.name("fork"), maxParallelism=self.dice.choice([0, 0, 2])))

    def dynamic_fork(self, given, _, width=None, seconds=0.05):
        ref, width = self.name("fan"), self.dice.randint(0, 8) if width is None else width
        items = [{"key": f"{ref}.{index}", "given": given, "seconds": seconds} for index in range(width)]
        return self.joined(fan_out("pay", items, ref=ref, maxParallelism=self.dice.choice([0, 0, 4])))

    def limited(self, given, _):
        limit = {"concurrentExecLimit": 4, "rateLimitPerFrequency": 20, "rateLimitFrequencyInSeconds": 1}
        branches = [defined(self.pay(given, seconds=0.05), **limit) for _ in range(4)]
        return self.joined(fork(*branches, ref=self.name("limited")))

    def retried(self, given, _):
        declined = self.pay(given, declines=self.dice.randint(1, 2))
        return [defined(declined, retryCount=2, retryDelaySeconds=self.dice.choice([0, 1]))]

    def waiting(self, given, _):
        return [wait(self.name("wait"), "1s"), self.pay(given)]

    def looping(self, given, _):
        ref = self.name("loop")
        body = self.pay(given, key=f"{ref}.${{{ref}.output.iteration}}")
        return [loop(ref, body, items=[1, 2, 3]), self.pay(f"${{{ref}.output}}")]

    def child(self, given, depth):
        definition = workflow(self.blocks("${workflow.input.given}", depth + 1, 2), name="child")
        call = sub(self.name("sub"), definition, given=given)
        return [call, self.pay(output_of([call])[:-1] + ".receipt}")]

    def declined(self, given):
        """A batch with some bad items, beside a child run and a permissive step that fail too."""
        ref, width = self.name("batch"), self.dice.choice([6, 120])
        items = [{"key": f"{ref}.{index}", "given": given, "declines": index % 20 in (1, 4)} for index in range(width)]
        child = sub(self.name("sub"), workflow(self.pay("fixed", declines=1), self.pay("fixed"), name="child"))
        lenient = [self.pay(given, declines=1) | {"permissive": True}, self.pay(given)]
        branches = fan_out("pay", items, ref=ref, failFast=False), child, lenient
        return [*fork(*branches, ref=self.name("settle"), failFast=False), self.pay(given, AFTER_JOIN)]

    def workflow(self, number):
        tasks = self.blocks("${workflow.input.given}", 0, 3)
        if number % 10 == 0:
            tasks += self.dynamic_fork(output_of(tasks), 0, self.dice.randint(101, 250), seconds=0.01)
        if is_repaired(number):
            tasks += self.declined(output_of(tasks))
        elif status_of(number) == "FAILED":  # but only once the other branch is paid
            branches = self.pay(output_of(tasks), declines=1), self.chain(output_of(tasks), 0)
            tasks += self.joined(fork(*branches, ref=self.name("settle"), failFast=False))
        return workflow(tasks, name="chaos")


class BriefAuthor(Author):
    """A few quick steps, as most of a long run's workflows are."""

    def pay(self, given, kind="pay", **inputs):
        return super().pay(given, kind, **{"seconds": self.dice.choice([0, 0, 0.02])} | inputs)

    def workflow(self, number):
        given = "${workflow.input.given}"
        if status_of(number) == "FAILED" or is_repaired(number):
            branches = self.pay(given, declines=1), self.pay(given)
            return workflow(self.joined(fork(*branches, ref=self.name("settle"), failFast=False)), name="chaos")
        kinds = [self.chain, self.retried, self.waiting, partial(self.dynamic_fork, width=3, seconds=0)]
        return workflow(self.dice.choice(kinds)(given, 0), name="chaos")


def is_repaired(number):
    """Whether the run fails, and completes once an operator has repaired it."""
    return number % 8 == 6


def status_of(number):
    if is_repaired(number):
        return "COMPLETED"
    return "FAILED" if number % 10 == 5 or number % 8 == 3 else "COMPLETED"


def output_of(tasks):
    return f"${{{tasks[-1]['taskReferenceName']}.output}}"


def workflows(dice, runs):
    """Definitions by the id of their run. Every fourth is a canvas, and half of those fail and are undone."""
    every = -(-runs // _MOST_IN_FULL)
    return {f"run-{number}": _written(dice, number, number // _ROUND % every == 0) for number in range(runs)}


def _written(dice, number, in_full):
    if number % 4 == 3:
        return (CanvasAuthor if in_full else BriefCanvasAuthor)(dice).workflow(number, status_of(number))
    return (Author if in_full else BriefAuthor)(dice).workflow(number)
