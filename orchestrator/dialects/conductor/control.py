"""SWITCH, DECISION, EXCLUSIVE_JOIN, SET_VARIABLE, NOOP, WAIT, HUMAN and TERMINATE."""

from orchestrator.dialects.conductor import keys, scripts, times
from orchestrator.dialects.conductor.context import Site
from orchestrator.plan import Choice, Compute, Ending, Fault, Node, Pause, RunStatus, Scope, StepStatus, Stop, Wait
from orchestrator.values import NOTHING, Json, MissingKey, as_text

_TERMINATIONS = ("COMPLETED", "FAILED", "TERMINATED")


def _cases(site: Site) -> list[Node]:
    """The written cases in order, then the default."""
    task = site.task
    if not task.decision_cases:
        site.problem(f"{task.type} needs at least one of decisionCases")
    cases: list[Node] = [site.children(tasks, "decisionCases", key) for key, tasks in task.decision_cases.items()]
    return [*cases, site.children(task.default_case, "defaultCase")]


def switch(site: Site) -> Choice:
    task = site.task
    if task.evaluator_type and task.expression:
        scripts.check(site, task.evaluator_type, task.expression, "expression")
    else:
        site.problem("SWITCH needs evaluatorType and expression")
    positions = {key: position for position, key in enumerate(task.decision_cases)}

    def choose(scope: Scope, given: Json) -> tuple[int, Json]:
        text = as_text(scripts.evaluate(task.evaluator_type, task.expression, given))
        return positions.get(text, len(positions)), {"evaluationResult": [text], "selectedCase": text}

    return Choice(**site.identity(), input=site.input(), choose=choose, cases=_cases(site))


def decision(site: Site) -> Choice:
    task = site.task
    evaluator, expression = (
        ("javascript", task.case_expression) if task.case_expression else ("value-param", task.case_value_param)
    )
    if expression:
        scripts.check(site, evaluator, expression, "caseExpression")
    else:
        site.problem("DECISION needs caseValueParam or caseExpression")
    positions = {key: position for position, (key, tasks) in enumerate(task.decision_cases.items()) if tasks}

    def choose(scope: Scope, given: Json) -> tuple[int, Json]:
        text = as_text(scripts.evaluate(evaluator, expression, given))
        return positions.get(text, len(task.decision_cases)), {"caseOutput": [text]}

    return Choice(**site.identity(), input=site.input(), choose=choose, cases=_cases(site))


def exclusive_join(site: Site) -> Compute:
    task = site.task
    for key, names in (("joinOn", task.join_on), ("defaultExclusiveJoinTask", task.default_exclusive_join_task)):
        site.context.uses += [(site.at(key), name, True) for name in names]
    candidates = [*task.join_on, *task.default_exclusive_join_task]

    def output(scope: Scope, given: Json) -> Json:
        ran = (scope.step(name + scope.suffix) for name in candidates)
        return next((step.output for step in ran if step), {})

    return Compute(**site.identity(), output=output)


def set_variable(site: Site) -> Compute:
    def output(scope: Scope, given: Json) -> Json:
        for name, value in given.items():
            scope.assign(str(name), NOTHING if value is None and type(name) is MissingKey else value)
        return {}

    return Compute(**site.identity(), input=site.input(), output=output)


def noop(site: Site) -> Compute:
    return Compute(**site.identity(), output=lambda scope, given: {})


def _pause(now: float, duration: Json, until: Json) -> Pause:
    try:
        if duration and until:
            raise ValueError("WAIT takes duration or until, not both")
        if duration not in (None, ""):
            return Pause(now + times.seconds_in(as_text(duration)), {})
        return Pause(times.moment(until) if until else None, {})
    except ValueError as error:
        raise Fault(str(error), status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None


def wait(site: Site) -> Wait:
    written = site.task.input_parameters
    has_both = written.get("duration") and written.get("until")
    try:
        _pause(0, *(written.get(key) if has_both else site.literal_input(key) for key in ("duration", "until")))
    except Fault as fault:
        site.problem(str(fault), "inputParameters")
    return Wait(
        **site.defined(site.input()),
        pause=lambda scope, given: _pause(scope.now, given.get("duration"), given.get("until")),
    )


def human(site: Site) -> Wait:
    form = site.task.input_parameters.get("__humanTaskDefinition")
    if isinstance(form, dict):
        path = ("inputParameters", "__humanTaskDefinition")
        keys.refuse(site.context.problems, "HUMAN", form, site.at(*path))
        assignments = form.get("assignments") if isinstance(form.get("assignments"), list) else None
        expires = assignments and all(isinstance(one, dict) and one.get("slaMinutes") for one in assignments)
        if expires and form.get("assignmentCompletionStrategy") == "TERMINATE":
            cause = "we do not run the assignmentCompletionStrategy TERMINATE; give the task a timeoutSeconds"
            site.problem(f"{cause} in its taskDefinition", *path)
    return Wait(**site.defined(site.input()), pause=lambda scope, given: Pause(None, {}))


def terminate(site: Site) -> Stop:
    wrong_status = f"terminationStatus should be one of {', '.join(_TERMINATIONS)}"
    if not site.is_open_ended and site.literal_input("terminationStatus") not in _TERMINATIONS:
        site.problem(wrong_status, "inputParameters", "terminationStatus")
    if site.task.optional:
        site.problem("TERMINATE cannot be optional", "optional")

    def ending(scope: Scope, given: Json) -> Ending:
        if given.get("terminationStatus") not in _TERMINATIONS:
            raise Fault(wrong_status)
        status, output = RunStatus(given["terminationStatus"]), given.get("workflowOutput")
        reason = as_text(given.get("terminationReason") or f"{status} by the TERMINATE task {site.ref!r}")
        output = output if isinstance(output, dict) else {} if output is None else {"output": output}
        if status is RunStatus.COMPLETED and site.context.contract.output:
            site.context.contract.output(output)
        return Ending(status, output, reason)

    return Stop(**site.identity(), input=site.input(), ending=ending)
