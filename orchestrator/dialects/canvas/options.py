"""The options of a signature. Each applies, or is refused by name."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from celery.utils.time import maybe_make_aware

from orchestrator.celery_internals import ROUTING_OPTIONS
from orchestrator.errors import did_you_mean
from orchestrator.header_policies import POLICIES
from orchestrator.plan import FailureLimit, Routing
from orchestrator.values import Json, from_python

TIMING = ("countdown", "eta", "expires")

_LONGEST_SECONDS = 1e11  # over 3,000 years
_HIGHEST_PRIORITY = 255
_APPLIED = (
    *ROUTING_OPTIONS,
    *TIMING,
    *("headers", "stamped_headers", "time_limit", "soft_time_limit", "task_id", "group_id", "ignore_result", "shadow"),
    *("argsrepr", "kwargsrepr", "serializer"),
)
# What `freeze()` leaves for Celery's own canvas, and how to publish, which the engine repeats until it has worked.
_OF_NO_EFFECT = (
    *("group_index", "chord", "root_id", "parent_id", "reply_to", "replaced_task_nesting"),
    *("add_to_parent", "retry", "retry_policy", "use_link"),
    "immutable",  # as `clone(immutable=True)` leaves it, which makes nothing immutable in Celery either
)


class TaskOptions(NamedTuple):
    routing: Routing = ()
    request: Json = None
    timing: Json = None
    hides_arguments: bool = False


def of_task(options: Mapping[str, Any]) -> TaskOptions:
    """Raises ValueError."""
    stamps = options.get("stamped_headers") or ()
    if not (isinstance(stamps, list | tuple | set) and all(isinstance(one, str) and one in options for one in stamps)):
        raise ValueError("stamped_headers should list the names of other options")
    given = {name: value for name, value in options.items() if value is not None and name not in stamps}
    if unknown := next((name for name in given if name not in _APPLIED and name not in _OF_NO_EFFECT), None):
        hint = "; it goes on a group" if unknown in POLICIES else did_you_mean(unknown, (*_APPLIED, *POLICIES))
        raise ValueError(f"the option {unknown!r} does not apply to a step{hint}")
    if given.get("serializer", "json") != "json":
        raise ValueError("the option 'serializer' does not apply to a step, whose values are always stored as JSON")
    request = _request(given) | ({"stamps": {name: options[name] for name in sorted(stamps)}} if stamps else {})
    hides_arguments = "argsrepr" in given or "kwargsrepr" in given
    return TaskOptions(_routing(given), from_python(request, "an option"), _timing(given), hides_arguments)


def _routing(given: Mapping[str, Any]) -> Routing:
    routing = {name: getattr(given[name], "name", given[name]) for name in ROUTING_OPTIONS if name in given}
    for name, value in routing.items():
        if name == "priority" and not (type(value) is int and 0 <= value <= _HIGHEST_PRIORITY):
            raise ValueError(f"priority should be a whole number from 0 to {_HIGHEST_PRIORITY}")
        if name != "priority" and not isinstance(value, str):
            raise ValueError(f"{name} should be text or have a name, and is of type {type(value).__name__}")
    return tuple(routing.items())


def _request(given: Mapping[str, Any]) -> dict[str, Any]:
    request = {name: given[name] for name in ("headers", "shadow") if given.get(name)}
    if not isinstance(request.get("headers", {}), Mapping):
        raise ValueError("headers should be a dict")
    limits = [seconds(given[name], name) if given.get(name) else None for name in ("time_limit", "soft_time_limit")]
    if any(limits):
        request["timelimit"] = limits
    if "group_id" in given:
        request["group"] = str(given["group_id"])
    if task_id := str(given.get("task_id", "")):  # whoever chose it may wait for its result, so that is stored
        request |= {"id": task_id, "correlation_id": task_id, "ignore_result": given.get("ignore_result")}
    return request


def _timing(given: Mapping[str, Any]) -> Json:
    """Seconds from when the step is due, or "..._at" since the epoch. As in Celery, a countdown wins over an eta."""
    timing = {}
    if given.get("countdown"):
        timing["start_in"] = seconds(given["countdown"], "countdown", least=-math.inf)
    elif "eta" in given:
        timing["start_at"] = _moment(given["eta"], "eta")
    if isinstance(given.get("expires"), datetime | str):
        timing["expire_at"] = _moment(given["expires"], "expires")
    elif "expires" in given:
        timing["expire_in"] = seconds(given["expires"], "expires", least=-math.inf)
    return timing


def seconds(given: Any, name: str, least: float = 0) -> float:
    number = given.total_seconds() if isinstance(given, timedelta) else given
    is_number = isinstance(number, int | float | Decimal) and not isinstance(number, bool)
    if not (is_number and Decimal(number).is_finite() and number >= least):
        raise ValueError(f"{name} should be a number of seconds{', 0 or more' * (not least)}, and is {given!r:.100}")
    return float(max(-1, min(number, _LONGEST_SECONDS)))


def _moment(given: Any, name: str) -> float:
    try:
        return float(maybe_make_aware(datetime.fromisoformat(given) if isinstance(given, str) else given).timestamp())
    except (ValueError, OverflowError, AttributeError):
        raise ValueError(f"{name} should be a datetime, or one as ISO text, and is {given!r:.100}") from None


def policy_in(options: Mapping[str, Any]) -> dict[str, Json]:
    """The fork policies among some options. Raises ValueError."""
    policy = {name: options[name] for name in POLICIES if options.get(name) is not None}
    limit = policy.get("max_parallelism", 0)
    if not (type(limit) is int and 0 <= limit < 2**31):
        raise ValueError(f"max_parallelism should be a whole number, 0 or more, and is {limit!r:.100}")
    if not isinstance(policy.get("fail_fast", False), bool):
        raise ValueError(f"fail_fast should be True or False, and is {policy['fail_fast']!r:.100}")
    try:
        FailureLimit.read(policy.get("max_failures", 0))
    except ValueError as error:
        raise ValueError(f"max_failures {error}, and is {policy['max_failures']!r:.100}") from None
    return policy
