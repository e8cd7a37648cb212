"""`orchestrator serve` on a fleet, with Conductor's own SDK and a plain HTTP client for it."""

import re
from functools import cached_property

import requests
from conductor.client.configuration.configuration import Configuration
from conductor.client.http.models import StartWorkflowRequest
from conductor.client.orkes_clients import OrkesClients

from tests.support.fleet import COMMAND
from tests.support.waiting import until

ENDED = ("COMPLETED", "FAILED", "TIMED_OUT", "TERMINATED")


class Server:
    """It starts in the background, and is waited for when its `url` is first needed."""

    def __init__(self, fleet, *options, port=0, env=None):
        self.fleet = fleet
        self.process = fleet.spawn([COMMAND, "serve", f"--port={port}", *options], env)
        self.session = requests.Session()
        self.session.trust_env = False

    @cached_property
    def url(self):
        def search():
            assert self.process.poll() is None, self.process.log.read_text()
            return re.search(r"is at (\S+)\n", self.process.log.read_text())

        return until(search, timeout=60, what="the server")[1]

    @cached_property
    def clients(self):
        return OrkesClients(Configuration(server_api_url=self.url))

    @cached_property
    def metadata(self):
        return self.clients.get_metadata_client()

    @cached_property
    def workflows(self):
        return self.clients.get_workflow_client()

    @cached_property
    def tasks(self):
        return self.clients.get_task_client()

    @cached_property
    def executor(self):
        return self.clients.get_workflow_executor()

    def call(self, method, path, body=None, **options):
        """A request to a path under /api, with no SDK."""
        return self.session.request(method, self.url + path, json=body, timeout=60, **options)

    def register(self, *definitions):
        answer = self.call("PUT", "/metadata/workflow", definitions)
        assert answer.ok, answer.text

    def define(self, name, **fields):
        """A task definition, which by default is not retried."""
        answer = self.call("POST", "/metadata/taskdefs", [{"name": name, "retryCount": 0, **fields}])
        assert answer.ok, answer.text

    def start(self, name, given=None, **options):
        return self.workflows.start_workflow(StartWorkflowRequest(name=name, input=given or {}, **options))

    def read(self, run):
        return self.workflows.get_workflow(run)

    def reach(self, run, ref, status="IN_PROGRESS"):
        """Wait until the newest attempt of a step has a status, and return it."""

        def find():
            attempts = [task for task in self.read(run).tasks if task.reference_task_name == ref]
            return attempts and attempts[-1].status == status and attempts[-1]

        return until(find, what=f"{ref} to be {status}")

    def finish(self, run):
        """Wait for a run to end, however it does, and return its record."""
        until(lambda: self.read(run).status in ENDED, timeout=60, what="the run to end")
        return self.read(run)
