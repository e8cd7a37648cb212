"""What is refused at load, and files as people save them."""

import json

import pytest

from orchestrator import InvalidDefinition, dialects
from tests.support.conductor import fan_out, fork, loop, simple, sub, task, wait, workflow

A, B = simple("echo", "a"), simple("echo", "b")


def refusal(*given):
    with pytest.raises(InvalidDefinition) as raised:
        dialects.load(given)
    return str(raised.value)


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([], "tasks: List should have at least 1 item"),
        (["text"], "tasks[0]: should be an object"),
        ([{"name": "x"}], "tasks[0].taskReferenceName: is required"),
        (fork(A, A), "tasks[0].forkTasks[1][0].taskReferenceName: the reference name 'a' is used twice"),
        ([fork(A)[0], B], "tasks[0]: a FORK_JOIN must be followed by a JOIN (task 'fork')"),
        ([A, task("JOIN", "j")], "tasks[1]: a JOIN must come right after"),
        (fork(simple("echo", "charge"), join_on=["charg"]), "joinOn: there is no task 'charg'; did you mean 'charge'?"),
        ([fork(A)[0], fork(A)[1] | {"expression": "1 +"}], "tasks[1].expression: not valid JavaScript"),
        (fork(A, maxParallelism=-1), "maxParallelism should be a whole number, 0 or more, and is -1"),
        (fork(A, maxParallelism=1.5), "maxParallelism should be a whole number"),
        (fork(A, maxParallelism=True), "maxParallelism should be a whole number"),
        (fork(A, maxParalelism=2), "maxParalelism: unknown key; did you mean 'maxParallelism'?"),
        (fork(A, compete=True, failFast=False), "contradicts failFast: false"),
        ([A | {"compete": True}], "compete belongs on a FORK_JOIN"),
        ([task("FORK_JOIN_DYNAMIC", "f"), task("JOIN", "j")], "needs the input forkTaskInputs"),
        ([task("HTTTP", "h")], "tasks[0].type: we do not run the task type 'HTTTP'; did you mean 'HTTP'?"),
        ([task("HTTP", "h")], "HTTP needs the input uri or http_request"),
        (
            [simple("echo", v="${workflw.input}")],
            "inputParameters.v: there is no task 'workflw'; did you mean 'workflow'?",
        ),
        ([simple("echo", v="${workflow.input[?(@.a >)]}")], "is not a valid path"),
        ([task("INLINE", "i", {"expression": "1 +"})], "inputParameters.expression: not valid JavaScript: SyntaxError"),
        ([task("INLINE", "i", {"expression": "1", "evaluatorType": "python"})], "evaluatorType 'python'"),
        ([task("JSON_JQ_TRANSFORM", "q", {"queryExpression": ".a |"})], "queryExpression: not valid jq: syntax error"),
        ([wait("w", "1.5h")], "the duration '1.5h' should be whole days"),
        ([task("WAIT", "w", {"until": "2030-01-01T10:00"})], "should be 'yyyy-MM-dd'"),
        ([task("WAIT", "w", {"until": "2030-01-01", "duration": "1s"})], "not both"),
        ([task("TERMINATE", "t", {"terminationStatus": "DONE"})], "terminationStatus should be one of"),
        ([task("SWITCH", "s")], "SWITCH needs evaluatorType and expression"),
        ([loop("l", A)], "DO_WHILE needs loopOver, and loopCondition or items"),
        ([A | {"taskDefinition": {"retryCount": -1}}], "tasks[0].taskDefinition.retryCount: Input should be greater"),
        ([sub("s", workflow({"name": "x"}))], "subWorkflowParam.workflowDefinition.tasks[0].taskReferenceName"),
        ([sub("s", "child", key="${workflow.secrets.KEY}")], "a secret is never stored"),
    ],
)
def test_a_bad_definition_is_refused_with_the_cause(tasks, message):
    assert message in refusal(workflow(tasks))


def test_every_problem_of_every_file_is_reported_with_its_file(tmp_path):
    (tmp_path / "one.json").write_text(json.dumps(workflow(task("NOPE", "a"), wait("w", "soon"))))
    (tmp_path / "two.json").write_text('{\n  "name": "x",\n  "tasks": [}\n}')
    lines = refusal(tmp_path).splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        [str(tmp_path / "one.json"), "tasks[0].type"],
        [str(tmp_path / "one.json"), "tasks[1].inputParameters"],
        [str(tmp_path / "two.json"), "line 3, column 13"],
    ]


def test_what_conductor_accepts_is_at_most_a_warning():
    tasks = [fork(simple("echo", v="${ghost.output}"), join_on=[]), A | {"optionl": True}, fan_out("echo")]
    plan = dialects.load([workflow(tasks, simple("echo", "last", v="${generated.output}"), ownerEmail="a@b.c")])[0].plan
    assert sorted(text for _, text in plan.warnings) == [
        "is empty, so 'fork_join' waits for no branch",
        "there is no task 'ghost'",
        "unknown key; did you mean 'optional'?",
    ]


def test_a_file_loads_as_an_editor_saves_it(tmp_path):
    saved = '\ufeff// payouts\r\n{name: "é", /* one */ "tasks": [{"name": "a", "taskReferenceName": "a",},],}\r\n'
    (tmp_path / "saved.json").write_bytes(saved.encode())
    assert dialects.load([tmp_path])[0].source.document == workflow({"name": "a", "taskReferenceName": "a"}, name="é")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{}".encode("utf-16"), "not UTF-8"),
        (b" ", "empty"),
        (b'{"a": 1}', "none of the formats"),
        (b"[" * 9000, "limit"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "file.json").write_bytes(content)
    assert cause in refusal(tmp_path / "file.json")


def test_two_different_definitions_of_one_version_are_refused():
    assert "also defined" in refusal(workflow(A), workflow(B))


def test_settings_in_a_place_where_they_do_nothing_are_pointed_out():
    fan, join = fan_out("echo", retryCount=3)
    fan["inputParameters"]["maxParallelism"] = 2
    places = [warning.place for warning in dialects.warnings_of(dialects.load([workflow(fan, join)]))]
    assert places == ["tasks[0].inputParameters.maxParallelism", "tasks[0]"]
