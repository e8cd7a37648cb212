"""DO_WHILE as Orkes documents it."""

import pytest

from orchestrator import InvalidDefinition
from tests.support.conductor import latest, loop, simple, task, workflow


@pytest.fixture
def echo(workflows):
    return workflows.task("echo", lambda **given: given)


def each(*body, inputs, **keys):
    return loop("each", *body, **keys) | {"inputParameters": inputs}


@pytest.mark.parametrize("condition", ["", "true", "$.each.item != 'never'"])
def test_each_pass_gets_its_item(workflows, echo, condition):
    body = simple("echo", v="${each.output.item}")
    record = workflows.run(workflow(each(body, inputs={"items": ["a", "b"]}, loopCondition=condition)))
    assert echo.calls == [{"v": "a"}, {"v": "b"}]
    assert latest(record)["each"]["outputData"]["item"] == "b"


def test_items_beside_a_condition_is_an_ordinary_input_if_no_item_is_read(workflows, echo):
    workflows.run(workflow(each(simple("echo"), inputs={"items": [3]}, loopCondition="$.each.iteration < $.items[0]")))
    assert len(echo.calls) == 3


def test_a_value_param_condition_names_an_input(workflows):
    more = workflows.task("more", {"more": True}, {"more": True}, {"more": False})
    named = {"evaluatorType": "value-param", "loopCondition": "has-more"}
    record = workflows.run(workflow(each(simple("more"), inputs={"has-more": "${more.output.more}"}, **named)))
    assert (record["status"], len(more.calls)) == ("COMPLETED", 3)


def test_a_script_under_value_param_is_still_a_script(workflows, echo):
    keys = {"evaluatorType": "value-param", "loopCondition": "$.each.iteration < 2"}
    workflows.run(workflow(each(simple("echo"), inputs={}, **keys)))
    assert len(echo.calls) == 2


@pytest.mark.parametrize(("evaluator", "cause"), [("value-param", "no input 'more'"), ("python", "'python'")])
def test_a_condition_that_cannot_run_is_refused(workflows, evaluator, cause):
    with pytest.raises(InvalidDefinition, match=cause):
        workflows.run(workflow(each(simple("echo"), inputs={}, evaluatorType=evaluator, loopCondition="more")))


def test_the_condition_sees_a_task_of_an_earlier_pass(workflows, echo):
    cases = {"1": [simple("echo", "size", pages=3)]}
    first = task("SWITCH", "first", {"n": "${each.output.iteration}"}, decisionCases=cases)
    first |= {"evaluatorType": "value-param", "expression": "n"}
    record = workflows.run(workflow(each(first, inputs={}, loopCondition="$.each.iteration < $.size.pages")))
    assert latest(record)["each"]["outputData"]["iteration"] == 3


def test_passes_can_be_left_out_of_the_output(workflows, echo):
    bare = each(simple("echo", v=1), inputs={"captureOutput": False}, loopCondition="$.each.iteration < 3")
    assert latest(workflows.run(workflow(bare)))["each"]["outputData"] == {"iteration": 3}


def test_a_loop_reads_its_list_again_only_if_that_can_change(workflows):
    grow = task("SET_VARIABLE", "grow", {"list": ["a", "b", "c"]})
    for items, last in (("${workflow.variables.list}", "c"), ("${workflow.input.rows[*].id}", 2)):
        shown = {"last": "${each.output.loopItem}"}
        definition = workflow(loop("each", grow, items=items), variables={"list": ["a"]}, outputParameters=shown)
        assert workflows.run(definition, {"rows": [{"id": 1}, {"id": 2}]})["output"] == {"last": last}
