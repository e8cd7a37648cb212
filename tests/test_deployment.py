"""The Procfile, run by honcho, and the Compose file and Dockerfile as far as they go without a Docker engine."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import redis
import requests
import yaml

from tests.support.fleet import ROOT
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.server import Server
from tests.support.waiting import until


class Stack:
    """The Procfile's processes, in a copy of what they need of the checkout."""

    def __init__(self, folder):
        self.folder, self.redis_port, self.dashboard_port = folder, free_port(), free_port()
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "REDIS_PORT": str(self.redis_port),
            "DASHBOARD_PORT": str(self.dashboard_port),
        }
        shutil.copy(ROOT / "Procfile", folder)
        for name in ("workers", "examples"):
            shutil.copytree(ROOT / name, folder / name)

    def start(self):
        log = self.folder / "honcho.log"
        with log.open("w") as output:
            self.honcho = subprocess.Popen(
                ["honcho", "start"], cwd=self.folder, env=self.env, stdout=output, stderr=output
            )

        def is_up():
            assert self.honcho.poll() is None, log.read_text()
            with suppress(requests.ConnectionError):
                return " ready." in log.read_text() and self.page("/healthcheck")

        until(is_up, timeout=60, what="the Procfile's processes")

    def stop(self):
        self.honcho.terminate()
        self.honcho.wait()

    def page(self, path):
        return requests.get(f"http://127.0.0.1:{self.dashboard_port}{path}", timeout=30).text

    def shell(self, command):
        env = self.env | {"REDIS_URL": f"redis://127.0.0.1:{self.redis_port}/0"}
        done = subprocess.run(command, shell=True, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("procfile"))
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_the_procfile_runs_a_batch_and_keeps_it_through_a_restart(stack):
    stack.shell("orchestrator register examples/payments")
    output = stack.shell("""orchestrator start batch-process-payments --input '{"batchCount": 3}' --id first --wait""")
    assert json.loads(output)["posted"] == 3
    stack.stop()
    stack.start()
    assert stack.shell("orchestrator show first") == output
    assert "batch-process-payments" in stack.page("/runs")


def test_the_procfiles_redis_is_durable_and_on_loopback(stack):
    with redis.Redis("127.0.0.1", stack.redis_port) as client:
        config = client.config_get("bind", "dir", "appendonly", "maxmemory-policy")
    data = str((stack.folder / ".data").resolve())
    assert config == {"bind": "127.0.0.1", "dir": data, "appendonly": "yes", "maxmemory-policy": "noeviction"}


def test_compose_accepts_the_file():
    def has(command):
        return shutil.which(command[0]) and not subprocess.run([*command, "version"], capture_output=True).returncode

    compose = require(next(filter(has, [["docker", "compose"], ["docker-compose"]]), None), "Docker Compose")
    listed = subprocess.check_output([*compose, "--profile", "api", "config", "--services"], cwd=ROOT, text=True)
    assert sorted(listed.split()) == ["api", "dashboard", "redis", "worker"]


def test_compose_publishes_ports_on_loopback_only(services):
    published = {name: [port.partition(":")[0] for port in one.get("ports", [])] for name, one in services.items()}
    assert published == {"redis": ["127.0.0.1"], "dashboard": ["127.0.0.1"], "api": ["127.0.0.1"], "worker": []}


def test_compose_takes_the_dashboards_login_from_the_shell(services):
    assert services["dashboard"]["environment"] == services["worker"]["environment"] | {"FLOWER_BASIC_AUTH": None}


def test_the_apis_health_check_passes_with_the_keys_that_compose_takes_from_the_shell(services, bare_fleet):
    api = services["api"]
    keys = {name: "sixteen characters" for name, value in api["environment"].items() if value is None}
    server = Server(bare_fleet, env=keys)
    assert server.call("GET", "/version").status_code == 401
    check = api["healthcheck"]["test"].replace("http://127.0.0.1:8080", server.url.removesuffix("/api"))
    subprocess.run(check.replace("python", sys.executable, 1), shell=True, check=True)


def test_compose_keeps_the_data_and_restarts_what_dies(services):
    command = " ".join(services["redis"]["command"])
    assert "--appendonly yes" in command
    assert "--maxmemory-policy noeviction" in command
    assert services["redis"]["volumes"] == ["redis-data:/data"]
    assert {one["restart"] for one in services.values()} == {"unless-stopped"}
    assert "container_name" not in services["worker"], "a named container cannot be scaled"


@pytest.mark.parametrize("name", ["redis", "worker", "dashboard"])
def test_a_compose_health_check_passes_on_the_procfiles_process(services, stack, name):
    check = services[name]["healthcheck"]["test"].replace("$$", "$").replace(":5555", f":{stack.dashboard_port}")
    stack.shell(check.replace("redis-cli", f"redis-cli -p {stack.redis_port}"))


def test_the_image_is_not_root_and_gets_only_what_it_copies():
    instructions = [line.split() for line in (ROOT / "Dockerfile").read_text().splitlines() if line]
    copied = {source for word, *rest in instructions if word == "COPY" for source in rest[:-1]}
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    assert [source for source in copied if not (ROOT / source).exists()] == []
    assert int([rest for word, *rest in instructions if word == "USER"][-1][0]) > 0
