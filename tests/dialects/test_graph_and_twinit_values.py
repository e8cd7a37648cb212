"""What reaches a Celery task from a graph or a Twinit definition: types, defaults, and nothing skipped."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from celery import shared_task

from orchestrator import InvalidDefinition, OrchestratorError, dialects
from orchestrator.dialects.dialect import is_stored
from tests.support import twinit
from tests.support.graphs import assign, echo, fork, graph, join, loop, node, output

TYPED = {"amount": Decimal("0.10"), "due": date(2030, 1, 31), "id": UUID(int=7), "seal": b"\xff"}
SCHEMA = {"type": "object", "required": ["account"], "properties": {"account": {"type": "string"}, "dry_run": {}}}


@shared_task(name="rehearse")
def rehearse(dry_run=True, **others):
    return {"dry_run": dry_run}


def test_types_pass_through_variables_loops_and_lanes(workflows):
    workflows.task("quote", [TYPED])
    pay = workflows.task("pay", {})
    nodes = [
        node("quote", "quote", "set"),
        assign("set", "small", "{{ $json.amount }}", "each"),
        loop("each", "spread", items="{{ $output.quote }}"),
        fork("spread", "copy"),
        assign("copy", "row", "{{ $var.current_item }}", "both"),
        join("both", "pay"),
        node("pay", "pay", row="{{ $var.lane_0_row }}", small="{{ $var.small }}", text="due {{ $json.due }}"),
    ]
    output(workflows.run(graph(*nodes), TYPED))
    assert repr(pay.calls) == repr([{"row": TYPED, "small": Decimal("0.10"), "text": "due 2030-01-31"}])


def test_types_pass_through_a_twinit_fork(workflows):
    workflows.task("quote", TYPED)
    pay = workflows.task("pay", {})
    last = twinit.script("pay", "pay", row="${quote._output.scriptOutput}", due="${workflow._input.due}")
    output(workflows.run(twinit.workflow(twinit.fork("all", [twinit.script("quote", "quote")]), last), TYPED))
    assert repr(pay.calls) == repr([{"row": TYPED, "due": TYPED["due"]}])


def test_the_caller_gets_types_back(fleet):
    from_graph = fleet.start(graph(echo("a", all="{{ $json }}")), TYPED)
    from_twinit = fleet.start(twinit.workflow(twinit.script("a", "echo", all="${workflow._input}")), TYPED)
    assert repr(from_graph.get(timeout=30)) == repr({"all": TYPED})
    assert repr(from_twinit.get(timeout=30)) == repr({"scriptOutput": {"all": TYPED}})


@pytest.mark.parametrize(
    ("path", "dry_run"),
    [
        ("$json.absent", True),
        ("$json.absent.length", True),
        ("$var.unset", True),
        ("$var.copied", True),
        ("$var.options.dry", True),
        ("$output.handler.dry", True),
        ("$output.handler", True),
        ("$json.null", None),
        ("$var.null", None),
    ],
)
def test_a_path_that_finds_nothing_leaves_the_default(workflows, path, dry_run):
    nodes = [
        assign("a", "copied", "{{ $json.absent }}", "b"),
        assign("b", "options", {"dry": "{{ $json.absent }}"}, "c"),
        assign("c", "null", "{{ $json.null }}", "last"),
        node("last", "rehearse", None, {"error": "handler"}, dry_run=f"{{{{ {path} }}}}", listed=[f"{{{{ {path} }}}}"]),
        echo("handler"),
    ]
    assert output(workflows.run(graph(*nodes), {"null": None})) == {"dry_run": dry_run}


@pytest.mark.parametrize(
    ("path", "dry_run"),
    [("workflow._input.absent", True), ("last._output.scriptOutput", True), ("workflow._input.null", None)],
)
def test_a_twinit_reference_that_finds_nothing_leaves_the_default(workflows, path, dry_run):
    definition = twinit.workflow(twinit.script("last", "rehearse", dry_run=f"${{{path}}}"))
    assert output(workflows.run(definition, {"null": None})) == {"scriptOutput": {"dry_run": dry_run}}


def test_a_twinit_filter_reads_the_run_and_names_an_unknown_task(workflows):
    def definition(root):
        return twinit.workflow(twinit.script("a", "rehearse", dry_run=f"${{workflow._input.n[?(@ > $.{root})]}}"))

    record = workflows.run(definition("workflow._input.limit"), {"n": [1, 5], "limit": 2})
    assert output(record)["scriptOutput"] == {"dry_run": [5]}
    assert_refused_unless_stored(definition("limit"), "there is no task 'limit'")


def test_a_triggers_schema_declares_the_input(workflows):
    definition = graph(node("start", "ManualTrigger", input_schema=SCHEMA, response_mode="lastNode"))
    assert dialects.load([definition])[0].plan.inputs == ("account", "dry_run")
    assert output(workflows.run(definition, {"account": "a"})) == {"account": "a"}
    with pytest.raises(OrchestratorError, match="'account' is a required property"):
        workflows.run(definition, {})


def assert_refused_unless_stored(definition, words):
    with pytest.raises(InvalidDefinition, match=words):
        dialects.load([definition])
    token = is_stored.set(True)
    try:
        assert dialects.load([definition])[0].plan.named
    finally:
        is_stored.reset(token)


@pytest.mark.parametrize(
    ("definition", "key"),
    [
        (graph(echo("a")) | {"guardRails": [{"max": 1}]}, "guardRails"),
        (graph(echo("a") | {"enabled": False}), "enabled"),
        (graph(echo("a"), echo("b")) | {"connections": [{"from": "a", "to": "b", "condition": "x"}]}, "condition"),
        (graph(node("a", "Delay", duration_ms=1, skip=True)), "skip"),
        (graph(node("a", "EndNode", output=1)), "output"),
        (graph(node("a", "FormTrigger", form_schema={"type": "money"})), "form_schema"),
        (twinit.workflow(twinit.script("a", "echo") | {"_retryCount": 3}), "_retryCount"),
        (twinit.workflow(twinit.script("a", "echo"), _timeoutSecond=5), "did you mean '_timeoutSeconds'"),
    ],
)
def test_a_key_that_could_change_the_result_is_refused_by_name(definition, key):
    assert_refused_unless_stored(definition, key)


def test_keys_that_cannot_change_the_result_are_let_through():
    drawn = echo("a") | {"label": "A", "position": {"x": 1}}
    for definition in (
        graph(drawn) | {"status": "Published", "variables": [], "x-owner": "ann"},
        twinit.workflow(twinit.script("a", "echo"), _description="A", _namespaces=["n"]),
    ):
        assert dialects.load([definition])[0].plan.warnings == []
