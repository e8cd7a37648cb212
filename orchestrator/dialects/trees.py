"""JSON in which some texts are expressions. Only those are visited when it is evaluated."""

from collections.abc import Callable

from orchestrator.dialects.dialect import within
from orchestrator.plan import Expr, Scope
from orchestrator.values import NOTHING, Json, with_missing_keys

Leaf = Callable[[str, str, Json], Expr[Json] | None]


def or_null(found: Json) -> Json:
    return None if found is NOTHING else found


def compile_tree(value: Json, location: str, leaf: Leaf, holder: Json = None) -> Expr[Json] | None:
    """`leaf` compiles a text, given its location and the object or list around it. Both give None for a constant."""
    if not isinstance(value, dict | list):
        return leaf(value, location, holder) if isinstance(value, str) else None
    items = value.items() if isinstance(value, dict) else enumerate(value)
    live = [(key, expr) for key, item in items if (expr := compile_tree(item, within(location, [key]), leaf, value))]

    def evaluate(scope: Scope) -> Json:
        filled = value.copy()
        for key, expr in live:
            filled[key] = expr(scope)
        if all(filled[key] is not NOTHING for key, _ in live):
            return filled
        return with_missing_keys(filled) if isinstance(filled, dict) else list(map(or_null, filled))

    return evaluate if live else None
