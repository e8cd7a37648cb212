"""The keys of a definition that govern a whole run: its input, output, limits and failure."""

from collections.abc import Callable
from typing import Any

from orchestrator.dialects import about
from orchestrator.dialects.conductor import contracts, control, inputs, keys, subworkflows
from orchestrator.dialects.conductor.context import Context
from orchestrator.dialects.conductor.models import Definition, RateLimit
from orchestrator.dialects.dialect import within
from orchestrator.plan import Expr, RunLimit, Scope
from orchestrator.values import Json, as_text


def read(context: Context, definition: Definition, location: str) -> dict[str, Any]:
    """The fields of its Workflow."""
    keys.check(context.problems, "workflow", definition, location)
    context.contract = contracts.read(context.problems, definition, location)
    written = definition.output_parameters
    output = context.expression(written, within(location, ["outputParameters"]))[0] if written else None
    on_failure = None
    if definition.failure_workflow:
        on_failure = subworkflows.failure_handler(context, definition, within(location, ["failureWorkflow"]))
    with context.problems.unless_stored():
        limit = _limit(context, definition.rate_limit_config, within(location, ["rateLimitConfig"]))
    if definition.masked_fields and list(_names(definition.masked_fields)) != definition.masked_fields:
        context.problems.add_unless_stored(within(location, ["maskedFields"]), "should be a list of keys")
    return {
        "name": definition.name,
        "version": str(definition.version),
        "description": about.description(definition.model_extra, "description"),
        "input_schemas": _input_schemas(definition),
        "inputs": (*_names(definition.input_parameters), *definition.input_template),
        "inputs_read": frozenset(context.inputs_read),
        "fill_input": _filler(definition.input_template, context.contract.input),
        "variables": definition.variables,
        "output": _checked(output or last_output, context.contract.output),
        "failed_output": output,
        "on_failure": on_failure,
        "timeout" if definition.timeout_policy == "TIME_OUT_WF" else "alert_after": definition.timeout_seconds,
        "limit": limit,
        "is_restartable": definition.restartable not in (False, "false"),
        "can_rewind": True,
        "assignments": {"SET_VARIABLE": control.assignments},
        "masked_keys": frozenset(_names(definition.masked_fields)),
    }


def last_output(scope: Scope) -> Json:
    return scope.last_output


def _names(listed: Json) -> tuple[str, ...]:
    return tuple(one for one in listed if isinstance(one, str)) if isinstance(listed, list) else ()


def _input_schemas(definition: Definition) -> dict[str, dict[str, Json]]:
    written = definition.input_schema
    schemas = about.properties(written.get("data") if isinstance(written, dict) else None)
    return schemas | {key: schemas.get(key, {}) | {"default": one} for key, one in definition.input_template.items()}


def _filler(template: dict[str, Json], check: contracts.Check | None) -> Callable[[Json], Json] | None:
    def fill(given: Json) -> Json:
        filled = inputs.with_template(given, template) if isinstance(given, dict) else given
        if check:
            check(filled)
        return filled

    return fill if template or check else None


def _checked(output: Expr[Json], check: contracts.Check | None) -> Expr[Json]:
    if check is None:
        return output

    def checked(scope: Scope) -> Json:
        check(value := output(scope))
        return value

    return checked


def _limit(context: Context, written: Json, location: str) -> Expr[RunLimit] | None:
    config = context.problems.parse(RateLimit, written or {}, location)
    if not (config and config.concurrent_exec_limit):
        return None
    if config.policy != "QUEUE":
        context.problems.add(within(location, ["policy"]), f"we do not run the policy {config.policy!r}, only QUEUE")
    key = context.expression(config.rate_limit_key, within(location, ["rateLimitKey"]))[0]
    return lambda scope: RunLimit(as_text(key(scope)), min(config.concurrent_exec_limit, 2**31))
