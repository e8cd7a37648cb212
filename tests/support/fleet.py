"""A real Redis and real workers on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import redis

import orchestrator
from orchestrator import ready
from orchestrator.private_redis import find_server
from tests.support.conductor import statuses
from tests.support.ports import free_port
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("orchestrator"))
# Recovery is the same at any pace, and a quick one keeps the tests short.
QUICK = {"ORCHESTRATOR_LEASE_SECONDS": "3", "ORCHESTRATOR_RESEND_SECONDS": "0.5"}

_STANDING = {"format", "catalog", "runs", "run-names", "expiring", "workers", "profiles", "known-tasks", "pulse"}
_STANDING |= {"ended", "packing", "retentions"}
_OF_AN_ENDED_RUN = re.compile(r"(?:run|stopped|deleted|pages):([^~]+)(?:~\w+)?")
_LISTS = ("runs:", "metrics")


class Fleet:
    forks, fsync = None, "always"  # for benchmarks and chaos; conftest.py has quicker ones for the tests

    def __init__(self, folder, *, durable=False, env=None):
        self.folder, self.durable, self.port = folder, durable, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        ours = {"REDIS_URL": self.url, "TEST_FOLDER": str(folder), "PYTHONPATH": str(ROOT)}
        self.env = os.environ | ours | (env or {})
        self.client = redis.Redis(host="127.0.0.1", port=self.port, retry=None)
        self.processes = []

    def __enter__(self):
        self.start_redis()
        self.app = ready.create_app(self.url)
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            self.kill(process)

    def use(self):
        """Point the public functions at this fleet."""
        orchestrator.install(self.app)
        return self

    def spawn(self, command, env=None):
        log, env = self.folder / f"process-{len(self.processes)}.log", self.env | (env or {})
        with log.open("w") as output:
            if self.forks and self.forks.can_start(command, env):
                process = self.forks.start(command, self.folder, env, [os.devnull, log, log])
            else:
                process = subprocess.Popen(
                    command, cwd=self.folder, env=env, stdout=output, stderr=output, process_group=0
                )
        process.log = log
        self.processes.append(process)
        return process

    def kill(self, process):
        """`kill -9` of the process and its children."""
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @property
    def durability(self):
        return ["--appendonly", "yes", "--appendfsync", self.fsync] if self.durable else []

    def start_redis(self, *options):
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self.redis = self.spawn([find_server(), *address, "--save", "", *self.durability, *options])
        until(lambda: "Ready to accept" in self.redis.log.read_text(), what="Redis")

    def start_worker(self, pool="threads", slots=8, *options, include="", app="orchestrator", env=None):
        name = f"w{len(self.processes)}@test"
        modules = ",".join(filter(None, ["tests.support.tasks", include]))
        command = [sys.executable, "-m", "celery", "-A", app, "worker", "-I", modules, "-n", name, "-l", "WARNING"]
        worker = self.spawn(
            [*command, "-P", pool, "-c", str(slots), "--without-mingle", "--without-gossip", *options], env
        )
        worker.name = name

        def is_ready():
            assert worker.poll() is None, worker.log.read_text()
            return any(profile.name == name for profile in self.app.orchestrator.workers.live())

        until(is_ready, timeout=60, what=name)
        return worker

    def cli(self, *arguments, **options):
        command = [COMMAND, *map(str, arguments)]
        if self.forks and self.forks.can_start(command, self.env):
            return self.forks.run(command, self.env, timeout=60, **options)
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60, **options)

    def start(self, definition, given=None, **options):
        return self.app.tasks["orchestrator.start_workflow"].apply_async((definition, given), **options)

    def finish(self, run, timeout=60):
        """Wait for a run to end, however it does, and return its record."""
        run.get(timeout=timeout, propagate=False)
        return self.record(run)

    def record(self, run):
        self.use()
        return orchestrator.get_run(getattr(run, "id", run))

    def run(self, definition, given=None):
        return self.finish(self.start(definition, given))

    def keep_unpacked(self, run):
        """The key of an ended run, which is a plain hash from here on."""
        self.app.orchestrator.store.unpack(run_id := getattr(run, "id", run))
        return f"orchestrator:run:{run_id}"

    def calls(self, kind="start"):
        """What the `work` task and its kin have logged."""
        path = self.folder / "calls.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [call for call in map(json.loads, lines) if kind in (None, call["kind"])]

    def starts(self):
        return Counter(call["key"] for call in self.calls())

    def await_starts(self, *keys):
        until(lambda: self.starts().keys() >= set(keys), what=f"the start of {keys}")

    def await_status(self, run, ref, status):
        until(lambda: statuses(self.record(run)).get(ref) == status, what=f"{ref} to be {status}")

    def peak(self):
        """The most `work` tasks that ran at once."""
        running = peak = 0
        for call in self.calls(None):
            running += 1 if call["kind"] == "start" else -1
            peak = max(peak, running)
        return peak

    def release(self, hold):
        (self.folder / f"released-{hold}").touch()

    def cancel_all(self, patience=5):
        """End whatever a test has left under way, and return the ids of the runs that did not end by themselves."""
        self.release("all")
        with suppress(AssertionError):
            until(lambda: not orchestrator.list_runs(status="RUNNING"), timeout=patience)
        running = [run["workflowId"] for run in orchestrator.list_runs(status="RUNNING", limit=1000)]
        return list(filter(orchestrator.cancel, running))

    def forget_calls(self):
        for path in [*self.folder.glob("released-*"), *self.folder.glob("count-*"), *self.folder.glob("calls.jsonl")]:
            path.unlink()

    def leaks(self):
        """Our keys that would stay for ever, which an idle fleet whose runs have all ended must not have."""
        names = [key.decode().removeprefix("orchestrator:") for key in self.client.scan_iter("orchestrator:*", 1000)]
        unexpected = [name for name in names if name not in _STANDING | {"routes"} and not name.startswith(_LISTS)]
        lasting = [name for name in unexpected if self.client.ttl(f"orchestrator:{name}") == -1]
        ended = {run.decode() for run in self.client.zrange("orchestrator:ended", 0, -1)}
        return [name for name in lasting if not ((found := _OF_AN_ENDED_RUN.fullmatch(name)) and found[1] in ended)]

    def assert_no_leaks(self):
        with suppress(AssertionError):
            until(lambda: not self.leaks(), timeout=10)
        assert not (leaks := self.leaks()), leaks
