"""SUB_WORKFLOW, START_WORKFLOW and failureWorkflow."""

from collections.abc import Callable

from orchestrator import conductor_shape
from orchestrator.dialects.conductor import keys
from orchestrator.dialects.conductor.context import Context, TaskBuilder
from orchestrator.dialects.conductor.models import Definition, SubWorkflowParam
from orchestrator.dialects.conductor.task_definitions import Governed
from orchestrator.dialects.references import has_reference
from orchestrator.errors import NotFound
from orchestrator.plan import Child, ChildEnd, Compute, Fault, Launch, Scope, Source, StepStatus
from orchestrator.values import Json, NotJson, as_text

# The entries of a child's Source: it came as data, or it is written in its parent and was checked with that.
HANDED_OVER, WRITTEN = "handed over", "written"

_DYNAMIC = {"_systemMetadata": {"dynamic": True}}


def _version(written: Json) -> str | None:
    """0, null and empty text all mean the highest."""
    text = "" if written is None else as_text(written).strip().removesuffix(".0")
    return (text.lstrip("0") if text.isdecimal() else text) or None


def _target(name: Json, definition: Json, entry: str = HANDED_OVER) -> str | Source:
    if isinstance(definition, dict):
        return Source("conductor", {"name": name} | definition if name else definition, entry)
    if definition is not None or not (isinstance(name, str) and name):
        raise Fault("it names no workflow, and has no definition that is an object")
    return name


def _domains(written: Json) -> dict[str, str] | None:
    """Exports hold an empty `taskToDomain`, which replaces nothing."""
    if written and not (isinstance(written, dict) and all(isinstance(one, str) for one in written.values())):
        cause = f"taskToDomain should be an object of texts, and is {as_text(written)[:100]}"
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
    return written or None


def _check_domains(builder: TaskBuilder, written: Json, *path: str) -> None:
    try:
        _domains(None if isinstance(written, str) and has_reference(written) else written)
    except Fault as fault:
        builder.problems.add_unless_stored(builder.at(*path, "taskToDomain"), str(fault))


def sub_workflow(builder: TaskBuilder, check: Callable[[Json, str], None]) -> Child:
    param = builder.task.sub_workflow_param or SubWorkflowParam()
    written = param.workflow_definition
    if not (param.name or written):
        builder.problem("SUB_WORKFLOW needs subWorkflowParam, with a name or a workflowDefinition")
    keys.check(builder.problems, "subWorkflowParam", param, builder.at("subWorkflowParam"))
    if isinstance(written, dict):  # its references are its own
        check({"name": param.name} | written, builder.at("subWorkflowParam", "workflowDefinition"))
    named = {
        "name": param.name,
        "version": param.version,
        "workflowDefinition": written if isinstance(written, str) else None,
    }
    with builder.problems.unless_stored():
        domains = builder.expression(param.task_to_domain, "subWorkflowParam", "taskToDomain")
    _check_domains(builder, param.task_to_domain, "subWorkflowParam")
    resolve, governed = builder.expression(named, "subWorkflowParam"), Governed(builder.task)

    def launch(scope: Scope, given: Json) -> Launch:
        found = resolve(scope)
        if isinstance(written, str) and not isinstance(found["workflowDefinition"], dict):
            raise Fault(f"workflowDefinition should be an object, and is {as_text(found['workflowDefinition'])[:100]}")
        entry = WRITTEN if isinstance(written, dict) else HANDED_OVER
        target = _target(found["name"], found["workflowDefinition"] or written or None, entry)
        extra = _DYNAMIC if written else {}
        slips = builder.slips(scope, given, governed)
        version, own = _version(found["version"]), _domains(domains(scope))
        return Launch(workflow=target, version=version, input=given | extra, slips=slips, domains=own)

    is_plain = not (written or _version(param.version) or has_reference(param.name))
    return Child(
        **builder.defined(builder.input()), launch=launch, output=output_of, workflow=param.name if is_plain else None
    )


def output_of(end: ChildEnd) -> Json:
    return (end.output if isinstance(end.output, dict) else {"result": end.output}) | {"subWorkflowId": end.id}


def launch_from_input(given: dict[str, Json]) -> Launch:
    """A DYNAMIC task has its child among its inputs. Orkes's page spells the version's key in two ways."""
    others = dict(given)
    name, definition = others.pop("subWorkflowName", None), others.pop("subWorkflowDefinition", None)
    version = others.pop("subWorkflowVersion", others.pop("subworkflowVersion", None))
    domains = _domains(others.pop("subWorkflowTaskToDomain", None))
    own = others["workflowInput"] if isinstance(others.get("workflowInput"), dict) else others
    return Launch(
        workflow=_target(name, definition),
        version=_version(version),
        input=own | (_DYNAMIC if definition else {}),
        domains=domains,
    )


def _refuse(part: str, given: dict[str, Json]) -> None:
    for _, cause in keys.refusals(part, given):
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def start_workflow(builder: TaskBuilder, check: Callable[[Json, str], None]) -> Compute:
    builder.require_input("startWorkflow")
    request = builder.task.input_parameters.get("startWorkflow")
    written = (
        request.pop("workflowDef", None)
        if isinstance(request, dict) and isinstance(request.get("workflowDef"), dict)
        else None
    )
    is_checked = isinstance(request, dict) and not (
        builder.context.is_generated or builder.task.dynamic_task_name_param
    )
    if isinstance(request, dict):
        location = builder.at("inputParameters", "startWorkflow")
        keys.refuse(builder.problems, "startWorkflow", request, location)
        _check_domains(builder, request.get("taskToDomain"), "inputParameters", "startWorkflow")
        if written:
            with builder.problems.unless_stored():
                check(written | ({"name": request["name"]} if request.get("name") else {}), f"{location}.workflowDef")

    def output(scope: Scope, given: Json) -> Json:
        asked = given.get("startWorkflow")
        if not isinstance(asked, dict):
            raise Fault("the input 'startWorkflow' should be an object")
        if not is_checked:
            _refuse("startWorkflow", asked)
        correlation_id = asked.get("correlationId")
        launch = Launch(
            workflow=_target(
                asked.get("name"),
                written or asked.get("workflowDef"),
                WRITTEN if written and is_checked else HANDED_OVER,
            ),
            version=_version(asked.get("version")),
            input=asked.get("input") or {},
            domains=_domains(asked.get("taskToDomain")) or {},
            correlation_id=scope.run.correlation_id if correlation_id is None else as_text(correlation_id),
        )
        return {"workflowId": scope.launch(launch)}

    return Compute(**builder.identity(), input=builder.input(), output=output)


def _has_handled(given: Json, name: str) -> bool:
    """Whether a run with this input follows from a failure of the workflow of that name."""
    failed = given.get("failedWorkflow") if isinstance(given, dict) else None
    return isinstance(failed, dict) and (failed.get("workflowName") == name or _has_handled(failed.get("input"), name))


def failure_handler(context: Context, definition: Definition, location: str) -> Callable[[Scope, Json], Json]:
    version = _version(definition.failure_workflow_version)
    written = definition.failure_workflow
    if written.startswith("$workflow.input."):  # Conductor takes this one without braces too
        written = f"${{{written[1:]}}}"
    with context.problems.unless_stored():
        name = context.expression(written, location)[0]
    if not has_reference(written):
        context.requires.add((written, version))

    def start(scope: Scope, output: Json) -> Json:
        if _has_handled(scope.input, definition.name):  # handlers that name each other would never end
            return output
        run, record = scope.run, scope.record()
        given = {
            "workflowId": run.id,
            "reason": run.reason,
            "failureStatus": run.status.value,
            "failedWorkflow": conductor_shape.run(record),
        }
        ended = (step for step in reversed(record.steps) if step.status is not StepStatus.CANCELED)
        if failed := next((step for step in ended if not step.status.is_successful), None):
            given["failureTaskId"] = failed.task_id
        launch = Launch(
            workflow=as_text(name(scope)),
            version=version,
            input=(scope.input if isinstance(scope.input, dict) else {}) | given,
            correlation_id=run.correlation_id,
            handles_failure=True,
        )
        try:
            started = scope.launch(launch)
        except (Fault, NotFound, NotJson) as error:
            started = f"it could not start: {error}"
        return (output if isinstance(output, dict) else {}) | {"conductor.failure_workflow": started}

    return start
