"""The step of a `raise`."""

from orchestrator.dialects.serverless.builder import TaskBuilder
from orchestrator.plan import Compute, Expr, Fault, Node, Scope
from orchestrator.values import Json, as_text

KIND = "raised"  # of a Failure whose detail is the DSL's error


def step(builder: TaskBuilder, evaluate: Expr[Json]) -> Node:
    def fail(scope: Scope, given: Json) -> Json:
        error = evaluate(scope)
        words = ": ".join(as_text(error[key]) for key in ("title", "detail") if error.get(key))
        facts = f"{as_text(error['type'])}, status {error['status']}"
        raise Fault(f"{words} ({facts})" if words else facts, kind=KIND, detail=error, output=error)

    return Compute(**builder.step("RAISE"), output=fail)
