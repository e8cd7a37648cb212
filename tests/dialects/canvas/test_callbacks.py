"""`link` and `link_error`, in each of their forms."""

import pytest
from celery import chain, chord, group, shared_task
from celery.exceptions import ChordError, TimeLimitExceeded

from orchestrator.canvas import each, within
from orchestrator.dialects.canvas import for_one_run
from tests.support import canvas
from tests.support.canvas import Declined, add, decline, failure_of, note, result_of, same
from tests.support.conductor import statuses
from tests.support.tasks import become

pytestmark = pytest.mark.usefixtures("workflows")


@shared_task(name="told")
def told(request, exc, traceback, *own):
    canvas.noted.append(
        (request.task, request.args, type(exc), type(exc.__cause__), "no funds" in (traceback or ""), *own)
    )


@shared_task(name="told_at_second_try", autoretry_for=(OSError,))
def told_at_second_try(request, exc, traceback, own):
    canvas.noted.append((type(exc), own))
    if len(canvas.noted) < 2:
        raise OSError("the pager is down")


@shared_task(name="looks_up", bind=True)
def looks_up(self, task_id):
    result = self.app.AsyncResult(task_id)
    canvas.noted.append((task_id, result.state, repr(result.result), "decline" in result.traceback))


def test_a_callback_gets_the_result_and_changes_nothing(noted):
    assert result_of(add.s(1, 2).set(link=[note.s("a"), decline.s()]) | add.s(1)) == 4
    assert noted == [(3, "a")]


def test_a_callback_has_run_even_if_the_next_step_fails(noted):
    failure_of(same.s(1).set(link=note.s()) | decline.s())
    assert noted == [(1,)]


def test_the_callback_of_a_chain_or_a_chord_is_its_last_tasks(noted):
    result_of(chain(same.s(1), add.s(1)).set(link=note.s()))
    result_of(chord([same.s(1)], same.s()).set(link=note.s()))
    assert noted == [(2,), ([1],)]


@pytest.mark.parametrize(
    ("errback", "wanted"),
    [
        (told.s(), ("decline", [1], Declined, type(None), True)),
        (told.s("own"), ("decline", [1], Declined, type(None), True, "own")),
        (note.si("own"), ("own",)),
        (looks_up.s(), ("given", "FAILURE", "Declined('no funds', 402)", True)),
        (same.s() | note.s(), ("given",)),
    ],
)
def test_an_errback_is_called_in_the_form_that_it_is_written_in(noted, errback, wanted):
    failure = failure_of((same.s(1) | decline.s().set(task_id="given") | note.s("after")).on_error(errback))
    assert (noted, failure.reason) == ([wanted], "decline: Declined: ('no funds', 402)")


def test_an_errback_gets_arguments_that_the_record_hides(workflows, noted):
    record = workflows.run(decline.s("correct horse").set(argsrepr="(hidden)").on_error(told.s()))
    assert [call[1] for call in noted] == [["correct horse"]] and "correct horse" not in repr(record)


def test_an_errback_that_retries_is_told_the_same_again(noted):
    failure_of(decline.s().on_error(told_at_second_try.s("own")))
    assert noted == [(Declined, "own")] * 2


def test_an_errback_can_look_up_the_failure_of_a_task_that_was_given_no_id(noted):
    failure_of(decline.s().on_error(looks_up.s()))
    assert [call[1] for call in noted] == ["FAILURE"]


def test_a_failed_header_is_told_once_to_the_errbacks_of_the_body(noted):
    failure_of(chord([decline.s(), decline.s(), same.s()], note.s("body").on_error(told.s())))
    assert [call[:1] + call[2:4] for call in noted] == [("note", ChordError, Declined)]


def test_a_failed_header_is_told_to_each_distinct_errback_of_a_group_that_is_its_body(noted):
    body = group(same.s().on_error(note.si(name)) for name in "aba")
    failure_of(chord([decline.s(), same.s()], body))
    assert sorted(noted) == [("a",), ("b",)]


def test_the_errbacks_of_a_wide_body_are_not_all_compared_with_each_other():
    compared = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return super().__eq__(other)

    body = group([same.s().on_error(note.si(Name(number))) for number in range(200)])
    for_one_run(chord([same.s(), same.s()], body), has_input=False)
    assert len(compared) < 1000


def test_a_chains_errback_is_called_once_whichever_group_fails(noted):
    for first, second in ((decline, same), (same, decline)):
        failure_of(
            chain([group(first.s(), first.s()), group(second.s(), same.s()), same.s()], app=None).on_error(note.si())
        )
    assert noted == [(), ()]


@pytest.mark.parametrize(
    "made", [lambda header, body: chord(header, body), lambda header, body: chain(same.s(), group(header), body)]
)
def test_with_celerys_setting_a_header_shares_the_errbacks_of_its_chord(noted, monkeypatch, made):
    monkeypatch.setitem(decline.app.conf, "task_allow_error_cb_on_chord_header", True)
    failure_of(made([decline.s(), decline.s()], same.s()).on_error(told.s()))
    assert [call[2] for call in noted] == [Declined, Declined, ChordError]


@pytest.mark.filterwarnings("ignore:task_allow_error_cb_on_chord_header")
def test_a_chords_errback_is_called_once_for_a_failure_in_a_chord_in_its_header(noted):
    failure_of(chord([same.s(), chord([same.s(), decline.s()], same.s())], same.s()).on_error(note.si()))
    assert noted == [()]


def test_a_groups_errback_is_called_for_each_member_that_fails(noted):
    failure_of(group(decline.s(), same.s(), decline.s()).on_error(note.si()))
    assert noted == [(), ()]


def test_errbacks_hear_of_replacements_items_and_timeouts(workflows, noted):
    workflows.task(add, workflows.HANG)
    for failing in (become.s(decline.s()), same.s([1]) | each(decline.s()), within(1, add.s(1, 1))):
        failure_of(failing.on_error(told.s()))
    assert [call[2] for call in noted] == [Declined, Declined, TimeLimitExceeded]


def test_a_failing_errback_leaves_the_failure_as_it_was(workflows):
    record = workflows.run(add.s(1, "a").on_error(decline.si()))
    assert record["reasonForIncompletion"].startswith("add: TypeError")
    assert statuses(record) == {"add": "FAILED", "decline": "FAILED", "link_error": "COMPLETED_WITH_ERRORS"}


def test_a_retry_goes_on_from_the_failed_step_and_errbacks_hear_of_each_failure(workflows, noted):
    flaky = workflows.task(add, Declined(), Declined(), 5)
    record = workflows.run((same.s(1) | add.s(1) | same.s()).on_error(note.si()))
    assert workflows.retry(workflows.retry(record))["output"] == 5
    assert (flaky.calls, noted) == ([[1, 1]] * 3, [(), ()])
