"""jq, sandboxed. It sees no environment and no files.

It sees typed values in their JSON forms, and one that it hands on untouched gets its type back. jq shares a value
instead of copying it, and `path($b)` fails unless `$b` is the very value that it was given, not just an equal one. So
jq itself can say which parts of a result are the typed values that went in.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import msgspec

from orchestrator.actions import sandbox
from orchestrator.actions.jq_text import double_quoted
from orchestrator.values import Json, Typed, TypedObject, serialize_struct
from orchestrator.values.json_form import within_limit
from orchestrator.values.typed import json_form

Place = tuple[str | int, ...]

# The input is the data, and the places of each distinct typed value. Its repeats become one shared value, so that a
# part of a result has few to be compared with. `tostring` must make a new string, since it is how to ask for text.
_TRACING = """
.[1] as $__places
| reduce ($__places[] | select(length > 1) | .[0] as $first | .[1:][] | [., $first]) as [$to, $from]
    (.[0]; setpath($to; getpath($from)))
| [getpath($__places[][0])] as $__typed
| ($__typed | map(type) | unique | map({(.): true}) | add) as $__types
| (reduce ($__typed | keys[]) as $at ({}; [$__typed[$at] | tojson] as $text | setpath($text; getpath($text) + [$at])))
    as $__alike
| def __which: $__alike[tojson][]? as $at | $__typed[$at] as $one | try (path($one) | $at) catch empty;
  def tostring: "\\(.)";
"""
_WITH_TRACES = "[., [path(.. | select($__types[type])) as $place | getpath($place) | __which | [$place, .]]]"


def _bound(program: str, variables: Iterable[str], definitions: str) -> str:
    # The parentheses rule out `import` and `include`. A last comment may take one line break with it.
    bindings = "".join(f".[1].{name} as ${name} | " for name in variables)
    return f"{bindings}.[0] | ({definitions} {double_quoted(program)}\n\n)"


def evaluate(
    program: str, data: Json, variables: Mapping[str, Json] | None = None, definitions: str = ""
) -> list[Json]:
    """Every value that the program gives. `definitions` are `def`s that go before it."""
    given, bound = [data, variables or {}], _bound(program, variables or {}, definitions)
    encoded, has_types = _encoded(given)
    distinct = _distinct_typed(given) if has_types else []
    if not distinct:
        return _run(bound, encoded)
    traced = _run(f"{_TRACING} {bound} | {_WITH_TRACES}", [encoded, [places for _, places in distinct]])
    return [_restored(result, [(place, distinct[at][0]) for place, at in traces]) for result, traces in traced]


def _run(program: str, data: Json) -> list[Json]:
    head = {"jq": f"{program} | tojson"}  # which keeps the digits of large integers
    results: list[Json] = sandbox.run(head, data, kind="expression")
    return results


def _encoded(value: Json) -> tuple[msgspec.Raw, bool]:
    """As JSON, and whether it holds a typed value, which the encoder finds out on its way."""
    has_types = False

    def note(typed: Json) -> Json:
        nonlocal has_types
        has_types = True
        return json_form(typed)

    encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=note)
    return msgspec.Raw(within_limit(encoder.encode, value)), has_types


def _typed_in(value: Json, place: Place = ()) -> Iterator[tuple[Place, Typed]]:
    """Inner ones first. jq has only one true, false and null, so a type that is written as those cannot be traced."""
    content = value.content if isinstance(value, TypedObject) else value
    if isinstance(content, dict | list | tuple):
        for key, item in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _typed_in(item, (*place, key if type(key) is int else str(key)))
    if isinstance(value, Typed) and not isinstance(content, bool | None):
        yield place, value


def _distinct_typed(value: Json) -> list[tuple[Typed, list[Place]]]:
    found: dict[bytes, tuple[Typed, list[Place]]] = {}
    for place, typed in _typed_in(value):
        found.setdefault(serialize_struct(typed), (typed, []))[1].append(place)
    return list(found.values())


def _restored(result: Json, traces: list[tuple[Place, Typed]]) -> Json:
    root = [result]
    for place, typed in reversed(traces):  # inner ones first
        *way, last = 0, *place
        holder: Json = root
        for key in way:
            holder = holder[key]
        holder[last] = typed
    return root[0]


@lru_cache(maxsize=4096)
def syntax_error(program: str, variables: tuple[str, ...] = (), definitions: str = "") -> str | None:
    import jq

    try:
        jq.compile(_bound(program, variables, definitions))
    except ValueError as error:
        first_line = str(error).splitlines()[0].removeprefix("jq: error: ")
        return re.sub(r"( \(Unix shell quoting issues\?\))? at <top-level>.*", "", first_line)
    return None
