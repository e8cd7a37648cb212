"""An HTTP task's `outputFilter`: a template, with `$${...}` references to the response, that becomes its output."""

from collections.abc import Callable

from orchestrator.dialects.conductor import facts
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.paths import Path
from orchestrator.dialects.references import References, with_texts
from orchestrator.plan import Fault, Scope, StepStatus
from orchestrator.values import Json, as_text


def output_filter(builder: TaskBuilder, scope: Scope, written: Json, resolved: Json) -> Callable[[Json], Json]:
    """One that is written out is resolved once, as it was written. One that came as data can read only the response."""
    is_written = isinstance(written, dict)
    template = with_texts(written, lambda text: text.replace("$${", "${")) if is_written else resolved
    if not template:
        return lambda output: output
    if not isinstance(template, dict):
        raise _invalid(f"it should be an object, and is {as_text(template)[:100]}")
    own_name = scope.branch.name if builder.context.is_generated else builder.ref
    own: dict[str, Json] = {}

    def lookup(scope: Scope, path: Path) -> Json:
        return path.find(own, 1) if path.step(0) == own_name else facts.lookup(scope, path)

    references = References(lookup, Problems())
    fill = references.compile(template, "")
    if references.problems.found:
        raise _invalid(references.problems.found[0].cause)
    if not is_written and not all(path and path.step(0) == own_name for _, path in references.seen):
        raise _invalid(f"it came as data, so it can refer to {own_name}.output alone")

    def apply(output: Json) -> Json:
        own["output"] = output
        return fill(scope)

    return apply


def _invalid(cause: str) -> Fault:
    return Fault(f"the outputFilter is not valid: {cause}", status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
