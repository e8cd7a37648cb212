"""JavaScript, in a fresh sandboxed context each time."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence

from orchestrator.actions import sandbox
from orchestrator.values import NOTHING, Json, with_missing_keys


def evaluate(
    programs: Sequence[str],
    globals: Mapping[str, Json],
    serve: Callable[[list[Json]], list[Json]] | None = None,
    *,
    exact: bool = False,
) -> Json:
    """Run the programs in order, and return the value of the last statement, awaited if it is a promise.

    `var` and `function` declarations pass from one program to the next. A script's only way out is
    `await __ask(question)`: `serve` gets all the questions that are waiting, and returns their answers in order.

    A Map becomes an object, and a Set or any other iterable a list. As in JSON.stringify, NaN and Infinity become
    null and `undefined` loses its key. If `exact`, they are an error, and it is NOTHING or a MissingKey.
    """
    undefined = secrets.token_hex(16) if exact else None
    head = {"javascript": programs, "undefined": undefined}
    result = sandbox.run(head, globals, kind="script", serve=serve or _no_answers)
    return _with_nothing(result, undefined) if undefined else result


def _with_nothing(value: Json, undefined: str) -> Json:
    if isinstance(value, dict):
        return with_missing_keys({key: _with_nothing(item, undefined) for key, item in value.items()})
    if isinstance(value, list):
        return [None if item == undefined else _with_nothing(item, undefined) for item in value]
    return NOTHING if value == undefined else value


def _no_answers(questions: list[Json]) -> list[Json]:
    return [None] * len(questions)


def syntax_error(program: str) -> str | None:
    """What is wrong with a program, found without running any of it."""
    import quickjs

    # A syntax error anywhere is raised before the first statement, which throws, can run.
    guarded = json.dumps(f"throw 0;{program}")
    found = quickjs.Context().eval(f"try {{ (0, eval)({guarded}) }} catch (error) {{ [error || ''].join('') }}")
    return str(found) or None
