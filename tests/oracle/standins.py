"""The tasks of a plan, and what the engine did with them."""

import re
from collections import Counter

import orchestrator
from tests.oracle.interpreter import answer, leaves
from tests.oracle.plans import FAIL, HANG, OK, Fan, Step, parts

_TASK = re.compile(r"(?:_all_fan\d+)?_?((?:step|fan)\d+)(?:_+\d+)*")


class Standins:
    def __init__(self, workflows, plan):
        self._workflows = workflows
        makers = {Step: self._step, Fan: self._fan}
        self._standins = {part.name: makers[type(part)](part) for part in parts(plan) if type(part) in makers}

    def _step(self, step):
        def succeed(seen=None):
            value = answer(step.name, seen)
            return {"value": value, "odd": value % 2, "calls": len(standin.calls)}

        outcomes = {OK: succeed, FAIL: RuntimeError("planned"), HANG: self._workflows.HANG}
        standin = self._workflows.task(step.name, *(outcomes[one] for one in step.outcomes), succeed)
        return standin

    def _fan(self, fan):
        counts = Counter()

        def run(seen):
            counts[seen[1]] += 1
            if counts[seen[1]] <= fan.failures.get(seen[1], 0):
                raise RuntimeError("planned")
            return {"value": answer(fan.name, seen)}

        return self._workflows.task(fan.name, run)

    def calls(self):
        """How often each task has been called with each input."""
        return Counter((name, *leaves(call["seen"])) for name, one in self._standins.items() for call in one.calls)


def entries(record):
    """The tasks in the record of a run and in those of its child runs."""
    yield from record["tasks"]
    for child in {task["subWorkflowId"] for task in record["tasks"] if task.get("subWorkflowId")}:
        yield from entries(orchestrator.get_run(child))


def attempts(tasks):
    """How many attempts of each stand-in have each status."""
    named = ((_TASK.fullmatch(task["referenceTaskName"]), task["status"]) for task in tasks if task["startTime"])
    return Counter((name[1], status) for name, status in named if name)
