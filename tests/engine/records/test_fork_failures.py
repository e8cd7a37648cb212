"""How a fork's failures are counted and grouped, and what a retry leaves of them."""

import pytest

from orchestrator.api import current_engine
from orchestrator.engine.records import open_history, similar
from tests.support.conductor import fan_out, simple, workflow

ITEMS = {"items": [{"n": n} for n in range(120)]}


def history_of(record):
    return open_history(current_engine(), record["workflowId"])


def fork_of(record):
    history = history_of(record)
    return history.fork(next(step.position for step in history.outline() if step.fork))


def declining(numbers):
    def pay(n, **_):
        if n in numbers:
            raise ValueError(f"order ORD-{n} declined")

    return pay


@pytest.mark.parametrize(
    ("messages", "groups"),
    [
        ([f"order {n} is unknown." for n in range(20)], {"order … is unknown.": 20}),
        (["no card for 'ann'", "no card for 'bob'", "no card"], {"no card for …": 2, "no card": 1}),
        (["a@x.test bounced", "b@y.test bounced"], {"… bounced": 2}),
        (["HTTP 500 from /pay/1", "HTTP 404 from /pay/2"], {"HTTP 500 from /pay/1": 1, "HTTP 404 from /pay/2": 1}),
        ([f"E{n % 2} in ORD-{n}, of 2026" for n in range(12)], {"E0 in …, of 2026": 6, "E1 in …, of 2026": 6}),
        (["x" * 100_000, "'" * 10_001], {"x" * 100_000: 1, "'" * 10_001: 1}),
    ],
    ids=range(6),
)
def test_errors_that_differ_only_in_what_names_an_item_are_one_group(messages, groups):
    assert {message: len(keys) for message, keys in similar.grouped(dict(enumerate(messages)))} == groups


def test_a_fork_counts_and_lists_the_failures_that_it_tolerates(workflows):
    workflows.task("pay", declining(range(0, 120, 10)))
    fork = fork_of(workflows.run(workflow(fan_out("pay", optional=True)), ITEMS))
    assert (fork.counts.completed, fork.counts.tolerated, fork.counts.failed) == (120, 12, 0)
    [(message, branches, steps, outcome)] = fork.failures
    assert (message, outcome) == ("ValueError: order … declined", "tolerated")
    assert (branches, steps[1]) == (list(range(0, 120, 10)), "_pay_10")


def test_a_retry_leaves_a_trace_in_the_run_the_fork_and_the_child_runs(workflows):
    workflows.task("pay", declining(bad := {3, 50, 110}))
    workflows.register(workflow(simple("pay", n="${workflow.input.n}"), name="child"))
    failed = workflows.run(workflow(fan_out(workflow="child", failFast=False)), ITEMS)
    bad -= {3, 50}
    fork = fork_of(workflows.retry(failed))
    assert [(group.outcome, group.branches) for group in fork.failures] == [("failed", [110]), ("retried", [3, 50])]

    bad.clear()
    record = workflows.retry(failed)
    fork, history = fork_of(record), history_of(record)
    assert (fork.counts.completed, fork.counts.retried) == (120, 3)
    first, second = history.setbacks()
    assert (first.status, first.ended, first.reason) == ("FAILED", failed["endTime"], failed["reasonForIncompletion"])
    assert first.ended <= first.resumed <= second.ended <= second.resumed <= record["endTime"]
    assert [len(step.setbacks) for step in history.outline()] == [0, 2]
    children = history.branch_outline(fork.counts.position, [3, 4, 110])
    assert [[one.status for one in step.setbacks] for step in children] == [["FAILED"], [], ["FAILED"] * 2]
