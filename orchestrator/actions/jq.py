"""jq, sandboxed. It sees no environment and no files."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from orchestrator.actions import sandbox
from orchestrator.values import Json

_QUOTED = re.compile(r"""(?:")(?:[^"\\]|\\.)*"|#.*|'([^']*)'""")


def _double_quoted(program: str) -> str:
    """Published workflows write strings in single quotes, which mean nothing else in jq."""
    return _QUOTED.sub(lambda found: found[0] if found[1] is None else json.dumps(found[1]), program)


def _wrapped(program: str, variables: Iterable[str], definitions: str) -> str:
    # The parentheses rule out `import` and `include`. `tojson` keeps the digits of large integers.
    bindings = "".join(f".[1].{name} as ${name} | " for name in variables)
    return f"{bindings}.[0] | ({definitions} {_double_quoted(program)}\n) | tojson"


def evaluate(
    program: str, data: Json, variables: Mapping[str, Json] | None = None, definitions: str = ""
) -> list[Json]:
    """Every value that the program gives. `definitions` are `def`s that go before it."""
    variables = variables or {}
    head = {"jq": _wrapped(program, variables, definitions)}
    results: list[Json] = sandbox.run(head, [data, variables], kind="expression")
    return results


@lru_cache(maxsize=4096)
def syntax_error(program: str, variables: tuple[str, ...] = (), definitions: str = "") -> str | None:
    import jq

    try:
        jq.compile(_wrapped(program, variables, definitions))
    except ValueError as error:
        first_line = str(error).splitlines()[0].removeprefix("jq: error: ")
        return re.sub(r"( \(Unix shell quoting issues\?\))? at <top-level>.*", "", first_line)
    return None
