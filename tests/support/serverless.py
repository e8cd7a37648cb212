"""Short ways to write Serverless Workflow and Zigflow definitions. A list of tasks is given as keywords."""

import pytest

from orchestrator import InvalidDefinition, dialects


def tasks(**named):
    return [{name: task} for name, task in named.items()]


def do(**named):
    return {"do": tasks(**named)}


def fork(compete=False, **branches):
    return {"fork": {"compete": compete, "branches": tasks(**branches)}}


def assign(**values):
    return {"set": values}


def get(endpoint, **arguments):
    return {"call": "http", "with": {"method": "get", "endpoint": endpoint, **arguments}}


def call(name, /, **arguments):
    return {"call": name, "with": arguments}


def activity(name, *arguments):
    return call("activity", taskQueue="any", arguments=list(arguments), name=name)


def raising(**fields):
    return {"raise": {"error": {"type": "https://example.com/declined", "status": 402, **fields}}}


def specification(name="test", /, **named):
    return {"document": {"dsl": "1.0.3", "namespace": "tests", "name": name, "version": "1.0.0"}, **do(**named)}


def zigflow(name="test", /, **named):
    return {"document": {"dsl": "1.0.0", "taskQueue": "any", "workflowType": name, "version": "1.0.0"}, **do(**named)}


def output(fleet, definition, given=None):
    return fleet.start(definition, given).get(timeout=60)


def reason(fleet, definition, given=None, status="FAILED"):
    record = fleet.run(definition, given)
    assert record["status"] == status
    return record["reasonForIncompletion"]


def refusal(definition, dialect=None):
    with pytest.raises(InvalidDefinition) as caught:
        dialects.load([definition], dialect)
    return str(caught.value)
