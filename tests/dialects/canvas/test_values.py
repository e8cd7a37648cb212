"""A canvas gives the values that Celery gives."""

from datetime import date
from decimal import Decimal

import pytest
from celery import chain, chord, group, signature

import orchestrator
from orchestrator import start_workflow
from orchestrator.canvas import each
from tests.support.canvas import Declined, add, decline, failure_of, pay_unless, refusal_of, result_of, same, tag, total
from tests.support.conductor import statuses, sub, workflow

pytestmark = pytest.mark.usefixtures("workflows")

TYPED = [Decimal("10.10"), date(2027, 1, 31), b"\xff"]
CASES = {
    "result first": (lambda: same.s("r") | tag.s("mine", k=1), {"args": ["r", "mine"], "k": 1}),
    "immutable": (lambda: same.s("r") | tag.si("mine"), {"args": ["mine"]}),
    "none is passed": (lambda: same.s() | tag.s(), {"args": [None]}),
    "a task alone": (lambda: tag, {"args": []}),
    "by name": (lambda: signature("add", (1,), {"y": 2}), 3),
    "empty group": (lambda: group(), []),
    "empty header": (lambda: chord([], same.s()), []),
    "empty group in a chain": (lambda: chain([same.s(1), group(), add.s(1)], app=None), 2),
    "header of one": (lambda: chord([add.s(1, 1)], same.s()), [2]),
    "group of one in a chain": (lambda: chain(group([same.s(1)])), 1),
    "group to group": (lambda: group(add.s(1, 1), add.s(2, 2)) | group(same.s(), total.s()), [[2, 4], 6]),
    "groups are flattened": (lambda: group(same.s(1), group(same.s(2), group(same.s(3)))) | same.s(), [1, 2, 3]),
    "with a policy too": (lambda: group(same.s(1), group(same.s(2), same.s(3)).set(max_parallelism=1)), [1, 2, 3]),
    "but not in a chain": (lambda: group(same.s(2), same.s(4) | group(add.s(1), add.s(2))), [2, [5, 6]]),
    "unless it is all there is": (lambda: group(same.s(4) | group(add.s(1), add.s(2))), [5, 6]),
    "a chord's arguments": (lambda: chord([add.s(1), add.si(0, 0)], same.s()).clone((10,)), [11, 0]),
    "a task as a member": (lambda: same.s([1, 2]) | chord([total, total], same.s()), [3, 3]),
    "a generator": (lambda: chord((same.s(n) | add.s(1) for n in range(150)), total.s()), 11325),
    "map": (lambda: total.map([[1, 2], [3]]) | same.s(), [3, 3]),
    "empty map": (lambda: total.map([]), []),
    "starmap": (lambda: same.s("unused") | add.starmap([(1, 2), (3, 4)]), [3, 7]),
    "chunks": (lambda: add.chunks([(n, n) for n in range(5)], 2), [[0, 2], [4, 6], [8]]),
    "chunks as a group": (lambda: add.chunks([(n, n) for n in range(3)], 2).group() | same.s(), [[0, 2], [4]]),
    "types": (lambda: chord([same.s(one) for one in TYPED], tag.s(TYPED)), {"args": [TYPED, TYPED]}),
    "no expressions": (lambda: same.s("${workflow.input}") | same.s(), "${workflow.input}"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_canvas_gives(name):
    canvas, wanted = CASES[name]
    assert repr(result_of(canvas())) == repr(wanted)


@pytest.mark.parametrize("given", [None, {}, [], 0, [1, 2]])
def test_any_input_is_the_first_argument_and_no_input_is_none(given):
    assert result_of(group(tag.s(), tag.si()), given) == [{"args": [given]}, {"args": []}]
    assert result_of(tag.s()) == {"args": []}


def test_the_canvas_is_left_as_it_was():
    canvas = (add.s(1, 1) | group(add.s(1), add.s(2)) | total.s()).on_error(same.si())
    before = repr(canvas), repr(dict(canvas))
    assert [result_of(canvas), result_of(canvas), (repr(canvas), repr(dict(canvas)))] == [7, 7, before]


@pytest.mark.parametrize("canvas", [add.s(1), add.s(1, 2, z=3), group(same.s(), add.s(1, 2, 3)) | same.s()])
def test_arguments_that_do_not_fit_a_first_task_raise_at_the_start(canvas):
    with pytest.raises(TypeError, match="add"):
        start_workflow.delay(canvas)
    assert not orchestrator.list_runs()


def test_a_keyword_that_a_later_task_does_not_take_fails_it_and_is_not_dropped():
    failure = failure_of(same.s(1) | add.s(2, z=3))
    assert "unexpected keyword argument 'z'" in failure.reason and type(failure.__cause__) is TypeError


@pytest.mark.parametrize(
    ("canvas", "cause"),
    [
        (lambda: same.s(object()), "same: an argument is not JSON: it holds a value of type object"),
        (lambda: chord([same.s()]), "a chord has no body"),
        (lambda: group(same.s(), "pay"), "'pay' is no signature"),
        (lambda: [same.s()], "put them in a group"),
        (lambda: same.s() | start_workflow.si("other"), "a step cannot be this task"),
        (lambda: chain(), "the chain is empty"),
        (lambda: add.chunks([(1, 1)], 0), "chunks: its size"),
        (lambda: add.starmap([1]), "starmap: an item is not a list"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(canvas, cause):
    assert cause in refusal_of(canvas())


def test_nesting_past_the_limit_is_refused():
    canvas = same.s()
    for _ in range(2000):
        canvas = each(canvas)
    assert "ORCHESTRATOR_MAX_NESTING" in refusal_of(canvas)


def test_the_cause_of_a_failure_is_the_tasks_exception():
    cause = failure_of(chord([same.s(), same.s() | decline.s()], same.s())).__cause__
    assert (type(cause), cause.args) == (Declined, ("no funds", 402))


def test_steps_are_named_after_their_tasks(workflows):
    record = workflows.run(same.s(1) | group(add.s(1), add.s(2), same.s()) | each(add.s(1)) | total.map([[1], [2]]))
    named = "same add.0 add.1 same_2 group add_2.0 add_2.1 add_2.2 each map total.0 total.1"
    assert (sorted(statuses(record)), record["workflowName"]) == (sorted(named.split()), "same+add+total")


def test_a_retry_runs_only_the_members_and_items_that_failed(workflows, noted):
    flaky = workflows.task(same, 1, Declined(), 2)
    record = workflows.run(group(pay_unless.s(7), same.map("ab")) | tag.s())
    assert workflows.retry(record)["output"] == {"args": [[7, [1, 2]]]}
    assert (noted, flaky.calls) == ([(7,)], [["a"], ["b"], ["b"]])


def test_canvases_of_one_shape_share_one_plan_whatever_their_width_and_arguments(monkeypatch):
    built, build = [], orchestrator.dialects.build
    monkeypatch.setattr(orchestrator.dialects, "build", lambda source: built.append(source) or build(source))
    results = [result_of(chord([add.s(n, width) for n in range(width)], total.s())) for width in (2, 3, 200)]
    assert (results, len(built), len(built[0].encode()) < 300) == ([5, 12, 59900], 1, True)


def test_the_same_id_starts_once_and_refuses_other_arguments(noted):
    for _ in range(2):
        assert start_workflow.apply_async((pay_unless.s(1),), task_id="one").get() == 1
    with pytest.raises(orchestrator.Refused, match="exists already"):
        start_workflow.apply_async((pay_unless.s(2),), task_id="one")
    assert noted == [(1,)]


def test_a_file_can_call_a_registered_canvas(workflows):
    workflows.register(tag.s("own"), name="tagging")
    record = workflows.run(workflow(sub("call", "tagging", n=1)))
    assert record["output"]["args"] == [{"n": 1}, "own"]
