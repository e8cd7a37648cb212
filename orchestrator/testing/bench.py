"""What the `workflows` fixture gives a test."""

import inspect
import os
import threading
import time
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import redis
from celery import Celery
from celery.exceptions import TimeoutError as ResultTimeout

from orchestrator import api, celery_internals, dialects, installation, operations
from orchestrator.actions.http import Request, Response
from orchestrator.actions.standins import standins
from orchestrator.engine.records import open_history
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import Fault, StepStatus
from orchestrator.shapes import Run
from orchestrator.testing.pump import Pump
from orchestrator.testing.standin import HANG, Standin
from orchestrator.values import NOTHING, Json

Definition = str | os.PathLike[str] | Mapping[str, Any]

_PATIENCE_SECONDS = 30


class Workflows:
    """While it is open, the public functions of `orchestrator` work on its Redis."""

    HANG = HANG  # an outcome that never comes, for testing timeouts

    def __init__(self, url: str) -> None:
        self._url = url
        self._endpoints: list[tuple[str, Standin]] = []
        self._standins: dict[str, Standin] = {}
        self._unexpected: list[str] = []
        self._working = threading.Lock()

    def __enter__(self) -> Self:
        # Variables such as CELERY_RESULT_BACKEND win over any setting, and would point the test at a real Redis.
        self._hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("CELERY_")}
        self._app = installation.install(Celery("workflows", broker=self._url, backend=self._url, set_as_current=False))
        self._engine: Engine = self._app.orchestrator
        with redis.Redis(unix_socket_path=self._url.partition("://")[2]) as private:
            private.flushall()
        self._pump = Pump(self._engine)
        standins.app, standins.http, standins.worker = self._app, self._answer, self._wait_for
        return self

    def __exit__(self, *_: object) -> None:
        standins.app, standins.http, standins.worker, standins.tasks = None, None, None, {}
        os.environ.update(self._hidden)
        self._pump.close()
        installation.installed.remove(self._app)

    def register(self, *definitions: Definition, **options: Any) -> None:
        """Make a canvas known by name, or sub-workflows, task definitions and scripts from files, folders or dicts."""
        api.register(*definitions, **options)

    def task(self, task: Any, *outcomes: Any) -> Standin:
        """Replace a task, given as itself or by name. An outcome is a value, an exception to raise, or a function.

        A function is called with the task's arguments. The real task's signature, retries and limits still apply.
        """
        name: str = getattr(task, "name", task)
        standin, real = Standin(outcomes, self._pump.hangs), self._app.tasks.get(name)

        def run(*args: Any, **kwargs: Any) -> Any:
            return standin.run_task(*args, **kwargs)

        base = {"base": type(real), "typing": False} if real else {}
        self._standins[name] = standin
        standins.tasks[name] = self._app.task(run, name=f"{name} ({id(standin):x})", shared=False, lazy=False, **base)
        if real:  # so that an input that would not fit the real task does not fit here
            run.__signature__ = inspect.signature(real.run)  # type: ignore[attr-defined]
            celery_internals.take_arguments_as(standins.tasks[name], real)
        return standin

    def http(self, pattern: str, *outcomes: Any) -> Standin:
        """Answer the requests that match "METHOD URL" or "URL", in which * stands for any text.

        An outcome is a body, a (status, body) or (status, body, headers) tuple, an OSError for a network fault,
        or a function of the request.
        """
        self._endpoints.insert(
            0, (pattern.replace("[", "[[]").replace("?", "[?]"), Standin(outcomes, self._pump.hangs))
        )
        return self._endpoints[0][1]

    def _answer(self, request: Request) -> Response:
        urls = (request.url, request.url.partition("?")[0])
        spellings = [*urls, *(f"{request.method.upper()} {url}" for url in urls)]
        for pattern, standin in self._endpoints:
            if any(fnmatchcase(spelling, pattern) for spelling in spellings):
                return standin.answer(request)
        self._unexpected.append(str(request))
        raise Fault(f"no stand-in answers {request}", status=StepStatus.FAILED_WITH_TERMINAL_ERROR)

    def run(
        self,
        workflow: Definition,
        input: Json = NOTHING,
        *,
        signals: Mapping[str, Json] | None = None,
        timeout: float = _PATIENCE_SECONDS,
    ) -> Run:
        """Run a canvas, a file, a dict or a name to its end, with the runs that it starts, and return its record."""
        target: Any = workflow
        is_name = isinstance(workflow, str) and not Path(workflow).is_file()
        if not (is_name or dialects.is_canvas(workflow)):
            loaded = dialects.load([workflow])
            api.store(self._engine, loaded)
            target = next(one.source for one in loaded if isinstance(one, dialects.LoadedWorkflow))
        run_id = api.start_workflow.delay(target, input).id
        unsent, refusals = dict(signals or {}), list[Exception]()

        def has_work() -> bool:
            """Also sends the signals, since a wait in a replacement is not there at the start."""
            for step in list(unsent):
                try:
                    operations.signal(run_id, step, unsent[step])
                    del unsent[step]
                except NotFound as error:
                    refusals[:] = [error]
                except Refused as error:
                    raise next(iter(refusals), error) from None
            return self._pump.has_runs_under_way()

        unended = self._work(run_id, timeout, has_work)
        if unsent:
            raise refusals[0]
        return self._record(run_id, unended)

    def retry(self, record: Mapping[str, Json], *, timeout: float = _PATIENCE_SECONDS, **options: Any) -> Run:
        """Retry a run that did not complete, with any options of `orchestrator.retry`, and return its new record."""
        self._pump.end_hangs(timeout)  # or the retry would wait for them
        run_id = operations.retry(record["workflowId"], **options).id
        return self._record(run_id, self._work(run_id, timeout, self._pump.has_runs_under_way))

    def _record(self, run_id: str, unended: str) -> Run:
        if unended:
            raise AssertionError(unended)
        return operations.get_run(run_id)

    def _wait_for(self, run_id: str) -> None:
        """For a handle's `get`. Other runs may wait for something that the test has yet to do."""
        if unended := self._work(run_id, _PATIENCE_SECONDS, lambda: open_history(self._engine, run_id).is_live):
            raise ResultTimeout(unended)

    def _work(self, run_id: str, timeout: float, has_work: Callable[[], bool]) -> str:
        """Play the worker's part. Returns why the run has not ended, if it has not."""
        with self._working:
            deadline = time.monotonic() + timeout
            while has_work() and time.monotonic() < deadline and self._pump.turn():
                pass
        if self._unexpected:
            raise AssertionError(f"no stand-in answers {self._unexpected[0]}; add one with workflows.http()")
        history = open_history(self._engine, run_id)
        self._check_standins({step.name: step.kind for step in history.record(values=False).steps})
        return f"the run has not ended: {'; '.join(map(str, history.waiting_for()))}" if history.is_live else ""

    def _check_standins(self, steps: Mapping[str, str]) -> None:
        """A stand-in under a wrong name would let the real task run unnoticed. `steps` has each step's task."""
        really_ran = {name for name in steps.values() if name in self._app.tasks and name not in self._standins}
        for name, standin in self._standins.items():
            if not standin.calls and name not in self._app.tasks:
                meant = [real for real in sorted(really_ran) if real == steps.get(name) or real.endswith(f".{name}")]
                if meant := meant or get_close_matches(name, really_ran, 1, 0.8):
                    raise AssertionError(f"there is no task {name!r} to stand in for, and the real {meant[0]!r} ran")
