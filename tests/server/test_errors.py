import pytest

from tests.support.server import Server


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/nowhere", b"", 404, "there is no GET /api/nowhere"),
        ("PATCH", "/workflow", b"", 405, "there is no PATCH /api/workflow"),
        ("GET", "/workflow/%ff%00", b"", 404, "there is no run"),
        ("GET", "/workflow/a~b~c.%25", b"", 404, "there is no run"),
        ("GET", "/workflow/run?includeTasks=perhaps", b"", 400, "includeTasks: "),
        ("POST", "/workflow", b"", 400, "the body: is required"),
        ("POST", "/workflow", b"{}", 400, "needs a name"),
        ("POST", "/workflow", b"[]", 400, "the body: "),
        ("POST", "/workflow", b'{"name": ', 400, "not valid JSON"),
        ("POST", "/workflow", b'{"name": "\xff"}', 400, "not valid JSON"),
        ("POST", "/workflow", b'{"name": "\\ud800"}', 400, "not valid JSON"),
        ("POST", "/workflow", b'{"name": "x", "input": NaN}', 400, "not valid JSON"),
        ("POST", "/workflow", b'{"name": "x", "input": 1e99999999999999999999}', 400, "not valid JSON"),
        ("POST", "/workflow", b'{"name": "x", "priority": 100}', 400, "priority: "),
        ("POST", "/workflow", b'{"workflowDef": {"name": "x", "tasks": []}}', 400, "tasks: "),
        pytest.param("POST", "/workflow/x", b"[" * 100_000, 400, "nested too deeply", id="deep"),
        pytest.param("POST", "/tasks", b'{"a":' * 401 + b"1" + b"}" * 401, 400, "past 400 levels", id="parsed"),
        ("PUT", "/metadata/workflow", b"{}", 400, "list"),
        ("POST", "/metadata/taskdefs", b"[{}]", 400, "name: is required"),
        ("POST", "/metadata/taskdefs", b'[{"name": "x", "retryCount": -1}]', 400, "retryCount: "),
    ],
)
def test_bad_input_gets_conductors_error_body_with_the_cause(server, method, path, body, status, cause):
    answer = server.call(method, path, data=body)
    said = answer.json()
    assert (answer.status_code, said["status"], said["retryable"]) == (status, status, False)
    assert cause in said["message"]


def test_it_says_that_redis_is_down_and_serves_again_once_that_is_back(bare_fleet):
    server = Server(bare_fleet)
    server.define("kept")
    bare_fleet.kill(bare_fleet.redis)
    for call in [("GET", "/metadata/taskdefs"), ("POST", "/workflow/any"), ("GET", "/workflow/any")]:
        said = server.call(*call).json()
        assert (said["status"], said["retryable"], "cannot use Redis" in said["message"]) == (503, True, True)
    assert server.call("GET", "/health").json()["healthy"] is False
    assert "not tried" in server.call("PUT", "/workflow/bulk/pause", ["a", "b"]).json()["bulkErrorResults"]["b"]
    bare_fleet.start_redis()
    assert server.metadata.get_task_def("kept").name == "kept"
    assert "Traceback" not in server.process.log.read_text()
