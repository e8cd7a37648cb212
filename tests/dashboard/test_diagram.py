"""A plan as boxes, in every format."""

import pytest
from celery import Celery, group

from orchestrator import dialects
from orchestrator.canvas import each, undoable
from orchestrator.dashboard.diagram import boxes_of
from tests.support import serverless
from tests.support.conductor import fan_out, fork, simple, task, workflow
from tests.support.fleet import ROOT

FOLDERS = sorted({path.parent for path in (ROOT / "examples").glob("*/*") if path.suffix in (".json", ".yaml")})


def drawn(definition, load=lambda one: dialects.load([one])[0]):
    def text(boxes):
        return " > ".join(
            box.name + "".join(f" [{path.caption and path.caption + ': '}{text(path.boxes)}]" for path in box.paths)
            for box in boxes
        )

    return text(boxes_of(load(definition).plan))


def every(boxes):
    return [one for box in boxes for one in [box, *every(inner for path in box.paths for inner in path.boxes)]]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda one: one.name)
def test_every_step_of_an_example_has_a_box(folder):
    plans = [one.plan for one in dialects.load([folder]) if isinstance(one, dialects.LoadedWorkflow)]
    assert plans and all({box.name for box in every(boxes_of(plan))} >= plan.named.keys() for plan in plans)


def test_cases_have_their_names_and_generated_branches_one_box():
    cases = {"evaluatorType": "value-param", "expression": "by", "decisionCases": {"card": fan_out("pay")}}
    assert drawn(workflow(task("SWITCH", "route", {"by": "card"}, **cases), simple("ship"))) == (
        "route [card: fan [a branch for each item, made at run time] > fan_join] [default: ] > ship"
    )


def test_jumps_conditions_loops_and_handlers_are_drawn_and_bookkeeping_is_not():
    set_, do = serverless.assign(n=1), serverless.do
    definition = serverless.specification(
        first=set_ | {"if": ".n > 1", "export": {"as": "."}},
        each={"for": {"in": ".all"}, **do(add=set_ | {"then": "exit"})},
        guarded={"try": serverless.tasks(pay=set_), "catch": do(refund=set_ | {"then": "end"}), "then": "first"},
    )
    assert drawn(definition) == (
        "choice [if .n > 1: first] [otherwise: ] > each [for each item: add > leave this block] > "
        "guarded [pay] [on failure: refund > end the run] > go to first"
    )


def test_a_canvas_is_drawn_with_its_groups_undos_and_errbacks():
    task = Celery(broker="memory://", set_as_current=False).signature
    paying = each(undoable(task("pay"), task("refund")))
    canvas = group(task("screen"), task("price")) | paying | task("ship").on_error(task("alert"))
    assert drawn(canvas, lambda one: dialects.load_canvas(one, "paying")) == (
        "group [screen] [price] > join > each [any number of: undoable [pay] [to undo it: refund]] > join > "
        "try [ship] [on failure: link_error [alert]]"
    )


@pytest.mark.parametrize("compete", [True, False])
def test_a_race_is_told_from_a_fork_that_waits_for_all(compete):
    both = serverless.fork(compete, a=serverless.assign(n=1), b=serverless.assign(n=2))
    definitions = [serverless.specification(both=both), serverless.zigflow(both=both)]
    definitions += [workflow(fork(simple("a"), compete=compete)), workflow(fan_out("a", compete=compete))]
    joins = [boxes_of(dialects.load([one])[0].plan)[-1] for one in definitions]
    assert [join.detail == "the first to end decides" for join in joins] == [compete] * 4


def test_a_huge_plan_is_cut_short_and_says_by_how_much():
    wide = fork(*(simple("echo", f"b{n}") for n in range(500)))
    text = drawn(workflow(wide, *(simple("echo", f"s{n}") for n in range(2000))))
    assert "[b11] [and 488 more branches] > fork_join" in text
    assert text.endswith("s386 > and 1,613 more steps")
