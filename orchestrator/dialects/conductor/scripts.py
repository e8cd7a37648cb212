"""Conductor's evaluators: JavaScript over `$`, or the name of an input."""

import re

from orchestrator.actions import javascript
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.errors import did_you_mean
from orchestrator.plan import Fault, StepStatus
from orchestrator.values import Json, find_key, with_missing_keys

_EVALUATORS = ("javascript", "graaljs", "value-param")

# Upstream, `$` wraps Java's maps and lists, and real definitions call their methods.
_JAVA_CALL = re.compile(r"\.(get|size|isEmpty|containsKey|keySet|contains|equals)\(")
_JAVA_METHODS = """
const hide = (target, methods) => Object.entries(methods).forEach(
    ([name, value]) => Object.defineProperty(target, name, { value, writable: true, configurable: true }));
const shared = { isEmpty() { return this.length === 0; }, contains(item) { return this.includes(item); } };
hide(Array.prototype, { ...shared, get(index) { return this[index]; }, size() { return this.length; } });
hide(String.prototype, { ...shared, equals(other) { return String(this) === other; } });
const map = {};
hide(map, {
    get(key) { return this.containsKey(key) ? this[key] : null; },
    containsKey(key) { return Object.hasOwn(this, key); },
    keySet() { return Object.keys(this); },
    size() { return Object.keys(this).length; },
    isEmpty() { return Object.keys(this).length === 0; },
});
const adopt = (value) => {
    if (value === null || typeof value !== "object") return;
    if (!Array.isArray(value)) Object.setPrototypeOf(value, map);
    Object.values(value).forEach(adopt);
};
adopt($);
"""


def _unknown(evaluator: Json) -> str:
    hint = did_you_mean(str(evaluator), _EVALUATORS) or f"; use {', '.join(_EVALUATORS)}"
    return f"we do not run the evaluatorType {evaluator!r}{hint}"


def check(builder: TaskBuilder, evaluator: Json, expression: Json, *path: str) -> None:
    if evaluator not in _EVALUATORS:
        builder.problem(_unknown(evaluator), *path[:-1], "evaluatorType")
    elif evaluator != "value-param" and isinstance(expression, str) and (error := javascript.syntax_error(expression)):
        builder.problem(f"not valid JavaScript: {error}", *path)


def evaluate(evaluator: Json, expression: str, given: Json, *, exact: bool = False) -> Json:
    if evaluator not in _EVALUATORS:
        raise Fault(_unknown(evaluator))
    if evaluator == "value-param":
        return given.get(expression)
    programs = [_JAVA_METHODS, expression] if _JAVA_CALL.search(expression) else [expression]
    return javascript.evaluate(programs, {"$": given}, exact=exact)


def output_of(evaluator: Json, expression: str, given: Json) -> Json:
    """The output of a script task."""
    is_name = evaluator == "value-param"
    found = find_key(given, expression) if is_name else evaluate(evaluator, expression, given, exact=True)
    return with_missing_keys({"result": found})


def is_yes(result: Json) -> bool:
    return isinstance(result, int | float) and result > 0


def mentions(script: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", script))


def evaluate_or_end(expression: str, given: Json) -> Json:
    """An error in it is one that no retry can mend."""
    try:
        return evaluate("javascript", expression, given)
    except Fault as fault:
        raise Fault(str(fault), status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None
