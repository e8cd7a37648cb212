import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from conductor.client.http.models import TaskDef
from conductor.client.http.rest import ApiException

import orchestrator
from tests.support.conductor import simple, task, workflow

SCHEMA = {"name": "order", "version": 1, "type": "JSON", "data": {"type": "object", "required": ["n"]}}


def test_a_workflow_is_read_back_as_it_was_sent_credentials_and_schemas_too(server):
    request = {"uri": "http://127.0.0.1:1/", "method": "GET", "headers": {"Authorization": "Bearer abcdefgh1234"}}
    sent = workflow(task("HTTP", "ask", {"http_request": request}), name="as/sent", version=3, schemaVersion=2)
    sent |= {"inputSchema": SCHEMA, "ownerEmail": "é@example.com", "somethingNew": [1, None]}
    assert server.call("POST", "/metadata/workflow", sent).text == ""
    assert server.call("GET", "/metadata/workflow/as%2Fsent").json() == sent
    assert server.metadata.get_workflow_def("as/sent", 3).input_schema.data == SCHEMA["data"]


def test_versions_are_listed_and_removed_one_by_one(server):
    server.register(*(workflow(simple("echo"), name="versioned", version=number) for number in (2, 10)))

    def listed():
        return [one.version for one in server.metadata.get_all_workflow_defs() if one.name == "versioned"]

    assert (listed(), server.metadata.get_workflow_def("versioned").version) == ([2, 10], 10)
    server.metadata.unregister_workflow_def("versioned", 10)
    assert (listed(), server.metadata.get_workflow_def("versioned").version) == ([2], 2)
    assert server.call("DELETE", "/metadata/workflow/versioned/10").status_code == 404
    assert server.call("POST", "/metadata/workflow", workflow(simple("echo"), name="versioned", version=10)).ok


def test_of_many_who_create_one_version_at_once_one_succeeds(server):
    def create(number):
        sent = workflow(simple("echo"), name="contested", description=str(number))
        return requests.post(f"{server.url}/metadata/workflow", json=sent, timeout=60).status_code

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(create, range(8)))
    assert sorted(statuses) == [200] + [409] * 7
    assert server.metadata.get_workflow_def("contested").description == str(statuses.index(200))
    assert server.call("POST", "/metadata/workflow?overwrite=True", workflow(simple("echo"), name="contested")).ok


def test_one_invalid_workflow_keeps_its_whole_list_out_and_is_explained(server):
    twins = workflow(simple("echo", "twin"), simple("echo", "twin"), name="twins")
    answer = server.call("PUT", "/metadata/workflow", [workflow(simple("echo"), name="bystander"), twins])
    [problem] = answer.json()["validationErrors"]
    assert (answer.status_code, problem["path"]) == (400, "tasks[1].taskReferenceName")
    assert problem["message"] in answer.json()["message"]
    assert server.call("GET", "/metadata/workflow/bystander").status_code == 404


def test_the_route_says_whether_a_document_is_a_workflow_or_a_task_definition(server):
    assert server.call("POST", "/metadata/workflow", {"name": "bare"}).json()["message"] == "tasks: is required"
    assert server.call("POST", "/metadata/taskdefs", [workflow(simple("echo"), name="bare")]).status_code == 400
    assert server.call("POST", "/metadata/taskdefs", [{"name": "bare", "somethingNew": 1}]).ok
    assert server.call("GET", "/metadata/taskdefs/bare").json()["somethingNew"] == 1


def test_a_task_definition_is_created_changed_listed_and_removed(server):
    with pytest.raises(ApiException) as raised:
        server.metadata.update_task_def(TaskDef(name="weigh"))
    assert raised.value.status == 404
    server.metadata.register_task_def(TaskDef(name="weigh"))
    assert (server.metadata.get_task_def("weigh").retry_count, server.metadata.get_task_def("weigh").name) == (
        3,
        "weigh",
    )
    assert server.call("PUT", "/metadata/taskdefs", {"name": "weigh", "retryCount": 0, "inputSchema": SCHEMA}).ok
    [listed] = [one for one in server.metadata.get_all_task_defs() if one.name == "weigh"]
    assert (listed.retry_count, listed.input_schema.data) == (0, SCHEMA["data"])
    server.metadata.unregister_task_def("weigh")
    assert [server.call(method, "/metadata/taskdefs/weigh").status_code for method in ("GET", "DELETE")] == [404, 404]


def test_a_workflow_from_a_file_of_several_is_read_alone(server, tmp_path):
    both = [workflow(simple("echo", ref), name=f"listed-{ref}") for ref in "ab"]
    (tmp_path / "both.json").write_text(json.dumps(both))
    orchestrator.register(tmp_path / "both.json")
    assert [one.task_reference_name for one in server.metadata.get_workflow_def("listed-b").tasks] == ["b"]
    run = server.finish(server.start("listed-b"))
    assert run.workflow_definition.name == "listed-b"
