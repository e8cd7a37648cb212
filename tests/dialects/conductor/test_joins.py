"""A JOIN's expression."""

import pytest

from tests.support.conductor import fan_out, fork, latest, loop, simple, statuses, task, wait, workflow

ALL = "$.joinOn.every((name) => !$[name] || $[name].status == 'COMPLETED')"
ENOUGH = "$.joinOn.filter((name) => $[name].status == 'COMPLETED').length >= $.quorum"


@pytest.fixture
def run(workflows):
    workflows.task("echo", lambda **given: given)
    return workflows.run


def scripted(pair, expression, **keys):
    return [pair[0], pair[1] | {"expression": expression} | keys]


def after(hours, ref):
    return [wait(f"before_{ref}", f"{hours}h"), simple("echo", ref, v=hours)]


def hours_until(record, ref):
    return (latest(record)[ref]["endTime"] - record["startTime"]) // 3_600_000


def test_a_script_releases_the_join_early(run):
    quotes = scripted(fork(after(1, "a"), after(5, "b"), after(2, "c")), ENOUGH, inputParameters={"quorum": 2})
    record = run(workflow(quotes, simple("echo", "next")))
    assert (hours_until(record, "next"), hours_until(record, "b")) == (2, 5)
    assert latest(record)["fork_join"]["outputData"] == {"a": {"v": 1}, "c": {"v": 2}, "joinOn": ["a", "b", "c"]}


def test_a_fork_whose_compete_is_the_text_false_may_have_a_script(run):
    record = run(workflow(scripted(fork(after(1, "a"), after(3, "b"), compete="false"), ALL)))
    assert hours_until(record, "fork_join") == 3


def test_a_task_that_has_not_started_is_waited_for(run):
    assert hours_until(run(workflow(scripted(fork(after(1, "a"), after(3, "b")), ALL))), "fork_join") == 3


def test_a_task_in_an_untaken_case_is_not_waited_for_in_the_end(run):
    switch = task("SWITCH", "switch", evaluatorType="graaljs", expression="0", decisionCases={"1": after(1, "b")})
    record = run(workflow(scripted(fork(after(1, "a"), switch, join_on=["a", "b"]), ALL)))
    assert record["output"] == {"a": {"v": 1}, "joinOn": ["a", "b"]}


def test_in_a_loop_it_sees_its_own_pass(run):
    record = run(workflow(loop("twice", scripted(fork(after(1, "a"), after(2, "b")), ALL), items=[1, 2])))
    assert hours_until(record, "fork_join__2") == 4


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("({status: 'FAILED', reasonForIncompletion: 'too few quotes'})", "too few quotes"),
        ("({status: 'IN_PROGRESS'})", "still waits"),
        ("({status: 'DONE'})", "unknown status DONE"),
        ("nope", "ReferenceError"),
    ],
)
def test_a_script_can_fail_the_join(run, expression, cause):
    record = run(workflow(scripted(fork(after(1, "a")), expression)))
    assert record["status"] == "FAILED" and cause in record["reasonForIncompletion"]
    optional = run(workflow(scripted(fork(after(1, "a")), expression, optional=True)))
    assert (optional["status"], statuses(optional)["fork_join"]) == ("COMPLETED", "COMPLETED_WITH_ERRORS")


def test_a_retry_asks_the_script_again(workflows):
    quote = workflows.task("quote", RuntimeError("down"), {"price": 1})
    failed = workflows.run(workflow(scripted(fork(simple("quote"), wait("slow", "1h")), ALL)))
    assert failed["status"] == "FAILED"
    assert workflows.retry(failed)["output"] == {"quote": {"price": 1}, "joinOn": ["quote", "slow"]}
    assert len(quote.calls) == 2


def test_the_script_of_a_dynamic_fork_adds_to_the_output(run):
    total = "({status: 'COMPLETED', outputData: {sum: $.joinOn.reduce((sum, one) => sum + $[one].output.input, 0)}})"
    record = run(
        workflow(
            scripted(fan_out("echo", [1, 2]), total, evaluatorType="js"), simple("echo", sum="${fan_join.output.sum}")
        )
    )
    assert record["output"] == {"sum": 3}
