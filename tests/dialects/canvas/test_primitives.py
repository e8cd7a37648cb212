"""`each`, `race`, `within`, `wait_for`, and the policies of a group."""

from datetime import timedelta

import pytest
from celery import chord, group

import orchestrator
from orchestrator import start_workflow
from orchestrator.canvas import each, race, undoable, wait_for, within
from tests.support.canvas import add, decline, failure_of, pay_unless, refusal_of, result_of, same, tag
from tests.support.conductor import fan_out, statuses, workflow

pytestmark = pytest.mark.usefixtures("workflows")

PAY = pay_unless.s(declined=list(range(3, 50)))
FORKS = {
    "each": lambda **policy: same.s(list(range(50))) | each(PAY, **policy),
    "group": lambda **policy: group(PAY.clone((n,)) for n in range(50)).set(**policy),
    "group in a chain": lambda **policy: (
        same.s() | group(PAY.clone((n,)).set(immutable=True) for n in range(50)).set(**policy) | same.s() | same.s()
    ),
    "header": lambda **policy: group(PAY.clone((n,)) for n in range(50)).set(**policy) | same.s(),
    "group of it": lambda **policy: group(FORKS["group"](**policy)),
    "member": lambda **policy: group([FORKS["group"](**policy)]),
    "chord": lambda **policy: chord([PAY.clone((n,)) for n in range(50)], same.s()).set(**policy),
}


@pytest.mark.parametrize("items", [[], [5], list(range(150))])
def test_each_gives_a_list_in_item_order(items):
    assert result_of(each(add.s(1) | add.s(1)) | same.s(), items) == [item + 2 for item in items]


def test_each_nests():
    assert result_of(each(each(group(same.s(), add.s(1)))), [[1], [2, 3]]) == [[[1, 2]], [[2, 3], [3, 4]]]


def test_each_says_what_it_got_in_place_of_a_list():
    assert failure_of(each(same.s()), "abc").reason == "each: the result before it should be a list, and is abc"


@pytest.mark.parametrize("fork", FORKS)
@pytest.mark.parametrize(
    ("policy", "calls"), [({}, 50), ({"fail_fast": True}, 4), ({"max_failures": 2}, 6), ({"max_failures": "10%"}, 9)]
)
def test_a_policy_decides_how_many_members_run(noted, fork, policy, calls):
    assert "Declined" in failure_of(FORKS[fork](max_parallelism=1, **policy)).reason
    assert noted == [(n,) for n in range(calls)]


@pytest.mark.parametrize(("most", "calls"), [(0, 4), ("4.5%", 6), ("${workflow.input.most}", 7), ("100%", 50)])
def test_a_file_has_max_failures_too(workflows, noted, most, calls):
    items = [{"item": n, **PAY.kwargs} for n in range(50)]
    record = workflows.run(workflow(fan_out("pay_unless", items, maxFailures=most, maxParallelism=1)), {"most": 3})
    assert (record["status"], len(noted)) == ("FAILED", calls)


def test_a_fork_that_is_stopped_for_its_failures_counts_them_and_a_retry_counts_anew(workflows, noted):
    record = workflows.run(FORKS["each"](max_parallelism=1, max_failures=1))
    assert record["reasonForIncompletion"].startswith("each: 2 of 50 branches failed: pay_unless.3")
    workflows.retry(record)
    assert [call[0] for call in noted] == [0, 1, 2, 3, 4, 3, 4]


def test_the_first_to_end_decides_a_race(workflows):
    record = workflows.run(same.s(1) | race(add.s(1).set(countdown=600), add.s(2) | same.s()) | tag.s())
    assert (record["output"], statuses(record)["add"]) == ({"args": [3]}, "CANCELED")
    assert "no funds" in failure_of(race(wait_for("never"), decline.s())).reason


def test_a_race_takes_a_list_and_passes_on_partial_arguments():
    assert result_of(race(tag.s(n) for n in [1]).clone((0,), {"k": 2})) == {"args": [0, 1], "k": 2}


def test_within_cancels_what_is_late_and_passes_on_what_is_not(workflows):
    assert result_of(within(timedelta(hours=1), add.s(1)) | add.s(1), 1) == 3
    record = workflows.run(within(3600, group(same.s(), wait_for("never"))) | tag.s())
    assert (record["status"], statuses(record)["never"]) == ("TIMED_OUT", "CANCELED")


@pytest.mark.parametrize("output", [None, False, {"by": "finance"}])
def test_a_wait_gives_its_signal_and_not_its_default(workflows, output):
    canvas = wait_for("approval", timeout=60, default="no") | tag.s()
    assert workflows.run(canvas, signals={"approval": output})["output"] == {"args": [output]}


def test_at_its_timeout_a_wait_gives_its_default_or_times_out():
    assert result_of(wait_for("approval", timeout=timedelta(days=2), default=None) | tag.s()) == {"args": [None]}
    failure = failure_of(wait_for("approval", timeout=60))
    assert (failure.status, failure.reason) == ("TIMED_OUT", "approval: no signal came in 60 s")


def test_the_waits_of_many_items_are_signalled_by_number():
    run = start_workflow.delay(each(wait_for("ok")), ["a", "b"])
    with pytest.raises(orchestrator.NotFound, match=r"ok\.0"):
        orchestrator.signal(run.id, "ok", "whose?")
    for number in (1, 0):
        orchestrator.signal(run.id, f"ok.{number}", number)
    assert run.get() == [0, 1]


@pytest.mark.parametrize(
    ("canvas", "cause"),
    [
        (each(same.s(), max_parallelism=-1), "each: max_parallelism should be"),
        (each(same.s(), fail_fast="no"), "fail_fast should be"),
        *((each(same.s(), max_failures=bad), "max_failures should be") for bad in (0.02, -1, "101%", True)),
        (race(), "nothing to race"),
        (each(same.s()).clone(([1],)), "has no arguments"),
        (each([same.s()]), "put them in a group"),
        (within("2s", same.s()), "within: its time should be"),
        (wait_for("a", default=1), "no timeout"),
        (wait_for("a") | wait_for("a"), "two steps wait for 'a'"),
        (undoable(same.s(), None), "None is no signature"),
    ],
)
def test_a_wrong_use_is_refused(canvas, cause):
    assert cause in refusal_of(canvas)


@pytest.mark.parametrize(
    "own", [each(same.s()), race(same.s()), within(1, same.s()), wait_for("a"), undoable(same.s(), same.s())]
)
def test_sent_with_celerys_own_delay_they_say_what_to_write(own):
    for canvas in (own, same.s() | own | same.s(), chord([same.s()], own)):
        with pytest.raises(orchestrator.Refused, match=r"write start_workflow\.delay\(canvas\)"):
            canvas.delay()
