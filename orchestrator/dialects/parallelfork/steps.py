"""The nodes that hold no others: worker tasks, Delay, VariableAssignment and the plain ends."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.dialects.parallelfork import memory, node_types, outputs, templates
from orchestrator.dialects.parallelfork.builder import Config, NodeBuilder, folded
from orchestrator.dialects.parallelfork.graph import GraphNode
from orchestrator.dialects.times import rfc3339
from orchestrator.plan import Call, Compute, Fault, Pause, Scope, Task, Wait
from orchestrator.values import Json, find_key

_BUILT_IN = {name.lower(): name for name in node_types.BUILT_IN}

# The settings of the mail and Slack nodes whose text is in a language of its own.
_FILLERS = {
    ("EmailSmtp", "htmlbody"): templates.as_html,
    ("SlackNode", "text"): templates.as_slack,
    ("SlackNode", "blocksjson"): templates.as_json,
}


def end(builder: NodeBuilder) -> Compute:
    builder.settings(Config)
    return Compute(**builder.step(), output=lambda scope, given: outputs.of_last_node(scope))


def continue_(builder: NodeBuilder) -> Compute:
    """A pass ends wherever its wires do, so there is nothing to skip."""
    builder.settings(Config)
    return Compute(**builder.step(), output=lambda scope, given: {})


def worker_task(builder: NodeBuilder) -> Call:
    task, config = builder.node.type, builder.node.config
    if built_in := _BUILT_IN.get(task.lower()):
        hint = f"{task!r} names a Celery task; did you mean {built_in!r}?"
        builder.problems.warnings.append((builder.node.location, hint))
    fillers = {key: _FILLERS[task, folded(key)] for key in config if (task, folded(key)) in _FILLERS}
    return Call(
        **builder.step(), input=builder.input(config, fillers), task=task, work=lambda scope, given: Task(task, given)
    )


def _moment(text: Json) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise ValueError("should be a time such as 2030-01-31T09:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_Milliseconds = Annotated[float, Field(ge=0, le=10**13)]
_Moment = Annotated[datetime, BeforeValidator(_moment)]


class _Delay(Config):
    delay_type: Literal["duration", "until"] | None = None
    duration_ms: _Milliseconds | None = None
    duration_expression: _Milliseconds | None = None
    until_utc: _Moment | None = None
    until_expression: _Moment | None = None
    in_process_threshold_ms: Json = None  # every delay is durable here


_DELAY_KEYS = {"duration": ("duration_expression", "duration_ms"), "until": ("until_expression", "until_utc")}


def _deciding_key(settings: Json) -> str:
    """The setting that says how long to wait. An expression wins over a literal."""
    kind = settings.get("delay_type")
    if kind not in ("duration", "until"):
        kind = "until" if settings.keys() & _DELAY_KEYS["until"] else "duration"
    expression, literal = _DELAY_KEYS[kind]
    return expression if expression in settings else literal


def delay(builder: NodeBuilder) -> Wait:
    settings = builder.settings(_Delay)
    if (key := _deciding_key(settings)) not in settings:
        builder.problem(f"{key} is required")
    return Wait(**builder.step(), input=builder.input(settings), pause=_pause)


def _pause(scope: Scope, given: Json) -> Pause:
    key = _deciding_key(given)
    value = getattr(_Delay.of(given), key)
    if value is None:
        raise Fault(f"{key} is null")
    until = value.timestamp() if isinstance(value, datetime) else scope.now + value / 1000
    return Pause(until, {"planned_until": rfc3339(until)})


class _Assignment(Config):
    variable_name: str
    value: Json = None
    value_expression: Json = None
    scope: Literal["execution", "local"] = "execution"


def variable_of(node: GraphNode) -> str:
    """The name that a VariableAssignment writes."""
    return str(node.config.get(_Assignment.spelt(node.config).get("variable_name", ""), ""))


def assignment(builder: NodeBuilder) -> Compute:
    settings, id, name = builder.settings(_Assignment), builder.node.id, variable_of(builder.node)
    if "variable_name" in settings and not name.isidentifier():
        builder.problem(f"variable_name should be letters, digits and underscores, and is {name!r}", "variable_name")
    expression = settings.get("value_expression")
    if isinstance(expression, str) and expression.strip() and not templates.has_expression(expression):
        expression = f"{{{{ {expression} }}}}"
    value = settings.get("value") if expression in (None, "") else expression

    def output(scope: Scope, given: Json) -> Json:
        binding = memory.assigned(scope, find_key(given, "value"), id + scope.suffix)
        memory.bind(scope, {name: binding}, local=settings.get("scope") == "local")
        return {}

    return Compute(**builder.step(), input=builder.input({"variable_name": name, "value": value}), output=output)
