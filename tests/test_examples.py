"""The Conductor examples, on the tasks in workers/."""

import json
import shlex
from decimal import Decimal
from itertools import pairwise

import pytest

import orchestrator
from tests.support.conductor import latest, statuses
from tests.support.fleet import ROOT

EXAMPLES = ["payments", "weather", "cart", "notifications", "compliance"]


@pytest.fixture
def run(fleet):
    orchestrator.register(*(ROOT / "examples" / name for name in EXAMPLES))
    return fleet.run


def test_the_demo_pays_a_batch_in_parallel(fleet):
    recipe = (ROOT / "Makefile").read_text().partition("\ndemo:")[2].splitlines()[1]
    done = fleet.cli(*shlex.split(recipe)[1:], "--json", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    payments = [task for task in record["tasks"] if task["taskType"] == "SUB_WORKFLOW"]
    assert 5 <= len(payments) == record["output"]["deposits"] <= 10
    in_turn = pairwise(sorted(payments, key=lambda one: one["startTime"]))
    assert any(second["startTime"] < first["endTime"] for first, second in in_turn)


def test_a_batch_holds_large_deposits_and_sums_the_rest(run):
    summary = run("batch-process-payments", {"batchCount": 9})["output"]
    assert summary == {"deposits": 9, "posted": 7, "postedAmount": 35753.25, "heldAccounts": ["acct-1004", "acct-1008"]}


def test_a_batch_may_be_empty(run):
    summary = run("batch-process-payments", {"batchCount": 0})["output"]
    assert summary == {"deposits": 0, "posted": 0, "postedAmount": 0, "heldAccounts": []}


def test_a_payment_to_an_unknown_account_is_not_booked(run):
    record = run("deposit-payment", {"accountId": "nobody", "amount": 10})
    assert "there is no account 'nobody'" in record["reasonForIncompletion"]
    assert "book" not in latest(record)


def test_weather_ranks_the_cities(run, web):
    def forecast(request):
        return 200, {"current_weather": {"temperature": 30 - abs(int(float(request["query"]["latitude"]))) // 2}}

    web.routes["/v1/forecast"] = forecast
    ranked = run("weather-lookup", {"baseUrl": web.url})["output"]["warmestFirst"]
    assert [tuple(one.values()) for one in ranked] == [("Nairobi", 30), ("São Paulo", 19), ("Lisbon", 11), ("Oslo", 1)]


def test_a_cart_is_charged_for_all_its_items(run):
    assert run("cart-checkout")["output"]["total"] == Decimal("102.40")


def test_a_cart_with_an_item_out_of_stock_is_not_charged(run):
    record = run("cart-checkout", {"items": [{"sku": "mug"}, {"sku": "tea-sampler", "quantity": 4}]})
    assert "only 3 of 'tea-sampler' are in stock" in record["reasonForIncompletion"]
    assert "charge" not in latest(record)


def test_a_notification_goes_out_on_every_channel(run):
    sent = run("notify-user", {"text": "Paid"})["output"]
    assert list(sent) == ["email", "sms", "chat", "inbox"]
    assert {delivery["text"] for delivery in sent.values()} == {"Paid"}


def test_a_failed_channel_does_not_stop_the_others(run):
    record = run("notify-user", {"channels": {"sms": "555", "email": "billing@example.com"}})
    assert (record["status"], statuses(record)["sms"], statuses(record)["email"]) == ("FAILED", "FAILED", "COMPLETED")


def test_a_large_loan_also_has_its_income_checked(run):
    checks = ["identity", "sanctions", "credit", "income"]
    assert run("loan-compliance")["output"] == {"decision": "approved", "reasons": [], "checks": checks}


def test_a_loan_is_declined_with_every_reason(run):
    decided = run("loan-compliance", {"applicantId": "applicant-13", "amount": 900, "documents": []})["output"]
    assert (decided["decision"], decided["reasons"]) == ("declined", ["no passport or id card", "on a sanctions list"])
    assert "income" not in decided["checks"]
