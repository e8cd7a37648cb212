"""Every key of the specification's schema and of Zigflow's is run, refused by name, or listed as inert."""

from copy import deepcopy

import pytest

from orchestrator import InvalidDefinition, dialects
from orchestrator.dialects.dialect import is_stored
from orchestrator.dialects.serverless import models
from orchestrator.dialects.serverless.inert import INERT
from tests.support.serverless import (
    activity,
    assign,
    call,
    do,
    fork,
    get,
    raising,
    refusal,
    specification,
    tasks,
    zigflow,
)

URL = "http://127.0.0.1/"
MINUTE, HOUR = {"minutes": 1}, {"hours": 1}
NOTHING_FITS = {"document": False}
TASK = "do.0.it"


def spec(task=None, **top):
    return specification(it=task or assign(a=1), then=assign(given="${ . }", context="${ $context }")) | top


def zig(task=None, **top):
    return zigflow(it=task or assign(a=1), then=assign(given="${ $output }", context="${ $context }")) | top


def guarded(task=None, flavour=spec, **catch):
    return flavour({"try": tasks(risky=task or raising()), "catch": catch})


def retrying(task=None, **policy):
    return guarded(task, retry={"delay": MINUTE, "limit": {"attempt": {"count": 3}}} | policy)


def authenticating(**policy):
    return spec(get({"uri": URL, "authentication": policy}))


def optioned(name="broken", **options):
    return zig(activity(name) | {"metadata": {"activityOptions": options}})


def child(flavour=spec, **keys):
    return flavour({"run": {"workflow": {"name": "child"} | keys}})


def with_key(definition, place, value):
    """A copy that has the value at a dotted place."""
    *way, last = (int(key) if key.isdigit() else key for key in place.split("."))
    holder = changed = deepcopy(definition)
    for key in way:
        holder = holder.setdefault(key, {}) if isinstance(holder, dict) else holder[key]
    holder[last] = value
    return changed


def each(flavour, item):
    return flavour({"for": {"in": "${ [5, 6] }"}, **do(one=assign(seen=f"${{ {item} }}"))})


CATCH, RETRY, OPTIONS = f"{TASK}.catch", f"{TASK}.catch.retry", f"{TASK}.metadata.activityOptions"
AUTHENTICATION = f"{TASK}.with.endpoint.authentication"
REPORT = do(report=assign(error="${ $error }"))
POLICY = f"{OPTIONS}.retryPolicy"
DRAFT_7 = {"document": {"dependencies": {"n": ["absent"]}}}

# A definition, a place in it, and a value for that place that must change what the run does.
RUN = [
    *(
        case
        for flavour in (spec, zig)
        for case in (
            (flavour(), "input.schema", NOTHING_FITS),
            (flavour(), f"{TASK}.if", "${ false }"),
            (flavour(), f"{TASK}.then", "end"),
            (flavour(), f"{TASK}.set", "${ {b: 2} }"),
            *((flavour(), f"{TASK}.{stage}.schema", NOTHING_FITS) for stage in ("input", "output", "export")),
            *((flavour(), f"{TASK}.{stage}.as", {"b": 2}) for stage in ("output", "export")),
            (flavour(assign() | {"input": {"schema": DRAFT_7}}), f"{TASK}.input.schema.format", "json:draft-07"),
            *((flavour({"wait": {"seconds": 0}}), f"{TASK}.wait.{unit}", 90) for unit in ("days", "hours", "minutes")),
            (flavour({"wait": {"seconds": 0}}), f"{TASK}.wait.milliseconds", 90_000),
            (flavour(fork(a=assign(a=1))), f"{TASK}.fork.compete", True),
            (each(flavour, "1"), f"{TASK}.while", "${ false }"),
            (flavour({"switch": tasks(a={"then": "end"})}), f"{TASK}.switch.0.a.when", "${ false }"),
            (flavour(get(URL)), f"{TASK}.with.output", "raw"),
            (flavour(get(URL + "moved")), f"{TASK}.with.redirect", True),
            *((flavour(get(URL)), f"{TASK}.with.{key}", {"a": "b"}) for key in ("headers", "query", "body")),
            *((flavour(raising()), f"{TASK}.raise.error.{key}", "why") for key in ("title", "detail")),
            (child(flavour), f"{TASK}.run.await", False),
        )
    ),
    (spec(), "input.from", "error"),
    (spec(), "output.as", "1"),
    (spec(), "output.schema", NOTHING_FITS),
    (spec({"wait": HOUR}), "timeout.after", MINUTE),
    (spec({"wait": HOUR}), f"{TASK}.timeout.after", MINUTE),
    (spec(assign(a="${ . }")), f"{TASK}.input.from", ".n"),
    (spec(call("f")), "use.functions.f", assign()),
    (spec({"raise": {"error": "e"}}, use={"errors": {"e": raising()["raise"]["error"]}}), "use.errors.e.status", 1),
    (guarded(retry="r") | {"use": {"retries": {"r": {"when": "false"}}}}, "use.retries.r.when", "error"),
    (spec({"wait": HOUR}, timeout="t", use={"timeouts": {"t": {"after": "P1D"}}}), "use.timeouts.t.after", MINUTE),
    (
        authenticating(use="a") | {"use": {"authentications": {"a": {"bearer": {"token": "t"}}}}},
        "use.authentications.a.bearer.token",
        "other",
    ),
    (spec(get({"uri": URL})), f"{AUTHENTICATION}.basic", {"username": "a", "password": "b"}),
    *((spec(get({"uri": URL})), f"{AUTHENTICATION}.{scheme}.use", "UNSET") for scheme in ("basic", "bearer")),
    (each(spec, "$item"), f"{TASK}.for.in", [{"a": 1}]),
    (child(), f"{TASK}.run.workflow.input", {"n": 2}),
    (child(), f"{TASK}.run.workflow.version", "9.9.9"),
    (child(), f"{TASK}.run.return", "none"),
    (guarded(**REPORT), f"{TASK}.try.0.risky.raise.error.instance", "/mine"),
    *((guarded(), f"{CATCH}.errors.with.{key}", "1") for key in ("type", "status", "title", "detail", "details")),
    (guarded(), f"{CATCH}.errors.with.instance", "/elsewhere"),
    (guarded(), f"{CATCH}.then", "end"),
    (guarded(), f"{CATCH}.do", REPORT["do"]),
    *((guarded(), f"{CATCH}.{key}", value) for key, value in (("when", "false"), ("exceptWhen", "true"))),
    *((retrying(), f"{RETRY}.{key}", value) for key, value in (("when", "false"), ("exceptWhen", "true"))),
    *((retrying(), f"{RETRY}.backoff.{kind}", {}) for kind in ("linear", "exponential")),
    (retrying(backoff={"linear": {}}), f"{RETRY}.backoff", {"constant": {}}),
    (retrying(), f"{RETRY}.delay", HOUR),
    (retrying(), f"{RETRY}.jitter", {"from": HOUR, "to": HOUR}),
    (retrying(), f"{RETRY}.limit.duration", MINUTE),
    (retrying(), f"{RETRY}.limit.attempt.count", 1),
    (retrying({"wait": HOUR}), f"{RETRY}.limit.attempt.duration", MINUTE),
    *((each(zig, "$data.other"), f"{TASK}.for.{key}", "other") for key in ("each", "at")),
    (guarded(flavour=zig, **do(report=assign(seen="${ $data.why.type }"))), f"{CATCH}.as", "why"),
    (zig({"wait": {"until": "2000-01-01T00:00:00Z"}}), f"{TASK}.wait.until", "${ 1 }"),
    (zig(activity("echo")), f"{TASK}.with.arguments", [1]),
    (child(zig), f"{TASK}.run.workflow.type", "test-other"),
    (zig(activity("broken")), "document.metadata.activityOptions.retryPolicy.maximumAttempts", 1),
    (optioned(), f"{POLICY}.initialInterval", MINUTE),
    (optioned(), f"{POLICY}.backoffCoefficient", 60),
    (optioned(), f"{POLICY}.nonRetryableErrorTypes", ["RuntimeError"]),
    (optioned(retryPolicy={"initialInterval": HOUR}), f"{POLICY}.maximumInterval", HOUR),
    (optioned("stuck"), "timeout.after", HOUR),
    (optioned("stuck"), f"{OPTIONS}.startToCloseTimeout", HOUR),
    (optioned("stuck", startToCloseTimeout=HOUR), f"{OPTIONS}.scheduleToCloseTimeout", MINUTE),
]
# Those that the table cannot show, and why.
SHOWN_OTHERWISE = {
    *("name", "workflowType"),  # what a workflow is registered as
    *("language", "mode", "evaluate"),  # their one value is the default, and any other is refused
    "scheduleToStartTimeout",  # it needs a queue with no worker
}

REFUSED = [
    *(
        case
        for flavour in (spec, zig)
        for case in (
            *((flavour(), TASK, {kind: {}}, kind) for kind in ("listen", "emit")),
            *((flavour(), TASK, call(name), name) for name in ("asyncapi", "grpc", "openapi", "a2a", "mcp")),
            *((flavour(), TASK, {"run": {kind: {}}}, kind) for kind in ("container", "script", "shell")),
            *((child(flavour), f"{TASK}.run.return", form, "return") for form in ("stderr", "code", "all")),
            (flavour(), "input.schema.resource", {}, "resource"),
            (flavour(), "input.schema", {"format": "avro", "document": {}}, "format"),
            (flavour(), "input.schema", {"format": "json:draft-99", "document": {}}, "json:draft-99"),
        )
    ),
    *((spec(get({"uri": URL})), f"{AUTHENTICATION}.{scheme}", {}, scheme) for scheme in ("digest", "oauth2", "oidc")),
    (spec(), "use.extensions", [], "extensions"),
    (spec(), "evaluate.mode", "loose", "mode"),
    (spec(), "evaluate.language", "js", "language"),
    (child(zig), f"{TASK}.run.workflow.input", {}, "'input' is not supported"),
    (zig(raising()), f"{TASK}.raise.error", "named", "raise.error"),
    (guarded(flavour=zig, **do(a=assign())), f"{CATCH}.then", "end", "catch.then"),
]

# A definition that has each place of the list, and where.
PLACES = {
    "workflow": (spec(), ""),
    "document": (spec(), "document."),
    "task": (spec(), f"{TASK}."),
    "use": (spec(), "use."),
    "run.workflow": (child(), f"{TASK}.run.workflow."),
    "zigflow workflow": (zig(), ""),
    "zigflow activity": (zig(activity("echo", 1)), f"{TASK}.with."),
    "zigflow activityOptions": (optioned(), f"{OPTIONS}."),
    "zigflow error": (zig(raising()), f"{TASK}.raise.error."),
    "zigflow run.workflow": (child(zig), f"{TASK}.run.workflow."),
}
SAMPLES = {"metadata": {"a": 1}, "output": {"as": "${ 1 }", "schema": NOTHING_FITS}}


@pytest.fixture
def outcome(workflows):
    """All that a run does: its end, its steps, its requests and the minutes that it takes."""
    workflows.register(specification("child", one=assign(got="${ . }")), zigflow("test-other", one=assign(other=1)))
    workflows.task("echo", lambda *given: list(given))
    workflows.task("broken", RuntimeError())
    workflows.task("stuck", workflows.HANG)
    server = workflows.http("*", lambda request: (302 if "moved" in request.url else 200, {"a": 1}))

    def run(definition):
        before = len(server.calls)
        record = workflows.run(definition, {"n": 1})
        steps = [(one["referenceTaskName"], one["status"]) for one in record["tasks"]]
        minutes = (record["endTime"] - record["startTime"] + 5_000) // 60_000  # a whole one may be a moment short
        ending = [record[key] for key in ("status", "output", "reasonForIncompletion") if key in record]
        return ending, steps, server.calls[before:], minutes

    return run


@pytest.mark.parametrize(("definition", "place", "value"), RUN, ids=[place for _, place, _ in RUN])
def test_a_key_that_is_run_changes_the_run(outcome, definition, place, value):
    assert outcome(definition) == outcome(definition) != outcome(with_key(definition, place, value))


@pytest.mark.parametrize(("definition", "place", "value", "name"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_key_that_is_not_run_is_refused_by_name(definition, place, value, name):
    assert name in refusal(with_key(definition, place, value))


@pytest.mark.parametrize(("place", "key"), [(place, key) for place, keys in INERT.items() for key in keys])
def test_an_inert_key_changes_nothing(outcome, place, key):
    definition, prefix = PLACES[place]
    if key == "taskQueue" and place == "document":  # which would make the file Zigflow's
        definition = zig()
    assert outcome(with_key(definition, prefix + key, SAMPLES.get(key, "other"))) == outcome(definition)


def descendants(model):
    return [one for inner in model.__subclasses__() for one in (inner, *descendants(inner))]


def test_no_key_is_accepted_without_being_accounted_for():
    dialects.load([spec()]), dialects.load([zig()])  # which imports every model
    shown = {key for _, place, value in RUN for key in (*place.split("."), *(value if type(value) is dict else ()))}
    assert not [
        (model.__name__, key)
        for model in descendants(models.Model)
        for name, field in model.model_fields.items()
        if not field.is_required()
        and (key := field.alias or name) not in {*shown, *SHOWN_OTHERWISE, *INERT.get(model.PART, ())}
    ]


@pytest.mark.parametrize(
    "definition",
    [
        spec(get(URL + "{+path}")),
        with_key(child(), f"{TASK}.run.return", "code"),
        with_key(child(zig), f"{TASK}.run.return", "none"),
        spec(input={"schema": {"format": "json:draft-99", "document": {}}}),
        spec(input={"schema": {"format": "json:draft-04", "document": {"exclusiveMinimum": 0}}}),
    ],
)
def test_what_was_once_accepted_still_builds_when_it_is_stored(definition):
    with pytest.raises(InvalidDefinition):
        dialects.load([definition])
    token = is_stored.set(True)
    try:
        assert dialects.load([definition])
    finally:
        is_stored.reset(token)
