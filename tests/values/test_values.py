"""A value reaches the next task, and the caller, as it left the last one."""

import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator.values import NotJson, deserialize, from_python, loads, serialize, to_python
from orchestrator.values.typed import typed
from tests.support.conductor import fan_out, fork, latest, loop, simple, sub, task, wait, workflow
from tests.support.typed import VALUES, Money

TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(["\x1f", "__type__", "decimal"])
LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), TEXT, st.binary(max_size=8), st.uuids()),
    *(st.floats(allow_nan=False, allow_infinity=False), st.decimals(allow_nan=False, allow_infinity=False)),
    *(st.dates(), st.times(), st.datetimes()),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4)))
def test_any_value_comes_back_from_the_store_as_it_went_in(value):
    back = to_python(deserialize(serialize(from_python(value, "it"))))
    assert repr(back) == repr(value).replace(", fold=1", "")


def test_a_results_types_reach_the_next_task_and_the_caller(fleet):
    looks = simple("seen", values="${typed_values.output}")
    assert fleet.start(workflow(simple("typed_values"), looks)).get(timeout=30) == {"seen": repr({"values": VALUES})}
    run = fleet.start(workflow(simple("typed_values")))
    assert repr(run.get(timeout=30)) == repr(run.result) == repr(fleet.record(run)["output"]) == repr(VALUES)


@pytest.mark.parametrize(
    ("steps", "path"),
    [
        ([fan_out("echo", "${workflow.input.items}")], "_echo_0.output.it"),
        ([fork(simple("echo", it="${workflow.input.it}"))], "fork_join.output.echo.it"),
        (
            [sub("child", workflow(simple("echo", it="${workflow.input.it}")), it="${workflow.input.it}")],
            "child.output.it",
        ),
        ([task("SET_VARIABLE", "set", {"it": "${workflow.input.it}"})], "workflow.variables.it"),
        (
            [loop("each", simple("echo", it="${each.output.loopItem.it}"), items="${workflow.input.items}")],
            "echo.output.it",
        ),
        ([wait("approval")], "approval.output.it"),
    ],
)
def test_the_inputs_types_last_through_every_construct(workflows, steps, path):
    signals = {"approval": {"it": VALUES}} if "approval" in path else {}
    definition = workflow(steps, simple("seen", it=f"${{{path}}}"))
    record = workflows.run(definition, {"it": VALUES, "items": [{"it": VALUES}]}, signals=signals)
    assert record["output"] == {"seen": repr({"it": VALUES})}


def test_a_retry_keeps_the_types_of_its_new_arguments(workflows):
    record = workflows.run(workflow(simple("retries_with", amount=Decimal("0.10"))))
    assert record["output"] == {"result": "Decimal('0.20')"}


def test_scripts_requests_and_the_command_line_see_json(fleet):
    script = task("INLINE", "script", {"expression": "JSON.stringify($.it)", "it": "${workflow.input.it}"})
    text = simple("echo", text="${workflow.input.it.amount} on ${workflow.input.it.day}")
    given = {"it": {"amount": Decimal("10.10"), "day": date(2027, 1, 31), "raw": b"hi", "price": VALUES["money"]}}
    record = fleet.run(workflow(script, text), given)
    form = {"amount": 10.1, "day": "2027-01-31", "raw": "aGk=", "price": {"amount": 9.9, "currency": "EUR"}}
    assert json.loads(latest(record)["script"]["outputData"]["result"]) == form
    assert record["output"] == {"text": "10.10 on 2027-01-31"}
    shown = fleet.cli("show", record["workflowId"], "--json").stdout
    assert json.loads(shown)["input"] == {"it": form} and '"amount":10.10' in shown


def test_celerys_own_handle_gets_the_types_too(fleet):
    run = fleet.start(workflow(simple("echo", amount=Decimal("0.10"))))
    assert repr(fleet.app.AsyncResult(run.id).get(timeout=30)) == "{'amount': Decimal('0.10')}"


def test_data_that_looks_like_an_unknown_type_does_not_break_the_handle(fleet):
    given = {"it": {"__type__": "nothing", "__value__": 1}}
    run = fleet.start(workflow(simple("echo", it="${workflow.input.it}")), given)
    assert (run.get(timeout=30), run.state) == (given, "SUCCESS")


def test_a_type_that_this_process_has_not_registered_is_not_passed_off_as_json():
    value = typed("kombu:elsewhere", {"n": 1})
    with pytest.raises(NotJson, match=r"'elsewhere'.*not registered with kombu"):
        to_python(value)
    assert to_python(value, strict=False) == {"n": 1}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"amount": 10.1}, Decimal("10.1")),
        ({"amount": "10.10"}, Decimal("10.10")),
        ({"amount": 10}, Decimal(10)),
        ({"day": "2027-01-31"}, date(2027, 1, 31)),
        ({"amounts": [0.1, "0.20"]}, [Decimal("0.1"), Decimal("0.20")]),
        ({"either": "0.10"}, "0.10"),
        ({"either": 0.1}, Decimal("0.1")),
        ({"raw": "aGk="}, b"hi"),
        ({"price": {"amount": 9.9, "currency": "EUR"}}, Money(Decimal("9.9"), "EUR")),
        ({"other": 0.1}, 0.1),
    ],
)
def test_an_annotation_gives_json_its_type(workflows, given, wanted):
    assert workflows.run(workflow(simple("annotated", **given)))["output"] == {"result": repr(wanted)}


@pytest.mark.parametrize("given", [{"amount": "ten"}, {"amount": "NaN"}, {"day": "31/01/2027"}, {"raw": "not base64"}])
def test_json_that_cannot_be_the_annotated_type_fails_the_step(workflows, given):
    assert (
        f"{next(iter(given))!r} should be"
        in workflows.run(workflow(simple("annotated", **given)))["reasonForIncompletion"]
    )


def test_the_same_id_with_the_same_typed_input_is_one_run(fleet):
    definition = workflow(simple("echo"))
    for _ in range(2):
        fleet.start(definition, VALUES, task_id="typed").get(timeout=30)
    with pytest.raises(orchestrator.Refused, match="exists already"):
        fleet.start(definition, VALUES | {"decimal": Decimal("0.11")}, task_id="typed")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((text, float) for text in ("19.99", "0.0", "1e3", "0.30000000000000004", "0.10000000000000001", "5e-324")),
        *((text, Decimal) for text in ("99999999999999.99", "9007199254740993.0", "1e-400", "1e400")),
    ],
)
def test_a_number_is_a_float_only_where_that_does_not_change_it(text, kind):
    assert (type(number := loads(text)), number) == (kind, kind(text))
