"""Runs store node numbers, so these must outlive any change to a builder."""

import pytest

from orchestrator import dialects
from orchestrator.plan import Call, Compute, PlanChanged, Sequence, Source, Try, Wait, Workflow
from tests.store.format.shapes import PINNED, outline

pinned = pytest.mark.parametrize("shape", PINNED, ids=[f"{one['source'][0]}-{n}" for n, one in enumerate(PINNED, 1)])


@pinned
def test_a_definition_of_format_1_has_the_nodes_that_it_had(shape):
    """It was stored with no layout. A builder that must change these needs a migration that gives it one."""
    assert outline(dialects.rebuild(Source(*shape["source"])).nodes.values()) == shape["nodes"]


@pinned
def test_a_stored_layout_gives_every_node_its_number(shape):
    plan = dialects.rebuild(Source(*shape["source"], shape["layout"]))
    assert all(node in outline(plan.nodes.values()) for node in shape["nodes"])


def call(name):
    return Call(name=name, work=None)


def plan(*steps):
    return Workflow(name="order", body=Sequence(steps=list(steps)), output=None)


def numbers(built):
    return {name: step.id for name, step in built.named.items()}


STORED = plan(call("pay"), Wait(name="wait", pause=None), call("ship"))


@pytest.mark.parametrize(
    "steps",
    [
        lambda pay, wait, ship: [Sequence(steps=[pay, wait, ship])],
        lambda pay, wait, ship: [Sequence(steps=[pay]), Sequence(steps=[]), Sequence(steps=[wait, ship])],
        lambda pay, wait, ship: [Compute(output=None), pay, Compute(output=None), wait, ship],
    ],
)
def test_steps_keep_their_numbers_among_new_nodes(steps):
    built = plan(*steps(call("pay"), Wait(name="wait", pause=None), call("ship")))
    count = len(built.nodes)
    built.renumber(STORED.layout())
    assert numbers(built) == numbers(STORED)
    assert (len(built.nodes), built.body.id) == (count, 0)


@pytest.mark.parametrize(
    "steps",
    [
        lambda pay, wait, ship: [wait, pay, ship],
        lambda pay, wait, ship: [pay, ship],
        lambda pay, wait, ship: [call("check"), pay, wait, ship],
        lambda pay, wait, ship: [pay, call("wait"), ship],
        lambda pay, wait, ship: [pay, Try(body=wait), ship],
    ],
)
def test_other_steps_do_not_fit(steps):
    with pytest.raises(PlanChanged):
        plan(*steps(call("pay"), Wait(name="wait", pause=None), call("ship"))).renumber(STORED.layout())


def test_a_nameless_node_is_not_taken_for_its_new_twin():
    stored, built = plan(call("pay"), Compute(output=None)), plan(call("pay"), *(Compute(output=None) for _ in "ab"))
    built.renumber(stored.layout())
    with pytest.raises(PlanChanged):
        built.nodes[2]
