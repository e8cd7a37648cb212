"""`$secrets`. Each path into it is read by itself, so an expression gets the field that it names and no more."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import DecodeError

from orchestrator.actions import jq_text
from orchestrator.dialects.dialect import within
from orchestrator.dialects.serverless import plain_paths
from orchestrator.dialects.serverless.expressions import Keys, Template, strings
from orchestrator.dialects.serverless.specification.builder import SpecificationBuilder
from orchestrator.masking import MASK
from orchestrator.plan import Expr, Fault, Scope
from orchestrator.values import NOTHING, Json, loads

KIND = "authorization"  # the DSL's error for a secret that cannot be had

_REFERENCE = re.compile(rf"\$secrets((?:{plain_paths.STEP})++)")
_OBJECT = re.compile(r'\s*\{\s*"')


class Secrets:
    """Those that one call reads."""

    def __init__(self) -> None:
        self._readers: list[Expr[Json]] = []

    def __bool__(self) -> bool:
        return bool(self._readers)

    def texts(self, scope: Scope) -> list[str]:
        return [text for read in self._readers for _, text in strings(read(scope))]

    def data(self, builder: SpecificationBuilder, value: Json, *path: str | int) -> Template:
        """Like `builder.data`, with `$secrets`."""
        readers: dict[str, Expr[Json]] = {}

        def variable(scope: Scope, keys: Keys) -> Json:
            return {key: read(scope) for key, read in readers.items()}

        def with_own_key(code: list[range], reference: re.Match[str]) -> str:
            if not any(reference.start() in stretch for stretch in code):
                return reference[0]
            name, *steps = plain_paths.steps_in(reference[1])
            key = f"_{len(readers)}"
            readers[key] = self._reader(str(name), partial(_field, name, tuple(steps)) if steps else str)
            return f"$secrets.{key}"

        template = builder.data(value, *path, secrets=variable)
        if "secrets" not in template.named:
            return template
        leaves = [
            leaf._replace(program=_REFERENCE.sub(partial(with_own_key, jq_text.code_in(leaf.program)), leaf.program))
            for leaf in template.leaves
        ]
        return replace(template, leaves=leaves)

    def credential(self, name: str, keys: list[str]) -> Expr[Json]:
        """Those keys of the secret if it is a JSON object, and else its text."""

        def pick(text: str) -> Json:
            return {key: _field(name, (key,), text) for key in keys} if _OBJECT.match(text) else text

        return self._reader(name, pick)

    def _reader(self, name: str, pick: Callable[[str], Json]) -> Expr[Json]:
        variable = f"CONDUCTOR_SECRET_{name}"

        def read(scope: Scope) -> Json:
            found = scope.secret(variable, MASK, lambda text: [pick(text)])  # in a list, since a field may be null
            if found is None:
                raise Fault(f"the secret {name!r} needs {variable} in the worker's environment", kind=KIND)
            return found[0] if isinstance(found, list) else found

        self._readers.append(read)
        return read


def _field(name: str | int, steps: plain_paths.Steps, text: str) -> Json:
    try:
        found = plain_paths.follow(loads(text), steps)
    except (DecodeError, TypeError):
        found = NOTHING
    if found is NOTHING:
        raise Fault(f"the secret {name!r} should be JSON that has {within('', steps)}", kind=KIND)
    return found
