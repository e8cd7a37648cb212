"""SCRIPT_EXECUTION: a function of a registered script, or else the Celery task of that name."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path

from orchestrator.actions import javascript
from orchestrator.dialects.dialect import SCRIPT
from orchestrator.dialects.twinit.host import Host
from orchestrator.errors import did_you_mean
from orchestrator.plan import Fault, Scope, Task
from orchestrator.values import Json

FILE, FUNCTION = "_userType", "_scriptName"

_GLOBALS = Path(__file__).with_name("globals.js").read_text(encoding="utf-8")
_IDENTIFIER = re.compile(r"(?!\d)[\w$]+")
_DECLARATION = re.compile(r"\b(?:function|const|let|var)\s+([\w$]+)")  # near enough for a suggestion

# Declarations are hoisted above the `return`, so this finds them without running any of the script.
_DECLARES = """(function () {
    try { return eval(__name) !== globalThis[__name] || !(__name in globalThis); }
    catch (error) { return /not initialized/.test(error.message); }
    %s
})()"""


def selection_error(params: Mapping[str, Json]) -> str | None:
    """What is wrong with the two parameters that select what runs."""
    function, file = params.get(FUNCTION), params.get(FILE)
    if not (isinstance(function, str) and function):
        misspelt = next((key for key in params if key != FUNCTION and did_you_mean(key, [FUNCTION])), None)
        hint = f"; is {misspelt!r} meant to be it?" if misspelt else ""
        return f"needs a {FUNCTION}, the name of a script's function or of a Celery task{hint}"
    return None if file is None or isinstance(file, str) else f"needs text as its {FILE}"


def work(scope: Scope, given: Json) -> Task | Callable[[], Json]:
    if cause := selection_error(given):
        raise Fault(f"the task {cause}")
    name, file = given[FUNCTION], given.get(FILE)
    script = scope.registered(SCRIPT, file) if file else None
    if script and _declares(script, name):
        return partial(_call, script, name, given)
    params = {key: value for key, value in given.items() if key not in (FILE, FUNCTION)}
    return Task(name, params, hint=_why_no_function(file, script, name))


@lru_cache(maxsize=1024)
def _why_no_function(file: str | None, script: str | None, name: str) -> str:
    if not file:
        return f"a script's function needs a {FILE} beside its {FUNCTION}"
    if script is None:
        return f"no script has the {FILE} {file!r} either; register {file}.js"
    declared = (word for word in _DECLARATION.findall(script) if word != name)
    return f"the script {file!r} has no such function either{did_you_mean(name, declared)}"


@lru_cache(maxsize=1024)
def _declares(script: str, name: str) -> bool:
    is_possible = name in script and _IDENTIFIER.fullmatch(name)
    return bool(is_possible and javascript.evaluate([_DECLARES % script], {"__name": name}))


def _call(script: str, name: str, given: Json) -> Json:
    # The call is in the script's own program, where its `const` and `let` are in scope.
    program = f"{script}\n;__finish({name}(__input, __libraries, {{}}))"
    with Host() as host:
        return javascript.evaluate([_GLOBALS, program], {"__input": given}, host.serve)
