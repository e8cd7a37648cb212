"""Each option of a signature applies, or is refused by name."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from celery import chord, group, shared_task
from celery.exceptions import TaskRevokedError

import orchestrator
from orchestrator import start_workflow
from orchestrator.canvas import each, race, wait_for
from tests.support.canvas import add, decline, failure_of, note, refusal_of, request_field, result_of, same, tag, total
from tests.support.conductor import latest
from tests.support.waiting import until

HOUR = 3600


@shared_task(name="retried_once", bind=True)
def retried_once(self):
    if not self.request.retries:
        raise self.retry(countdown=1)
    return [self.request.id, self.request.headers]


def hours_until(record, *names):
    return [round((latest(record)[name]["startTime"] - record["startTime"]) / 1000 / HOUR) for name in names]


def test_a_countdown_runs_from_when_the_step_is_due(workflows):
    record = workflows.run(same.s(1).set(countdown=HOUR) | add.s(1).set(countdown=2 * HOUR))
    assert (record["output"], hours_until(record, "same", "add")) == (2, [1, 3])


def test_an_eta_may_be_a_time_or_text(workflows):
    eta = datetime.now(UTC) + timedelta(hours=2)
    record = workflows.run(group(same.s().set(eta=eta), tag.s().set(eta=eta.isoformat())))
    assert hours_until(record, "same", "tag") == [2, 2]


def test_a_delay_is_for_a_chords_header_a_chains_first_task_and_a_maps_first_item(workflows):
    canvas = chord([same.s(1) | add.s(1), same.si(2)], total.s()).set(countdown=HOUR)
    assert hours_until(workflows.run(canvas), "same", "add", "same_2", "total") == [1, 1, 1, 1]
    assert hours_until(workflows.run(same.map([1, 2]).set(countdown=HOUR)), "same.0", "same.1") == [1, 1]


@pytest.mark.parametrize(
    "options", [{"expires": datetime(2020, 1, 1)}, {"expires": -1}, {"countdown": 60, "expires": 30}]
)
def test_a_task_that_has_expired_never_runs(workflows, noted, options):
    failure = failure_of(same.s() | note.s().set(**options))
    assert (failure.status, failure.reason, noted) == ("TIMED_OUT", "note: expired before it could start", [])


def test_a_task_that_has_not_expired_runs(workflows):
    assert result_of(same.s(1).set(countdown=30, expires=HOUR)) == 1


def test_a_time_limit_times_the_step_out(workflows):
    workflows.task(same, workflows.HANG)
    assert failure_of(same.s().set(time_limit=HOUR)).status == "TIMED_OUT"


def test_headers_and_stamps_go_over_the_runs(workflows):
    canvas = group(request_field.s("tenant").set(headers={"tenant": "b"}), *map(request_field.s, ("tenant", "stamps")))
    canvas.stamp(batch=7)
    run = start_workflow.apply_async((canvas,), headers={"tenant": "a"})
    assert run.get() == ["b", "a", {"batch": 7}]


def test_an_option_that_is_none_is_not_set(workflows):
    assert result_of(same.s(1).set(stamped_headers=None, queue=None, expires=None)) == 1


def test_stamps_reach_the_tasks_inside_each(workflows):
    canvas = same.s([1]) | each(request_field.s("stamps"))
    canvas.stamp(batch=7)
    assert result_of(canvas) == [{"batch": 7}]


def test_an_id_and_headers_outlast_a_retry_and_the_result_is_stored_under_that_id(workflows):
    wanted = ["mine", {"tenant": "a"}]
    assert result_of(retried_once.s().set(task_id="mine", headers={"tenant": "a"}) | same.s()) == wanted
    assert start_workflow.app.AsyncResult("mine").result == wanted


@pytest.mark.parametrize("before", [decline.s(), group(decline.s(), same.s())])
def test_an_id_that_a_failure_keeps_from_running_has_that_failure(workflows, before):
    failure_of(same.s(1).set(task_id="ran") | before | same.s().set(task_id="unreached"))
    until(start_workflow.app.AsyncResult("unreached").ready)  # which follows the run's end
    results = [start_workflow.app.AsyncResult(task_id).result for task_id in ("ran", "unreached")]
    assert list(map(repr, results)) == ["1", "Declined('no funds', 402)"]


def test_an_id_in_a_race_s_loser_is_revoked_as_soon_as_the_race_is_over(workflows):
    loser = same.s(1).set(task_id="ran") | wait_for("never") | group(same.s().set(task_id="lost"), same.s())
    run = start_workflow.delay(race(loser, same.s(2).set(task_id="won", countdown=60)) | wait_for("later"))
    with pytest.raises(Exception, match="waiting for a signal"):
        run.get()
    results = [start_workflow.app.AsyncResult(task_id) for task_id in ("ran", "won", "lost")]
    assert [one.state for one in results] == ["SUCCESS", "SUCCESS", "REVOKED"]
    with pytest.raises(TaskRevokedError, match="lost a race"):
        results[2].get(timeout=30)


@pytest.mark.parametrize("first", ["import orchestrator", "import celery.canvas, orchestrator"])
def test_importing_the_package_is_enough_for_a_chord_to_keep_its_header_s_policies(first):
    program = f"""{first}
from celery import group, signature
print((group(signature("a"), signature("b")).set(max_parallelism=1) | signature("c")).options)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'max_parallelism': 1}\n"


def test_the_id_of_a_group_is_in_its_members_requests(workflows):
    assert result_of(group(request_field.s("group"), request_field.s("group")).set(task_id="batch")) == ["batch"] * 2


def test_a_task_that_is_revoked_by_its_id_does_not_run(fleet):
    pay = fleet.app.signature("work", kwargs={"key": "pay"}, immutable=True, task_id="revoked-payment")
    run = start_workflow.delay(wait_for("go") | pay)
    fleet.app.control.revoke("revoked-payment")
    until(lambda: fleet.app.AsyncResult("revoked-payment").state == "REVOKED")
    orchestrator.signal(run.id, "go")
    assert (fleet.finish(run)["status"], fleet.calls()) == ("TERMINATED", [])


def test_a_frozen_canvas_answers_the_handle_that_freezing_gave(fleet):
    task = fleet.app.signature
    canvas = task("same", (1,)) | group(task("add", (1,)), task("add", (2,)), app=fleet.app) | task("total")
    handle = canvas.freeze()
    assert result_of(canvas) == handle.get(timeout=60) == 5


def test_a_frozen_task_that_is_replaced_with_a_group_answers_its_handle(fleet):
    task = fleet.app.signature
    canvas = task("become", (group(task("same", (1,)), task("same", (2,))),))
    handle = canvas.freeze()
    assert result_of(canvas) == handle.get(timeout=60) == [1, 2]


def test_a_signatures_priority_wins_over_the_runs(fleet):
    canvas = group(request_field.s("delivery_info").set(priority=3), request_field.s("delivery_info"))
    infos = start_workflow.apply_async((canvas,), priority=6).get(timeout=60)
    assert [info["priority"] for info in infos] == [3, 6]


def test_a_step_waits_for_a_worker_on_its_queue(bare_fleet):
    bare_fleet.use().start_worker(include="tests.support.canvas")
    where = request_field.si("hostname")
    run = start_workflow.delay(group(where, *[where.clone().set(queue="cards")] * 120) | same.s().set(queue="cards"))
    until(lambda: bare_fleet.client.llen("cards"))
    cards = bare_fleet.start_worker("threads", 4, "-Q", "cards", include="tests.support.canvas")
    first, *others = run.get(timeout=60)
    assert first != cards.name and set(others) == {cards.name}


def test_arguments_that_celery_would_not_show_are_hidden_in_the_record(workflows):
    login = workflows.task(tag, "ok")
    workflows.register(tag.s("correct horse").set(argsrepr="(hidden)"), name="login")
    assert "correct horse" not in repr(workflows.run("login"))
    assert login.calls == [["correct horse"]]


@pytest.mark.parametrize(
    ("canvas", "cause"),
    [
        (same.s().set(compression="zlib"), "same: the option 'compression' does not apply"),
        (same.s().set(serializer="pickle"), "'serializer'"),
        (same.s().set(countdwon=1), "did you mean 'countdown'"),
        (group(same.s(), same.s()).set(max_paralelism=1), "did you mean 'max_parallelism'"),
        (group(same.s(), same.s()).set(max_paralelism=1) | same.s(), "did you mean 'max_parallelism'"),
        (same.s().set(fail_fast=True), "it goes on a group"),
        (same.s().set(countdown="soon"), "countdown should be a number"),
        (same.s().set(eta=5), "eta should be a datetime"),
        (same.s().set(priority=-1), "priority should be"),
        (same.s().set(queue=5), "queue should be"),
        (same.s().set(headers="a"), "headers should be"),
        (each(same.s().set(task_id="one")), "'task_id' does not apply in each()"),
        (same.map([1]).set(task_id="one"), "map: the option 'task_id'"),
        (wait_for("go").set(countdown=1), "wait_for: the option 'countdown'"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_by_name(workflows, canvas, cause):
    assert cause in refusal_of(canvas)
    assert not orchestrator.list_runs()
