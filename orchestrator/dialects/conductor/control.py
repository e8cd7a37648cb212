"""SWITCH, DECISION, EXCLUSIVE_JOIN, SET_VARIABLE, NOOP, WAIT, HUMAN and TERMINATE."""

from typing import Any

from orchestrator.dialects.conductor import keys, scripts, times
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.plan import Choice, Compute, Ending, Fault, Node, Pause, RunStatus, Scope, StepStatus, Stop, Wait
from orchestrator.values import NOTHING, Json, MissingKey, as_text

_TERMINATIONS = ("COMPLETED", "FAILED", "TERMINATED")


def _cases(builder: TaskBuilder) -> dict[str, Any]:
    """The written cases in order, then the default."""
    task = builder.task
    if not task.decision_cases:
        builder.problem(f"{task.type} needs at least one of decisionCases")
    cases: list[Node] = [builder.children(tasks, "decisionCases", key) for key, tasks in task.decision_cases.items()]
    cases.append(builder.children(task.default_case, "defaultCase"))
    return {"cases": cases, "case_names": (*task.decision_cases, "default")}


def switch(builder: TaskBuilder) -> Choice:
    task = builder.task
    if task.evaluator_type and task.expression:
        scripts.check(builder, task.evaluator_type, task.expression, "expression")
    else:
        builder.problem("SWITCH needs evaluatorType and expression")
    positions = {key: position for position, key in enumerate(task.decision_cases)}

    def choose(scope: Scope, given: Json) -> tuple[int, Json]:
        text = as_text(scripts.evaluate(task.evaluator_type, task.expression, given))
        return positions.get(text, len(positions)), {"evaluationResult": [text], "selectedCase": text}

    return Choice(**builder.identity(), input=builder.input(), choose=choose, **_cases(builder))


def decision(builder: TaskBuilder) -> Choice:
    task = builder.task
    evaluator, expression = (
        ("javascript", task.case_expression) if task.case_expression else ("value-param", task.case_value_param)
    )
    if expression:
        scripts.check(builder, evaluator, expression, "caseExpression")
    else:
        builder.problem("DECISION needs caseValueParam or caseExpression")
    positions = {key: position for position, (key, tasks) in enumerate(task.decision_cases.items()) if tasks}

    def choose(scope: Scope, given: Json) -> tuple[int, Json]:
        text = as_text(scripts.evaluate(evaluator, expression, given))
        return positions.get(text, len(task.decision_cases)), {"caseOutput": [text]}

    return Choice(**builder.identity(), input=builder.input(), choose=choose, **_cases(builder))


def exclusive_join(builder: TaskBuilder) -> Compute:
    task = builder.task
    for key, names in (("joinOn", task.join_on), ("defaultExclusiveJoinTask", task.default_exclusive_join_task)):
        builder.context.uses += [(builder.at(key), name, True) for name in names]
    candidates = [*task.join_on, *task.default_exclusive_join_task]

    def output(scope: Scope, given: Json) -> Json:
        ran = (scope.step(name + scope.suffix) for name in candidates)
        return next((step.output for step in ran if step), {})

    return Compute(**builder.identity(), output=output)


def assignments(given: Json) -> dict[str, Json]:
    """Those of a SET_VARIABLE with this input."""
    return {
        str(name): NOTHING if value is None and type(name) is MissingKey else value for name, value in given.items()
    }


def set_variable(builder: TaskBuilder) -> Compute:
    def output(scope: Scope, given: Json) -> Json:
        for name, value in assignments(given).items():
            scope.assign(name, value)
        return {}

    return Compute(**builder.identity(), input=builder.input(), output=output)


def noop(builder: TaskBuilder) -> Compute:
    return Compute(**builder.identity(), output=lambda scope, given: {})


def _pause(now: float, duration: Json, until: Json) -> Pause:
    try:
        if duration and until:
            raise ValueError("WAIT takes duration or until, not both")
        if duration not in (None, ""):
            return Pause(now + times.seconds_in(as_text(duration)), {})
        return Pause(times.moment(until) if until else None, {})
    except ValueError as error:
        raise Fault(str(error), status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None


def wait(builder: TaskBuilder) -> Wait:
    written = builder.task.input_parameters
    has_both = written.get("duration") and written.get("until")
    try:
        _pause(0, *(written.get(key) if has_both else builder.literal_input(key) for key in ("duration", "until")))
    except Fault as fault:
        builder.problem(str(fault), "inputParameters")
    return Wait(
        **builder.defined(builder.input()),
        pause=lambda scope, given: _pause(scope.now, given.get("duration"), given.get("until")),
    )


def human(builder: TaskBuilder) -> Wait:
    form = builder.task.input_parameters.get("__humanTaskDefinition")
    if isinstance(form, dict):
        path = ("inputParameters", "__humanTaskDefinition")
        keys.refuse(builder.problems, "HUMAN", form, builder.at(*path))
        assignments = form.get("assignments") if isinstance(form.get("assignments"), list) else None
        expires = assignments and all(isinstance(one, dict) and one.get("slaMinutes") for one in assignments)
        if expires and form.get("assignmentCompletionStrategy") == "TERMINATE":
            cause = "we do not run the assignmentCompletionStrategy TERMINATE; give the task a timeoutSeconds"
            builder.problem(f"{cause} in its taskDefinition", *path)
    return Wait(**builder.defined(builder.input()), pause=lambda scope, given: Pause(None, {}))


def terminate(builder: TaskBuilder) -> Stop:
    wrong_status = f"terminationStatus should be one of {', '.join(_TERMINATIONS)}"
    if not builder.is_open_ended and builder.literal_input("terminationStatus") not in _TERMINATIONS:
        builder.problem(wrong_status, "inputParameters", "terminationStatus")
    if builder.task.optional:
        builder.problem("TERMINATE cannot be optional", "optional")

    def ending(scope: Scope, given: Json) -> Ending:
        if given.get("terminationStatus") not in _TERMINATIONS:
            raise Fault(wrong_status)
        status, output = RunStatus(given["terminationStatus"]), given.get("workflowOutput")
        reason = as_text(given.get("terminationReason") or f"{status} by the TERMINATE task {builder.ref!r}")
        output = output if isinstance(output, dict) else {} if output is None else {"output": output}
        if status is RunStatus.COMPLETED and builder.context.contract.output:
            builder.context.contract.output(output)
        return Ending(status, output, reason)

    return Stop(**builder.identity(), input=builder.input(), ending=ending)
