"""Loop and Break. A Break sets a flag, so that nodes wired after it still run before the loop ends."""

from orchestrator.dialects.parallelfork import memory
from orchestrator.dialects.parallelfork.builder import Config, NodeBuilder
from orchestrator.dialects.parallelfork.expressions import PASS_VARIABLES
from orchestrator.dialects.parallelfork.node_types import ERROR
from orchestrator.dialects.parallelfork.outputs import PASS_MARK
from orchestrator.dialects.parallelfork.templates import has_expression
from orchestrator.plan import Compute, Fault, Loop, LoopEnd, Node, Pass, Scope
from orchestrator.values import Json, TypedObject, as_text

_BROKEN = "LoopBreakSignal"


class _Loop(Config):
    items: Json


def _source(builder: NodeBuilder) -> Json:
    """A bare name is a variable, or if no node assigns one of that name, a field of the run's input."""
    items = builder.settings(_Loop).get("items", [])
    if isinstance(items, list) or has_expression(items):
        return items
    if not (isinstance(items, str) and items.strip()):
        builder.problem("items should name a list, such as {{ $json.orders }}", "items")
        return []
    path = items.strip()
    if not path.startswith("$"):
        path = (
            f"$var.{path}" if builder.reader.is_variable(path.partition(".")[0].partition("[")[0]) else f"$json.{path}"
        )
    return f"{{{{ {path} }}}}"


def _listed(given: Json) -> Json:
    return given["items"].content if isinstance(given["items"], TypedObject) else given["items"]


def loop(builder: NodeBuilder, body: Node, *, is_nested: bool) -> Loop:
    id, has_error_port = builder.node.id, ERROR in builder.node.wires

    def items(scope: Scope, given: Json) -> list[Json]:
        found = _listed(given)
        if not isinstance(found, list) and (found is not None or has_error_port):
            raise Fault(f"items should be a list, and is {as_text(found)[:80]}")
        memory.open_loop(scope)
        _set(scope, {_BROKEN: False})
        return found or []

    def output(scope: Scope, end: LoopEnd) -> Json:
        step = scope.step(id + scope.suffix)
        assert step
        listed, is_whole = _listed(step.input) or [], not memory.read(scope, _BROKEN)
        ending = {"loop_total_items": len(listed), "loop_completed_normally": is_whole}
        last = {"current_index": end.passes - 1, "current_item": listed[end.passes - 1]} if end.passes else {}
        memory.close_loop(scope)
        _set(scope, ending if is_nested else ending | {"current_index": None, "current_item": None} | last)
        summary = {"completed": is_whole, "totalItems": len(listed), "processedCount": end.passes}
        index = last.get("current_index")
        return {"collection_size": len(listed), "current_index": index, "items": listed, **ending, "_loop": summary}

    return Loop(
        **builder.step(),
        input=builder.input({"items": _source(builder)}),
        body=body,
        items=items,
        proceed=_proceed,
        output=output,
        suffix=PASS_MARK + "{}",
    )


def _set(scope: Scope, values: dict[str, Json]) -> None:
    memory.bind(scope, {name: memory.holding(scope, value) for name, value in values.items()}, local=True)


def _proceed(scope: Scope, this: Pass) -> bool:
    if memory.read(scope, _BROKEN):
        return False
    _set(scope, dict(zip(PASS_VARIABLES, (this.item, this.number, this.total), strict=True)))
    return True


def break_(builder: NodeBuilder) -> Compute:
    builder.settings(Config)

    def output(scope: Scope, given: Json) -> Json:
        _set(scope, {_BROKEN: True})
        return {}

    return Compute(**builder.step(), output=output)
