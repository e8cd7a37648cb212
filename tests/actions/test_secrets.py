"""A step that is given a secret behaves like any other, and does not show it."""

from celery import shared_task

from tests.support.conductor import simple, task, workflow

SECRET = "${workflow.secrets.KEY}"


def test_a_task_with_a_secret_cannot_change_the_definition_or_the_input(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "sesame")
    workflows.task("move", lambda items, seen, key: seen.append(items.pop()) or {"seen": seen})
    step = simple("move", items="${workflow.input.items}", seen=[], key=SECRET)
    definition = workflow(step, outputParameters={"items": "${workflow.input.items}", "seen": "${move.output.seen}"})
    for name in ("ann", "bob"):
        assert workflows.run(definition, {"items": [name]})["output"] == {"items": [name], "seen": [name]}


@shared_task(name="turn-page", bind=True)
def turn_page(self, key, page=1):
    if page == 1:
        raise self.retry(kwargs={"key": key, "page": 2})
    return {"opens": key == "sesame", "page": page}


def test_a_retry_with_new_arguments_keeps_its_secret(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "sesame")
    assert workflows.run(workflow(simple("turn-page", key=SECRET)))["output"] == {"opens": True, "page": 2}


def test_a_secret_url_is_masked_in_a_reason(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "https://hooks.test/sesame?wait=true")
    workflows.http("*", (500, "down"))
    record = workflows.run(workflow(task("HTTP", "notify", {"uri": SECRET})))
    assert "answered 500" in record["reasonForIncompletion"]
    assert "sesame" not in str(record)
