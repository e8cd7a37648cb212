"""JavaScript, in a fresh sandboxed context each time."""

import json
from collections.abc import Callable, Mapping, Sequence

from orchestrator.actions import sandbox
from orchestrator.values import Json


def evaluate(
    programs: Sequence[str],
    globals: Mapping[str, Json],
    serve: Callable[[list[Json]], list[Json]] | None = None,
) -> Json:
    """Run the programs in order, and return the value of the last statement, awaited if it is a promise.

    `var` and `function` declarations pass from one program to the next. A script's only way out is
    `await __ask(question)`: `serve` gets all the questions that are waiting, and returns their answers in order.
    """
    return sandbox.run({"javascript": programs}, globals, kind="script", serve=serve or _no_answers)


def _no_answers(questions: list[Json]) -> list[Json]:
    return [None] * len(questions)


def syntax_error(program: str) -> str | None:
    """What is wrong with a program, found without running any of it."""
    import quickjs

    # A syntax error anywhere is raised before the first statement, which throws, can run.
    guarded = json.dumps(f"throw 0;{program}")
    found = quickjs.Context().eval(f"try {{ (0, eval)({guarded}) }} catch (error) {{ [error || ''].join('') }}")
    return str(found) or None
