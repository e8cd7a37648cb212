"""Values with jq in them. All the expressions of one value cost one trip to the sandbox, and plain paths none."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import uuid4

from orchestrator.actions import jq
from orchestrator.dialects.serverless import plain_paths
from orchestrator.dialects.serverless.plain_paths import NAME, PlainPath
from orchestrator.dialects.trees import or_null
from orchestrator.errors import did_you_mean
from orchestrator.plan import Expr, Fault, Scope
from orchestrator.values import Json, find_key, with_missing_keys

Path = tuple[str | int, ...]
# The keys that programs read of a variable, or None if they may read any.
Keys = frozenset[str] | None
# A variable may leave out the keys that are not asked for.
Variable = Callable[[Scope, Keys], Json]

_VARIABLE = re.compile(rf"""\$({NAME})(?:\.({NAME})|\.?\[["']([\w .-]+)["']]|\."([\w .-]+)")?""")
_IGNORES_DOT = re.compile(
    rf"""(?:\${NAME}(?:\.{NAME})*+|"[^"\\]*+"|\d++|\b(?:true|false|null|and|or)\b|[-+*/%<>=!(),\s])*+"""
)
_SHOWN = 80

GENERATORS = ("uuid", "timestamp", "timestamp_iso8601")
# jq has no randomness and no counter. So each expression gets a random uuid, and each call of `uuid` waits for the
# clock's next microsecond and adds that to the first group, which tells apart the calls of one expression.
_GENERATORS = """
def timestamp: now | floor;
def timestamp_iso8601: timestamp | todate;
def __uuid($seed): (now as $start | $start | until(. != $start; now) * 1e6 + $seed[0] | round) as $tick
  | [range(7; -1; -1) | ($tick / pow(16; .) | floor) % 16 | "0123456789abcdef"[.:. + 1]] | add + $seed[1];
"""


def program_in(value: Json) -> str | None:
    """The jq of a string that is wholly `${ ... }`."""
    text = value.strip() if isinstance(value, str) else ""
    return text[2:-1].strip() if text.startswith("${") and text.endswith("}") else None


def strings(value: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*path, key))


def variables_in(*programs: str) -> dict[str, Keys]:
    named: dict[str, Keys] = {}
    for program in programs:
        for name, *spellings in _VARIABLE.findall(program):
            key, keys = "".join(spellings), named.get(name, frozenset())
            named[name] = keys | {key} if key and keys is not None else None
    return named


def calls(program: str, function: str) -> bool:
    """Whether a valid program calls a function. jq itself tells a call from a key or a string, once it is renamed."""
    renamed, count = re.subn(rf"(?<![\w$.]){function}\b", f"{function}__", program)
    others = "".join(f"def {name}: 0;" for name in GENERATORS)
    return bool(count) and f"{function}__/0" in (jq.syntax_error(renamed, tuple(variables_in(program)), others) or "")


def _plain_path(program: str, variables: Mapping[str, Variable]) -> PlainPath | None:
    plain = plain_paths.parse(program)
    return plain if plain and plain.variable in (None, *variables) else None


def problem_in(program: str, variables: Mapping[str, Variable], *, generates: bool) -> str | None:
    if not program:
        return "the expression is empty"
    if _plain_path(program, variables):
        return None
    definitions = "".join(f"def {name}: 0;" for name in GENERATORS if generates)
    error = jq.syntax_error(program, tuple(name for name in variables_in(program) if name in variables), definitions)
    if error and (unknown := re.fullmatch(r"(\$\w+) is not defined", error)):
        known = [f"${name}" for name in variables]
        return f"{unknown[1]} is not defined here{did_you_mean(unknown[1], known) or '; there are ' + ', '.join(known)}"
    return error and f"not valid jq: {error}"


class Leaf(NamedTuple):
    path: Path
    program: str
    written: str  # for messages


@dataclass
class Template:
    """An expression: the value, with what each of its leaves gives in that leaf's place."""

    value: Json
    leaves: list[Leaf]
    dot: Expr[Json]
    variables: Mapping[str, Variable]
    generates: bool = False  # it has Zigflow's functions
    named: dict[str, Keys] = field(init=False)

    def __post_init__(self) -> None:
        named = variables_in(*(leaf.program for leaf in self.leaves))
        self.named = {name: keys for name, keys in named.items() if name in self.variables}
        self._plain = {leaf.path: _plain_path(leaf.program, self.variables) for leaf in self.leaves}
        self._reads_dot = {leaf.path for leaf in self.leaves if not _IGNORES_DOT.fullmatch(leaf.program)}

    def __call__(self, scope: Scope) -> Json:
        return filled(self.value, self.results(scope)) if self.leaves else self.value

    def results(self, scope: Scope) -> dict[Path, Json]:
        """By the path of each leaf. That of a plain path may be NOTHING."""
        dot = self.dot(scope) if self._reads_dot else None
        variables = {name: _narrowed(self.variables[name](scope, keys), keys) for name, keys in self.named.items()}
        results = {}
        for path, plain in self._plain.items():
            if plain:
                with suppress(TypeError):  # then jq says what could not be indexed
                    start = variables[plain.variable] if plain.variable else dot
                    results[path] = plain_paths.follow(start, plain.steps)
        if others := [leaf for leaf in self.leaves if leaf.path not in results]:
            needs_dot = any(leaf.path in self._reads_dot for leaf in others)
            results |= self._from_jq(others, dot if needs_dot else None, variables)
        return results

    def _from_jq(self, leaves: list[Leaf], dot: Json, variables: dict[str, Json]) -> dict[Path, Json]:
        parts = []
        for index, leaf in enumerate(leaves):
            own = f"def uuid: __uuid($__seeds[{index}]);" if self.generates else ""
            parts.append(f"(try [first(({own} {leaf.program}\n\n))] catch tostring)")
        if self.generates:
            seeds = (uuid4() for _ in leaves)
            variables["__seeds"] = [[seed.time_low, str(seed)[8:]] for seed in seeds]
        found = jq.evaluate(", ".join(parts), dot, variables, _GENERATORS if self.generates else "")
        found += [[]] * (len(leaves) - len(found))  # after `halt`
        return {leaf.path: self._checked(leaf, result) for leaf, result in zip(leaves, found, strict=False)}

    def _checked(self, leaf: Leaf, result: list[Json] | str) -> Json:
        if isinstance(result, list) and result:
            return result[0]
        cause = result or "it gives no value"
        if result and "secrets" in self.named:
            cause = "it failed, for a reason that may quote a secret"
        shown = leaf.written if len(leaf.written) <= _SHOWN else f"{leaf.written[:_SHOWN]}..."
        raise Fault(f"${{ {shown} }}: {cause}", kind="expression")


def _narrowed(value: Json, keys: Keys) -> Json:
    if not (keys and isinstance(value, dict)):
        return value
    return with_missing_keys({key: find_key(value, key) for key in keys if key in value})


def filled(value: Json, results: Mapping[Path, Json]) -> Json:
    """NOTHING becomes null, and in an object its key says so."""

    def fill(value: Json, path: Path) -> Json:
        if isinstance(value, dict):
            return with_missing_keys({key: fill(item, (*path, key)) for key, item in value.items()})
        if isinstance(value, list):
            return [or_null(fill(item, (*path, index))) for index, item in enumerate(value)]
        return results.get(path, value)

    return or_null(fill(value, ()))
