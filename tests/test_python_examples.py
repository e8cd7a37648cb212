"""The examples in examples/python do what their docstrings say."""

import importlib
import json
import os
import shlex
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import orchestrator

FOLDER = Path(__file__).parents[1] / "examples" / "python"
ORDER = {"id": 7, "total": "59.90", "country": "NL"}
CLAIM = {"employee": "ada", "amount": "420.00"}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


def outputs(record, task):
    return [step["outputData"] for step in record["tasks"] if step["taskDefName"] == task]


def test_payouts_add_up_to_the_cent(workflows, example):
    record = workflows.run(example("payouts").payouts, date(2027, 1, 31))
    assert record["output"] == {"sellers": 3, "total": Decimal("195.60")}


def test_beat_starts_one_run_a_night_however_often_it_fires(workflows, example, monkeypatch):
    payouts = example("payouts")
    workflows.register(payouts.payouts, name="payouts")
    pay = workflows.task(payouts.pay, lambda due: {"paid": due["amount"]})
    fire = payouts.start_tonight
    assert payouts.BEAT_SCHEDULE["payouts"]["task"] == fire.name
    nights = [date(2027, 1, 30), date(2027, 1, 31)]

    for night in nights:
        monkeypatch.setattr(payouts, "today", lambda night=night: night)
        run_id = fire()
        fire()  # while the run is under way
        orchestrator.start_workflow.AsyncResult(run_id).get(timeout=60)
        fire()  # and after its end

    runs = orchestrator.list_runs("payouts")
    assert sorted((run["workflowId"], run["status"]) for run in runs) == [
        ("payouts-2027-01-30", "COMPLETED"),
        ("payouts-2027-01-31", "COMPLETED"),
    ]
    paid = sorted((due["night"], due["seller"]) for (due,) in pay.calls)
    assert paid == [(night, seller) for night in nights for seller in sorted(payouts.EARNINGS)]


def test_an_order_that_ships_is_not_refunded(workflows, example):
    record = workflows.run(example("checkout").checkout, ORDER)
    assert record["output"] == {"charged": Decimal("59.90"), "ships_from": "Rotterdam"}
    assert outputs(record, "checkout.refund") == []


def test_an_order_that_cannot_be_shipped_is_refunded(workflows, example):
    record = workflows.run(example("checkout").checkout, ORDER | {"country": "AQ"})
    assert record["status"] == "FAILED"
    assert "no carrier goes to AQ" in record["reasonForIncompletion"]
    assert outputs(record, "checkout.refund") == [{"refunded": Decimal("59.90")}]


def test_an_order_that_looks_like_fraud_is_never_charged(workflows, example):
    record = workflows.run(example("checkout").checkout, ORDER | {"total": "20000"})
    assert "looks like fraud" in record["reasonForIncompletion"]
    assert outputs(record, "checkout.charge") == []


def test_an_approved_expense_is_paid(workflows, example):
    record = workflows.run(example("approval").expense, CLAIM, signals={"manager": {"approved": True}})
    assert record["output"] == {"employee": "ada", "paid": Decimal("420.00")}


def test_an_expense_that_nobody_answers_is_not_paid(workflows, example):
    record = workflows.run(example("approval").expense, CLAIM)
    assert record["output"] == {"employee": "ada", "paid": 0}


def test_the_command_in_word_counts_docstring_prints_the_commonest_words(example):
    (command,) = [line for line in example("word_count").__doc__.splitlines() if "orchestrator run" in line]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        shlex.split(command), cwd=FOLDER, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"to": 4, "be": 3}
