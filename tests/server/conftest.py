import os
from contextlib import suppress
from urllib.parse import quote

import pytest

import orchestrator
from tests.conftest import WORKER_ENV
from tests.support.fleet import Fleet
from tests.support.server import Server
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def no_other_server(monkeypatch):
    """The SDK would take a server, keys and domains from these."""
    for name in [name for name in os.environ if name.upper().startswith("CONDUCTOR")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    """On a fleet of its own, since a server changes what becomes of a task that no worker has."""
    with Fleet(tmp_path_factory.mktemp("served"), env=WORKER_ENV) as fleet:
        server = Server(fleet)
        fleet.start_worker("threads", 16, include="tests.support.canvas,tests.support.typed")
        until(lambda: fleet.client.exists("orchestrator:served"), timeout=60, what="the API to be in use")
        yield server


@pytest.fixture(scope="module")
def shared_server(running_server):
    """Each file of tests finds it with no definitions and no ended runs, whichever files ran before."""
    running_server.fleet.use()
    for run in orchestrator.list_runs(limit=10_000):
        with suppress(orchestrator.Refused):  # its undos are still running
            orchestrator.delete(run["workflowId"])
    for workflow in orchestrator.list_workflows():
        orchestrator.unregister(workflow.name)
    for task in running_server.call("GET", "/metadata/taskdefs").json():
        running_server.call("DELETE", f"/metadata/taskdefs/{quote(task['name'], safe='')}")
    return running_server


@pytest.fixture
def server(shared_server):
    """A server with its Redis and a Celery worker. What a test leaves under way is cancelled."""
    fleet = shared_server.fleet.use()
    fleet.forget_calls()
    yield shared_server
    fleet.use().release("all")
    for status in ("RUNNING", "PAUSED"):
        for run in orchestrator.list_runs(status=status, limit=1000):
            orchestrator.cancel(run["workflowId"])
