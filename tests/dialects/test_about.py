"""What a plan keeps of a definition for people to read."""

import pytest

from orchestrator import dialects
from tests.support.conductor import simple, workflow
from tests.support.serverless import assign, specification, zigflow

ORDER = {"type": "string", "description": "The order's number"}
SCHEMA = {"type": "object", "properties": {"order": ORDER, "anything": True}}


def serverless(make):
    document = make(one=assign(n=1)) | {"input": {"schema": {"document": {"allOf": [SCHEMA]}}}}
    document["document"] |= {"title": "Pay", "summary": "Pays an order"}
    return document


def plan_of(document):
    return dialects.load([document])[0].plan


@pytest.mark.parametrize(
    "document",
    [
        workflow(simple("echo"), description="Pays an order", inputSchema={"type": "JSON", "data": SCHEMA}),
        serverless(specification),
        serverless(zigflow),
        {
            "name": "pay",
            "description": "Pays an order",
            "nodes": [{"node_id": "start", "node_type": "ManualTrigger", "config": {"inputSchema": SCHEMA}}],
        },
    ],
)
def test_a_plan_has_its_description_and_the_schema_of_each_input(document):
    plan = plan_of(document)
    assert (plan.description, plan.input_schemas) == ("Pays an order", {"order": ORDER})


def test_an_input_template_gives_defaults_and_a_description_that_is_no_text_is_none():
    plan = plan_of(workflow(simple("echo"), description=7, inputTemplate={"currency": "EUR"}))
    assert (plan.description, plan.input_schemas) == ("", {"currency": {"default": "EUR"}})
