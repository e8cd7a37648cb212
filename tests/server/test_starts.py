def workflow(name):
    echo = {"name": "echo", "taskReferenceName": "say", "inputParameters": {"who": "${workflow.input.who}"}}
    return {"name": name, "tasks": [echo]}


def test_the_sdk_starts_a_registered_workflow_and_reads_its_run(server):
    server.define("echo")
    server.register(workflow("greet"))
    run = server.finish(server.start("greet", {"who": "Ada"}, correlation_id="order-1"))
    assert (run.status, run.output, run.correlation_id) == ("COMPLETED", {"who": "Ada"}, "order-1")
    assert [(task.reference_task_name, task.input_data) for task in run.tasks] == [("say", {"who": "Ada"})]


def test_an_unknown_name_is_a_404_with_the_cause(server):
    answer = server.call("POST", "/workflow/no%2Fwhere")
    assert (answer.status_code, answer.json()["message"]) == (404, "no workflow named 'no/where' is registered")
