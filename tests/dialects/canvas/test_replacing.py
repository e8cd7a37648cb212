"""`self.replace()` and `self.add_to_chord()`."""

import pytest
from celery import Task, chain, chord, group, shared_task

import orchestrator
from orchestrator.canvas import each, wait_for
from tests.support.canvas import (
    Declined,
    add,
    count_down,
    failure_of,
    note,
    request_field,
    result_of,
    same,
    total,
)
from tests.support.conductor import statuses
from tests.support.tasks import become

pytestmark = pytest.mark.usefixtures("workflows")


class Stamping(Task):
    def on_replace(self, sig):
        return super().on_replace(sig.stamp(by="base"))


@shared_task(name="stamps_its_replacement", bind=True, base=Stamping)
def stamps_its_replacement(self):
    raise self.replace(request_field.s("stamps"))


@shared_task(name="adds_members", bind=True)
def adds_members(self, count):
    for n in range(count):
        self.add_to_chord(add.s(n, 10))
    return "own"


@shared_task(name="stops_chain", bind=True)
def stops_chain(self, stops):
    if stops and self.request.chain:
        self.request.chain = None
    return "went on"


@shared_task(name="sum_down", bind=True)
def sum_down(self, n):
    return self.replace(sum_down.s(n - 1) | add.s(n)) if n else 0


def test_what_follows_gets_the_replacements_result(workflows, noted):
    spread = become.s(chord([add.s(n, n) for n in range(4)], total.s())).set(link=note.s())
    record = workflows.run(same.s("unused") | spread | add.s(100))
    assert (record["output"], noted) == (112, [(12,)])
    assert {"become", "add@become.3", "total@become", "add"} <= statuses(record).keys()


def test_members_may_each_be_replaced_with_a_group():
    assert result_of(same.s([1, 2]) | each(become.s(group(same.s("a"), same.s("b"))))) == [["a", "b"]] * 2


def test_recursion_in_the_last_step_is_not_nesting(workflows):
    record = workflows.run(count_down.s(300) | add.s(1))
    assert (record["output"], len(statuses(record))) == (301, 302)
    assert max(len(task["taskId"]) for task in record["tasks"]) < 60


def test_other_recursion_works_up_to_the_limit_on_nesting():
    assert result_of(sum_down.s(20)) == 210
    assert "ORCHESTRATOR_MAX_NESTING" in failure_of(sum_down.s(100)).reason


def test_a_retry_goes_on_inside_the_replacement(workflows):
    flaky = workflows.task(total, Declined(), 5)
    record = workflows.retry(workflows.run(become.s(same.s([1]) | total.s()) | add.s(1)))
    assert (record["output"], flaky.calls) == (6, [[[1]]] * 2)
    assert [task["referenceTaskName"] for task in record["tasks"]].count("become") == 1


def test_the_replacement_takes_over_a_given_id():
    assert result_of(become.s(same.s() | request_field.s("id")).set(task_id="mine")) == "mine"


@pytest.mark.parametrize(
    ("canvas", "wanted"), [(group(same.s(1), same.s(2)), [1, 2]), (wait_for("approval", timeout=1, default="no"), "no")]
)
def test_a_replacement_that_ends_in_no_task_has_its_result_stored_under_that_id(canvas, wanted):
    assert result_of(become.s(canvas).set(task_id="mine") | same.s()) == wanted
    assert orchestrator.start_workflow.app.AsyncResult("mine").result == wanted


def test_a_wait_in_a_replacement_keeps_its_name(workflows):
    review = become.s(wait_for("approval", timeout=60, default="no"))
    assert workflows.run(review, signals={"approval": "yes"})["output"] == "yes"
    assert workflows.run(each(review), [0, 1], signals={"approval.1": "yes"})["output"] == ["no", "yes"]
    with pytest.raises(orchestrator.NotFound, match="aproval"):
        workflows.run(review, signals={"aproval": "yes"})


def test_a_second_wait_under_one_name_fails_rather_than_take_the_others_signal():
    both = group(become.s(wait_for("approval")), wait_for("approval")).set(fail_fast=True)
    assert "two steps wait for 'approval'" in failure_of(both).reason


@pytest.mark.parametrize("options", [{}, {"task_id": "through the tracer"}])
def test_clearing_the_chain_never_lets_the_rest_run(noted, options):
    assert result_of(stops_chain.s(False).set(**options) | note.s()) is None
    assert "use self.replace()" in failure_of(stops_chain.s(True).set(**options) | note.s()).reason
    assert noted == [("went on",)]


def test_nor_does_clearing_it_in_the_last_task_of_a_replacement(noted):
    assert "use self.replace()" in failure_of(become.s(become.s(stops_chain.s(True))) | note.s()).reason
    assert (result_of(become.s(stops_chain.s(True))), noted) == ("went on", [])


def test_an_empty_chain_is_refused_in_place_of_a_task_with_an_id_too():
    assert "the chain is empty" in failure_of(become.s(chain(chain())).set(task_id="mine")).reason


def test_a_tasks_own_on_replace_still_runs():
    assert result_of(stamps_its_replacement.s()) == {"by": "base"}


@pytest.mark.parametrize(
    ("canvas", "cause"),
    [(chain(), "empty chain"), (add.s(1), "missing 1 required"), (same.s().set(colour=1), "'colour'")],
)
def test_a_replacement_that_cannot_run_fails_its_task(canvas, cause):
    reason = failure_of(become.s(canvas)).reason
    assert reason.startswith("become: ") and cause in reason


def test_added_members_follow_the_task_that_added_them():
    assert result_of(chord([adds_members.s(2), same.s("next")], same.s())) == ["own", 10, 11, "next"]
    assert "not member of any chord" in failure_of(adds_members.s(1)).reason
