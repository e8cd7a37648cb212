"""Flower's own pages: what they list, what they must not leak, and the parts of Flower that we lean on."""

import inspect
import re
from pathlib import Path

import pytest
from flower import urls
from flower.api.control import TaskRevoke
from flower.api.tasks import BaseTaskHandler, TaskApply, TaskResult
from flower.app import Flower
from flower.events import EventsState
from flower.inspector import Inspector
from flower.options import options
from flower.views import BaseHandler
from flower.views.monitor import Metrics

import orchestrator
from orchestrator import ready
from orchestrator.dashboard import flower_internals
from tests.support.conductor import fan_out, fork, simple, statuses, work, workflow
from tests.support.dashboard import PLAIN_FLOWER, WITH_LOGIN, Dashboard
from tests.support.fleet import Fleet
from tests.support.waiting import until

PASSWORD, SECRET, TOKEN, DATA = "redis-marker", "secret-marker", "token-marker", "data-marker"
BEAT_APP = """
from orchestrator import app
entry = {"task": "orchestrator.start_workflow", "args": ["batch", {"card": "beat-marker"}], "schedule": 86400}
app.conf.beat_schedule = {"nightly": entry}
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("flower"), env={"CONDUCTOR_SECRET_KEY": SECRET}) as fleet:
        fleet.client.config_set("requirepass", PASSWORD)
        fleet.env["REDIS_URL"] = fleet.url.replace("//", f"//:{PASSWORD}@")
        fleet.app = ready.create_app(fleet.env["REDIS_URL"])
        (fleet.folder / "nightly.py").write_text(BEAT_APP)
        fleet.ours = Dashboard(fleet, WITH_LOGIN, "--max-tasks=20")
        fleet.plain = Dashboard(fleet, WITH_LOGIN, command=PLAIN_FLOWER)
        events = ("--task-events", "--heartbeat-interval=1")
        fleet.workers = [fleet.start_worker("threads", 2, *events, app="nightly") for _ in range(2)]
        fleet.ours.await_events()
        fleet.plain.await_events()
        yield fleet.use()


def flowers_pages(fleet, site, run_id):
    paths = ["/", "/broker", "/metrics", "/api/workers?refresh=1", "/api/tasks", f"/task/{run_id}"]
    paths += [f"/worker/{worker.name}" for worker in fleet.workers]
    paths += [f"/task/{one['uuid']}" for one in site.tasks(f"args:{run_id}")]
    answers = [site.get(path) for path in paths]
    assert [answer.url for answer in answers if not answer.ok] == []
    return "".join([str(site.tasks()), *(answer.text for answer in answers)])


def markers(text):
    return set(re.findall(r"[a-z]+-marker", text))


def test_plain_flower_lists_the_branches_that_two_workers_share(fleet):
    steps = ["north", "east", "south", "west"]
    run = fleet.start(workflow(fork(*(work(step, hold="spread") for step in steps)), name="survey"))
    fleet.await_starts(*steps)
    fleet.release("spread")
    run.get(timeout=30)

    def listed():
        found = {one["name"]: one for one in fleet.plain.tasks(f"args:{run.id} state:SUCCESS")}
        return all(f"survey.{step}" in found for step in steps) and [found[f"survey.{step}"] for step in steps]

    branches = until(listed)
    assert {one["worker"] for one in branches} == {worker.name for worker in fleet.workers}
    assert {one["root_id"] for one in branches} == {run.id}
    assert fleet.plain.get("/runs").status_code == 404


def test_no_page_shows_a_secret_and_flowers_own_show_no_data(fleet):
    given = {"data": DATA, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    echo = simple("echo", given="${workflow.input}", key="${workflow.secrets.KEY}")
    error = f"{DATA} ${{workflow.secrets.KEY}} at https://u:{TOKEN}@bank.test {{'Authorization': 'Bearer {TOKEN}'}}"
    failing = simple("boom", message=error) | {"optional": True}
    definition = workflow(fork(echo, failing, work("held", hold="leak")), outputParameters={"all": "${echo.output}"})
    run = fleet.start(definition, given)
    until(
        lambda: {"COMPLETED", "COMPLETED_WITH_ERRORS"} == {statuses(fleet.record(run)).get(n) for n in ("echo", "boom")}
    )

    def check(state):
        for site, expected in ((fleet.ours, set()), (fleet.plain, {"beat-marker"})):
            until(lambda site=site: site.tasks(f"args:{run.id} name:test.held state:{state}"))
            assert markers(flowers_pages(fleet, site, run.id)) == expected
        page = fleet.ours.get(f"/runs/{run.id}").text
        details = [fleet.ours.get(path).text for path in set(re.findall(r'href="(/runs/[^"]+)"', page))]
        downloads = [fleet.ours.get(path).text for path in re.findall(r'href="(\S+download=\w+)"', "".join(details))]
        for texts in ([page], details, downloads):
            assert markers("".join(texts)) == {DATA}

    check("STARTED")
    fleet.release("leak")
    assert DATA in str(run.get(timeout=30))
    check("SUCCESS")
    assert fleet.ours.get(f"/api/task/result/{run.id}").json() == {
        "task-id": run.id,
        "state": "SUCCESS",
        "result": "***",
    }
    assert markers(fleet.ours.process.log.read_text()) == set()


def test_the_input_of_a_start_sent_by_name_is_kept_from_flowers_pages(fleet):
    orchestrator.register(workflow(simple("echo"), name="sent"))
    queued = fleet.app.send_task("orchestrator.start_workflow", ("sent", {"card": DATA}), countdown=1800)
    done = fleet.app.send_task("orchestrator.start_workflow", ("sent",), {"input": {"card": DATA}})
    done.get(timeout=30)
    for site in (fleet.ours, fleet.plain):
        until(lambda site=site: {queued.id, done.id} <= {one["uuid"] for one in site.tasks()})
    until(lambda: any(queued.id in fleet.ours.get(f"/worker/{worker.name}").text for worker in fleet.workers))
    assert markers(flowers_pages(fleet, fleet.ours, queued.id)) == set()
    assert "nightly" in fleet.ours.get("/api/workers").text
    assert DATA in fleet.plain.get(f"/task/{done.id}").text  # which the docs warn of


def test_other_tasks_keep_their_arguments_and_results(fleet):
    result = fleet.app.send_task("echo", kwargs={"n": 7})
    result.get(timeout=30)
    assert fleet.ours.get(f"/api/task/result/{result.id}").json()["result"] == {"n": 7}
    assert until(lambda: fleet.ours.tasks("name:echo kwargs:n=7"))


def test_a_run_is_whole_when_flower_has_forgotten_it_and_metrics_do_not_grow_with_it(fleet):
    items = [{"n": n} for n in range(60)]
    run_id = fleet.run(workflow(fan_out("echo", items), name="batch"))["workflowId"]
    until(lambda: 'task="batch.fan.echo"' in fleet.ours.get("/metrics").text)
    for _ in range(25):  # more than it keeps
        fleet.app.send_task("echo", kwargs={"n": 0})
    until(lambda: fleet.ours.get(f"/task/{run_id}").status_code == 404)
    page = fleet.ours.get(f"/runs/{run_id}").text
    assert "<b>60</b> completed" in page
    assert "Start task" not in page
    labels = set(re.findall(r'task="(batch[^"]*)"', fleet.ours.get("/metrics").text))
    assert labels - {"batch.fan_join"} == {"batch.fan.echo"}  # a quick fork's JOIN may run in a branch's message


def test_flower_still_has_what_we_lean_on():
    def parameters(function):
        return list(inspect.signature(function).parameters)

    assert urls.handlers[-1][0] == ".*"
    assert "template_loader" not in urls.settings
    assert {"address", "unix_socket", "read_only", "basic_auth", "auth"} <= options.as_dict().keys()
    assert isinstance(BaseHandler.capp, property)
    assert "FLOWER_UNAUTHENTICATED_API" in inspect.getsource(BaseHandler)
    assert "hmac.compare_digest(stored_credential, credentials)" in inspect.getsource(BaseHandler)
    assert ("/api/task/revoke/(.+)", TaskRevoke) in urls.handlers and ("/metrics", Metrics) in urls.handlers
    assert parameters(Flower.start_http_server) == ["self"]
    assert parameters(EventsState.event) == ["self", "event"]
    assert parameters(Inspector._on_update) == ["self", "workername", "method", "response"]
    assert parameters(BaseTaskHandler.update_response_result) == ["self", "response", "result"]
    assert all("self.update_response_result(" in inspect.getsource(handler) for handler in (TaskApply, TaskResult))
    assert "self.tasks[event['uuid']]" in inspect.getsource(EventsState.event)

    theirs = {path.name: path.read_text() for path in Path(urls.settings["template_path"]).iterdir()}
    assert flower_internals.FIRST_TAB in theirs["navbar.html"]
    assert "extra_scripts" not in theirs["tasks.html"] + theirs["task.html"]
    assert re.findall(r"{% block (\w+)", theirs["base.html"]) == ["title", "navbar", "container", "extra_scripts"]
    lean = flower_internals.Templates(urls.settings["template_path"]).load("page.html").code
    assert re.findall(r"[\w.-]+\.js", lean) == ["theme.js", "bootstrap.bundle.min.js", "runs.js"]
    assert "runs.css" in lean
    package = Path(flower_internals.__file__).parent
    assert not theirs.keys() & {path.name for path in (package / "templates").iterdir()}
    variables = set(re.findall(r"--flower-[\w-]+", "".join(map(Path.read_text, package.glob("static/*.css")))))
    assert variables <= set(
        re.findall(r"--flower-[\w-]+", Path(urls.settings["static_path"], "css/flower.css").read_text())
    )


def test_one_module_touches_flower():
    sources = Path(orchestrator.__file__).parent.rglob("*.py")
    touching = [path.name for path in sources if re.search(r"^\s*(from|import) flower\b", path.read_text(), re.M)]
    assert touching == ["flower_internals.py"]
