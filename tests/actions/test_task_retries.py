"""What a task's `self.retry()` may ask for, and what only looks like a retry."""

from datetime import UTC, datetime, timedelta

import pytest
from celery import Task, current_task, shared_task
from celery.exceptions import Retry
from greenlet import GreenletExit

from tests.support.conductor import defined, simple, workflow


class Hooked(Task):
    def on_success(self, *_):
        pass


@shared_task(name="retrying.receipt", bind=True)
def receipt(self):
    raise self.retry(countdown=30)


def raise_retry():
    raise Retry("later")


@shared_task(name="retrying.hooked", base=Hooked)
def hooked():
    pass


@shared_task(name="retrying.with_options", bind=True)
def with_options(self, options):
    if not self.request.retries:
        raise self.retry(**OPTIONS[options])


OPTIONS = {
    "nan": {"countdown": float("nan")},
    "endless": {"countdown": float("inf")},
    "timedelta": {"countdown": timedelta(seconds=1)},
    "word": {"eta": "soon"},
    "number": {"eta": 5},
    "text": {"eta": (datetime.now(UTC) + timedelta(days=2)).isoformat()},
    "both": {"countdown": 86400, "eta": datetime(2000, 1, 1, tzinfo=UTC)},
}


@pytest.mark.parametrize("name", ["pay", "retrying.hooked"])
@pytest.mark.parametrize("stray", [raise_retry, lambda: receipt(), lambda: receipt.apply(throw=True)])
def test_a_retry_that_is_not_the_tasks_own_fails_the_step_for_good(workflows, name, stray):
    pay = workflows.task(name, stray)
    record = workflows.run(workflow(defined(simple(name, "pay"), retryCount=3)))
    assert "without calling its own self.retry()" in record["reasonForIncompletion"]
    assert len(pay.calls) == 1


@pytest.mark.parametrize("options", ["nan", "endless", "timedelta", "word", "number"])
def test_a_delay_that_is_no_time_fails_the_step(workflows, options):
    record = workflows.run(workflow(simple("retrying.with_options", "pay", options=options)))
    assert record["reasonForIncompletion"].startswith(f"pay: the {next(iter(OPTIONS[options]))} of retry() should be")


@pytest.mark.parametrize("options", ["text", "both"])
def test_an_eta_may_be_text_and_a_countdown_wins_over_it(workflows, options):
    record = workflows.run(workflow(simple("retrying.with_options", options=options)))
    assert record["status"] == "COMPLETED"
    assert record["endTime"] - record["startTime"] >= 86400_000


def test_greenlet_exit_is_an_ordinary_failure_outside_a_green_pool(workflows):
    pay = workflows.task("pay", GreenletExit)
    assert workflows.run(workflow(simple("pay")))["reasonForIncompletion"] == "pay: GreenletExit"
    assert len(pay.calls) == 1


SECRET = "${workflow.secrets.key}"
PASSED_ON = {
    "by position": lambda token: {"args": (token, "done"), "kwargs": {}},
    "renamed": lambda token: {"kwargs": {"token": None, "how": "done", "other": token}},
    "nested": lambda token: {"kwargs": {"token": [{"cursor": 7, "key": token}], "how": "done"}},
    "twice": lambda token: {"kwargs": {"token": token, "how": "renamed"}},
    "changed": lambda token: {"kwargs": {"token": f"Bearer {token}", "how": "done"}},
    "encoded": lambda token: {"kwargs": {"token": token.encode(), "how": "done"}},
    "as a key": lambda token: {"kwargs": {"token": {token: 1}, "how": "done"}},
}


@pytest.fixture
def paging(workflows):
    """A task that retries with what PASSED_ON makes of its token, until it is done."""

    def page(token, how, other=None):
        if how != "done":
            raise current_task.retry(countdown=1, **PASSED_ON[how](token))

    return workflows.task("page", page)


@pytest.mark.parametrize("secret", ["sk_live_0123456789", "pin1", "7"])
@pytest.mark.parametrize("how", ["by position", "renamed", "nested", "twice"])
def test_a_secret_that_is_passed_on_comes_back_as_itself(workflows, paging, monkeypatch, secret, how):
    monkeypatch.setenv("CONDUCTOR_SECRET_key", secret)
    record = workflows.run(workflow(simple("page", token=SECRET, how=how)))
    asked = PASSED_ON["renamed" if how == "twice" else how](secret)
    assert (record["status"], paging.calls[-1]) == ("COMPLETED", asked["kwargs"] or list(asked["args"]))


def test_it_is_read_again_rather_than_stored(workflows, monkeypatch):
    def page(token, how):
        if how != "done":
            monkeypatch.setenv("CONDUCTOR_SECRET_key", "the-next-key")
            raise current_task.retry(args=({"auth": token["header"]}, "done"), kwargs={})

    monkeypatch.setenv("CONDUCTOR_SECRET_key", "the-first-key")
    paging = workflows.task("page", page)
    workflows.run(workflow(simple("page", token={"header": f"Bearer {SECRET}"}, how="first")))
    assert paging.calls[-1] == [{"auth": "Bearer the-next-key"}, "done"]


@pytest.mark.parametrize("how", ["changed", "encoded", "as a key"])
def test_a_secret_in_a_new_form_fails_the_step(workflows, paging, monkeypatch, how):
    monkeypatch.setenv("CONDUCTOR_SECRET_key", "sk_live_0123456789")
    record = workflows.run(workflow(simple("page", token=SECRET, how=how)))
    assert "holds a secret" in record["reasonForIncompletion"]
    assert ("sk_live" in str(record), len(paging.calls)) == (False, 1)
