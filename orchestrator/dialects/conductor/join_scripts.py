"""A JOIN's `expression`: a script that says when the JOIN is over, and how it ends."""

from functools import cached_property
from typing import NamedTuple

from orchestrator import conductor_shape
from orchestrator.dialects.conductor import scripts
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.plan import Fault, Gathered, Scope, StepStatus
from orchestrator.values import Json, as_text

_PENDING = (StepStatus.IN_PROGRESS, StepStatus.SCHEDULED)


class _Verdict(NamedTuple):
    status: StepStatus
    reason: str = ""
    output: Json = None


def _verdict_of(result: Json) -> _Verdict:
    if not isinstance(result, dict):
        return _Verdict(StepStatus.COMPLETED if scripts.is_yes(result) else StepStatus.IN_PROGRESS)
    if result.get("status") not in list(StepStatus):
        return _Verdict(StepStatus.FAILED, f"its expression gave the unknown status {as_text(result.get('status'))}")
    output = result.get("outputData")
    reason = as_text(result.get("reasonForIncompletion") or f"its expression gave {result['status']}")
    return _Verdict(StepStatus(result["status"]), reason, output if isinstance(output, dict) else None)


class JoinScript:
    def __init__(self, join: TaskBuilder) -> None:
        written = join.task.evaluator_type
        self._evaluator = "javascript" if written in ("", "js") else written  # Orkes's editor writes js here
        scripts.check(join, self._evaluator, join.task.expression, "expression")
        self._join = join
        self._input = join.input()

    def mentioned(self) -> list[str]:
        return [name for name in self._join.context.tasks if scripts.mentions(self._join.task.expression, name)]

    @cached_property
    def _all_mentioned(self) -> list[str]:
        """First read at run time, when every task has been declared."""
        return self.mentioned()

    def _ask(self, scope: Scope, join_on: list[str], *, may_start: bool) -> _Verdict:
        """A task with no entry yet is shown as SCHEDULED while it `may_start`, so that no script overlooks it."""
        given = self._input(scope) | {"joinOn": join_on}
        for name in dict.fromkeys([*join_on, *self._all_mentioned]):
            if step := scope.step(name + scope.suffix) or (not self._is_in_loop(name) and scope.step(name)):
                given[name] = conductor_shape.task(step.record()) | {"output": step.output}
            elif may_start:
                given[name] = {"status": StepStatus.SCHEDULED.value, "output": {}}
        try:
            return _verdict_of(scripts.evaluate(self._evaluator, self._join.task.expression, given))
        except Fault as fault:
            return _Verdict(StepStatus.FAILED_WITH_TERMINAL_ERROR, str(fault))

    def _is_in_loop(self, name: str) -> bool:
        """Then its plain name would find an earlier pass."""
        return bool(self._join.context.enclosing_loops.get(name, True))

    def is_over(self, scope: Scope, join_on: list[str]) -> bool:
        return self._ask(scope, join_on, may_start=True).status not in _PENDING

    def conclude(self, scope: Scope, join_on: list[str], gathered: Gathered) -> Gathered:
        """The script has said that it is over, or else every branch has ended."""
        verdict = self._ask(scope, join_on, may_start=True)
        if verdict.status in _PENDING:
            verdict = self._ask(scope, join_on, may_start=False)
        if verdict.status in _PENDING:
            verdict = _Verdict(StepStatus.FAILED, "every branch has ended, and its expression still waits")
        if not (verdict.status.is_successful or self._join.task.optional):
            raise Fault(verdict.reason, status=verdict.status)
        memo = gathered.output | {"added": {"joinOn": join_on} | (verdict.output or {})}
        return Gathered(memo, gathered.with_errors or verdict.status is not StepStatus.COMPLETED)
