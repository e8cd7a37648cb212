"""What a Celery task is given in either flavour: values of their own types, and its defaults where there is none."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest

from tests.support.serverless import activity, assign, call, do, fork, output, specification, zigflow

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
