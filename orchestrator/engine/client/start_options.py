"""The options of `apply_async`, as they apply to a run. Each works or is refused by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from celery.utils.time import maybe_make_aware

from orchestrator.celery_internals import ROUTING_OPTIONS
from orchestrator.engine.client import arguments
from orchestrator.errors import Refused, did_you_mean
from orchestrator.plan import Polling

_LONGEST_WAIT_SECONDS = 1e11  # over 3,000 years
_HIGHEST_PRIORITY = 255

_FOLLOW_UP = "start_workflow cannot be linked or chained; put what follows in the workflow itself"
_TIME_LIMIT = "give the workflow or its tasks a timeout instead"
_REFUSED = {
    **dict.fromkeys(("link", "link_error", "chain", "chord"), _FOLLOW_UP),
    **dict.fromkeys(("time_limit", "soft_time_limit"), _TIME_LIMIT),
    **dict.fromkeys(("router", "route_name"), "each step goes where task_routes sends its task"),
    **dict.fromkeys(("result_cls", "task_type"), "a run has a handle of its own"),
    **dict.fromkeys(("correlation_id", "version"), "pass it in the keyword arguments"),
    "retries": "each step counts its own retries",
}
_OF_THE_RUN = (
    "countdown",
    "eta",
    "expires",
    "headers",
    "stamped_headers",
    "ignore_result",
    "polling",
    "start_key",
    *ROUTING_OPTIONS,
)
# These concern the first message alone, and Celery applies them to it.
_OF_THE_MESSAGE = (
    *("producer", "publisher", "connection", "retry", "retry_policy", "timeout", "confirm_timeout", "declare"),
    *("serializer", "compression", "delivery_mode", "mandatory", "immediate", "shadow", "argsrepr", "kwargsrepr"),
    *("add_to_parent", "group_id", "group_index", "root_id", "parent_id", "reply_to", "origin"),
    "replaced_task_nesting",
)


class StartKey(NamedTuple):
    """Keeps a workflow from being started while another of its runs has the key, or with `while_live` is under way."""

    text: str
    while_live: bool = False


@dataclass
class StartOptions:
    key: StartKey | None = None
    delay: float = 0  # seconds
    expires_in: float | None = None
    priority: int | None = None
    polling: Polling | None = None  # of a start through Conductor's API, which drives the run and sends no message
    routing: dict[str, Any] = field(default_factory=dict)
    for_message: dict[str, Any] = field(default_factory=dict)


def refuse_unsupported(options: Mapping[str, Any]) -> None:
    for name, why in _REFUSED.items():
        if options.get(name):
            raise Refused(f"the option {name!r} does not apply to a run: {why}")


def read(options: Mapping[str, Any]) -> StartOptions:
    given = {name: value for name, value in options.items() if value is not None}
    refuse_unsupported(given)
    stamps, headers = given.get("stamped_headers", ()), given.get("headers", {})
    if not (isinstance(stamps, list | tuple | set) and all(isinstance(one, str) and one in options for one in stamps)):
        raise Refused("stamped_headers should list the names of other options")
    if not (isinstance(headers, Mapping) and all(isinstance(name, str) for name in headers)):
        raise Refused("headers should be a dict whose keys are text")
    known = (*_OF_THE_RUN, *_OF_THE_MESSAGE, *_REFUSED, *stamps)
    if unknown := next((name for name in given if name not in known), None):
        raise Refused(f"start_workflow has no option {unknown!r}{did_you_mean(unknown, known)}")
    routing = {name: given[name] for name in ROUTING_OPTIONS if name in given}
    for name, value in routing.items():
        if name != "priority":
            if not isinstance(text := getattr(value, "name", value), str):
                raise Refused(f"{name} should be text or have a name, and is of type {type(value).__name__}")
            arguments.text(text, name)
    passed = (*_OF_THE_MESSAGE, "headers", "stamped_headers")
    start = StartOptions(routing=routing, for_message={name: given[name] for name in passed if name in given})
    start.for_message |= {name: options[name] for name in stamps}
    if "start_key" in given:
        if not isinstance(key := given["start_key"], StartKey):
            raise Refused("start_key is for Conductor's API; give the run a task_id, which serves the same end")
        start.key = key._replace(text=arguments.text(key.text, "the idempotency key"))
    if "priority" in given:
        start.priority = arguments.whole_number(given["priority"], "priority", _HIGHEST_PRIORITY)
    if not isinstance(polling := given.get("polling"), Polling | None):
        raise Refused("the option 'polling' is for Conductor's API alone")
    start.polling = polling
    if "countdown" in given:
        start.delay = _seconds(given["countdown"], "countdown")
    if "eta" in given and not start.delay:  # as in Celery, a countdown wins
        start.delay = _seconds_until(given["eta"], "eta")
    if "expires" in given:
        is_moment = isinstance(given["expires"], datetime | str)
        start.expires_in = (_seconds_until if is_moment else _seconds)(given["expires"], "expires")
    return start


def _seconds(given: Any, name: str) -> float:
    is_number = isinstance(given, int | float | Decimal) and not isinstance(given, bool)
    if not (is_number and Decimal(given).is_finite()):
        raise Refused(f"{name} should be a number of seconds")
    return float(max(-1, min(given, _LONGEST_WAIT_SECONDS)))


def _seconds_until(given: Any, name: str) -> float:
    try:
        moment = datetime.fromisoformat(given) if isinstance(given, str) else given
        if not isinstance(moment, datetime):
            raise ValueError
        return _seconds((maybe_make_aware(moment) - datetime.now(UTC)).total_seconds(), name)
    except (ValueError, OverflowError):
        raise Refused(f"{name} should be a datetime, or one as ISO text") from None
