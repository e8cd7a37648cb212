"""A plan as Conductor or Serverless definitions. The last definition is the one to run."""

from tests.oracle.plans import FAIL, HANG, Child, Fan, Fork, Leave, Loop, Repeat, Skip, Step, Try
from tests.support import conductor, serverless

TIMEOUT_SECONDS = 30
# Comes before whatever may fail. The clock passes it only when all that is under way beside it has ended.
PAUSE_SECONDS = 20


def _tolerance(part):
    return {part.tolerance: True} if part.tolerance else {}


def _pause(name, seconds):
    return [conductor.wait(f"before_{name}", f"{seconds}s")] if seconds else []


class Conductor:
    """Each method takes the expression for a part's value, and returns its tasks and the expression for its result."""

    def __init__(self, plan):
        self.definitions = []
        self.workflow("plan", plan)

    def workflow(self, name, body):
        tasks, result = self.sequence(body, "${workflow.input.seen}")
        self.definitions.append(conductor.workflow(tasks, name=name, outputParameters={"value": result}))

    def sequence(self, body, seen):
        tasks = []
        for part in body:
            more, seen = getattr(self, type(part).__name__.lower())(part, seen)
            tasks.append(more)
        return conductor.flatten(tasks), seen

    def step(self, step, seen):
        task = conductor.simple(step.name, seen=seen) | _tolerance(step)
        if step.outcomes:
            policy = "TIME_OUT_WF" if step.timeout_ends_run else "RETRY"
            timeout = {"timeoutSeconds": TIMEOUT_SECONDS, "timeoutPolicy": policy}
            task = conductor.defined(task, retryCount=step.retries, retryDelaySeconds=1, **timeout)
        result = seen if step.tolerance == "permissive" else f"${{{step.name}.output.value}}"
        return [_pause(step.name, PAUSE_SECONDS * bool(step.outcomes)), task], result

    def fork(self, fork, seen):
        branches = []
        for index, body in enumerate(fork.branches):
            tasks, _ = self.sequence(body, seen)
            branches.append([_pause(f"{fork.name}_{index}", fork.order.index(index) * fork.stagger_seconds), tasks])
        policy = {"compete": fork.policy == "compete", "failFast": fork.policy != "finish"}
        tasks = conductor.fork(*branches, ref=fork.name, maxParallelism=fork.limit, **policy)
        return tasks, f"${{{fork.name}_join.output}}"

    def fan(self, fan, seen):
        items = [{"seen": [seen, index]} for index in range(fan.width)]
        policy = {"maxParallelism": fan.limit, "failFast": fan.fails_fast} | _tolerance(fan)
        tasks = conductor.fan_out(fan.name, items, ref=f"all_{fan.name}", **policy)
        return [_pause(fan.name, PAUSE_SECONDS * bool(fan.failures)), tasks], f"${{all_{fan.name}_join.output}}"

    def loop(self, loop, seen):
        tasks, result = self.sequence(loop.body, [seen, f"${{{loop.name}.output.item}}"])
        return conductor.loop(loop.name, tasks, items=list(range(loop.passes))), result

    def child(self, child, seen):
        self.workflow(child.name, child.body)
        task = conductor.sub(child.name, child.name, seen=seen) | _tolerance(child)
        return task, seen if child.tolerance else f"${{{child.name}.output.value}}"

    def skip(self, skip, seen):
        check, seen = self.step(skip.check, seen)
        choice = {"evaluatorType": "value-param", "expression": "odd"}
        cases = {"0": self.sequence(skip.body, seen)[0]}
        odd = {"odd": f"${{{skip.check.name}.output.odd}}"}
        return [check, conductor.task("SWITCH", skip.name, odd, decisionCases=cases, **choice)], seen


class Serverless:
    """Each task's output is the next one's input."""

    def __init__(self, plan):
        self.definitions = []
        self.workflow("plan", plan)

    def workflow(self, name, body):
        self.definitions.append(serverless.specification(name, **self.sequence(body)))

    def sequence(self, body):
        return {name: task for part in body for name, task in self.part(part).items()}

    def block(self, body):
        return serverless.do(**self.sequence(body))

    def jump(self, part, when, to):
        """The part's check, and a jump that depends on all of its answer."""
        check = serverless.call(part.check.name, seen="${ . }")
        switch = {"switch": [{"taken": {"when": when, "then": to}}], "output": {"as": ".value"}}
        return {part.check.name: check, part.name: switch}

    def part(self, part):
        match part:
            case Step():
                timeout = {"timeout": {"after": {"seconds": TIMEOUT_SECONDS}}} if part.outcomes else {}
                task = serverless.call(part.name, seen="${ . }") | {"output": {"as": ".value"}} | timeout
            case Fork():
                branches = {}
                for index, body in enumerate(part.branches):
                    seconds = part.order.index(index) * part.stagger_seconds
                    pause = {"pause": {"wait": {"seconds": seconds}}} if seconds else {}
                    branches[f"branch{index}"] = serverless.do(**pause, **self.sequence(body))
                task = serverless.fork(part.policy == "compete", **branches)
            case Fan():
                calls = (serverless.call(part.name, seen=["${ . }", index]) for index in range(part.width))
                task = serverless.fork(**{f"{part.name}_{index}": call for index, call in enumerate(calls)})
                return {f"all_{part.name}": task}
            case Loop():
                pair = {"pair": {"set": {"before": "${ . }", "item": "${ $item }"}}}
                body = serverless.do(**pair, **self.sequence(part.body))
                task = {"for": {"in": f"${{ [range({part.passes})] }}"}, **body}
            case Child():
                self.workflow(part.name, part.body)
                called = {"namespace": "tests", "name": part.name, "version": "1.0.0", "input": {"seen": "${ . }"}}
                task = {"run": {"workflow": called}}
            case Try():
                catch = self.block(part.handler) if part.handler else {}
                if part.catches:
                    catch["errors"] = {"with": {"status": {FAIL: 500, HANG: 408}[part.catches]}}
                if part.retries:
                    catch["retry"] = {"delay": {"seconds": 1}, "limit": {"attempt": {"count": part.retries}}}
                task = {"try": self.block(part.body)["do"], "catch": catch}
            case Skip():
                after = f"after_{part.name}"
                rest = {f"in_{part.name}": self.block(part.body), after: {"wait": {"seconds": 1}}}
                return self.jump(part, ".odd == 1", after) | rest
            case Repeat():
                start = f"in_{part.name}"
                return {start: self.block(part.body)} | self.jump(part, f".calls % {part.times} != 0", start)
            case Leave():
                return self.jump(part, ".odd == 1", part.how)
        return {part.name: task}


WRITERS = {"conductor": Conductor, "serverless": Serverless}
