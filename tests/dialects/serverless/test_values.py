"""What a Celery task is given in either flavour: values of their own types, and its defaults where there is none."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from celery import shared_task

from orchestrator.errors import OrchestratorError
from tests.support.serverless import activity, assign, call, do, fork, output, specification, tasks, zigflow

LINE = {"amount": Decimal("0.10"), "due": date(2027, 1, 31), "id": UUID(int=7), "scan": b"\xff", "rate": 0.1}


def test_types_last_through_every_stage_of_the_specification(workflows):
    workflows.task("quote", {"lines": [LINE]})
    pay = workflows.task("pay", {})
    definition = specification(
        quote=call("quote") | {"export": {"as": "$context + {first: .[0]}"}, "output": {"as": "[.lines[]]"}},
        both=fork(one={"set": "${ map(select(.amount > 0 and .due >= '2027')) }"}),
        each={"for": {"in": "add"}, **do(pay={"call": "pay", "with": "${ $item + {} }"})},
        again={"call": "pay", "with": "${ $context.first | with_entries(.) }"},
    )
    workflows.run(definition)
    assert repr(pay.calls) == repr([LINE, LINE])


def test_types_last_through_every_stage_of_zigflow(workflows):
    workflows.task("quote", {"lines": [LINE], "count": Decimal(1)})
    pay = workflows.task("pay", {})
    definition = zigflow(
        quote=activity("quote") | {"export": {"as": "${ {first: .lines[0]} }"}},
        keep={"set": "${ {lines: [$data.quote.lines[]]} }"},
        each={"for": {"in": "${ $data.lines }"}, **do(pay=activity("pay", "${ $data.item + {} }"))},
        times={"for": {"in": "${ $data.quote.count }"}, **do(pay=activity("pay", "${ $context.first }"))},
    )
    workflows.run(definition)
    assert repr(pay.calls) == repr([LINE, LINE])


@pytest.mark.parametrize(("flavour", "given"), [(specification, "."), (zigflow, "$input")])
def test_types_last_from_the_input_to_the_output(fleet, flavour, given):
    definition = flavour(copy=assign(lines=f"${{ [{given} | .lines[]] }}"))
    assert repr(output(fleet, definition, {"lines": [LINE]})) == repr({"lines": [LINE]})


@shared_task(name="values.transfer")
def real_transfer(account, dry_run="default"):
    raise NotImplementedError


def transfer(dry_run):
    return call("values.transfer", account="${ 1 + 1 }", dry_run=dry_run)


def child(name, **keys):
    return {"run": {"workflow": {"name": name, **keys}}}


def zigflow_transfer(dry_run):
    return activity("values.transfer", {"account": 2, "dry_run": dry_run})


ROUTES = {
    "directly": specification(pay=transfer("${ .options[0].dry }")),
    "by a variable": specification(pay=transfer("${ $workflow.input['options'][-1].dry? }")),
    "by a set": specification(keep=assign(dry="${ .options[0].dry }"), nap={"wait": "PT1S"}, pay=transfer("${ .dry }")),
    "by the context": specification(
        keep=assign() | {"input": {"from": {"dry": "${ .options[0].dry }"}}, "export": {"as": "$input"}},
        both=fork(pay=transfer("${ $context.dry }")),
    ),
    "by a child": specification(pay=child("paying", input={"dry": "${ .options[0].dry }"})),
    "by a detached child": specification(
        pay={"run": child("paying", input={"dry": "${ .options[0].dry }"})["run"] | {"await": False}}
    ),
    "by $data": zigflow(
        earlier=assign(dry=False),
        keep=assign(dry="${ $input.options[0].dry }"),
        nap={"wait": {"seconds": 1}},
        guard={"try": tasks(pay=zigflow_transfer("${ $data.dry }")), "catch": do(note=assign())},
    ),
    "by a detached list": zigflow(
        earlier=assign(dry="${ $input.absent }"),
        keep=assign(dry="${ $input.options[0].dry }"),
        start={"run": {"await": False, "workflow": {"type": "paying"}}},
        paying=do(pay=zigflow_transfer("${ $data.dry }")),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_path_that_finds_nothing_leaves_the_default(workflows, route):
    stand_in = workflows.task("values.transfer", {})
    workflows.register(specification("paying", pay=transfer("${ .dry }")))
    for options in (None, [], [{}], [{"dry": None}], [{"dry": False}]):
        assert workflows.run(ROUTES[route], {"options": options})["status"] == "COMPLETED"
    assert [one.get("dry_run", "default") for one in stand_in.calls] == ["default", "default", "default", None, False]


@pytest.mark.parametrize(
    ("given", "expected"),
    [({"account": 1}, [1, "default"]), ({"account": 1, "dry": None}, [1, None]), ({"dry": True}, [None, True])],
)
def test_a_positional_argument_that_finds_nothing_leaves_the_default(workflows, given, expected):
    stand_in = workflows.task("values.transfer", {})
    workflows.run(zigflow(pay=activity("values.transfer", "${ $input.account }", "${ $input.dry }")), given)
    assert stand_in.calls == [expected]


@pytest.mark.parametrize("flavour", [specification, zigflow])
def test_a_run_that_misspells_a_declared_input_is_refused(workflows, flavour):
    definition = flavour(a=assign()) | {"input": {"schema": {"document": {"properties": {"dry_run": {}}}}}}
    with pytest.raises(OrchestratorError, match="dry_run"):
        workflows.run(definition, {"dryRun": True})
    assert workflows.run(definition, {"dry_run": True, "note": 1})["status"] == "COMPLETED"
