"""What the `workflows` fixture gives a test."""

import inspect
import os
import time
from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import redis
from celery import Celery

from orchestrator import api, dialects, installation, operations
from orchestrator.actions.http import Request, Response
from orchestrator.actions.standins import standins
from orchestrator.engine.records import open_history
from orchestrator.engine.runtime.engine import Engine
from orchestrator.plan import Fault, StepStatus
from orchestrator.testing.pump import Pump
from orchestrator.testing.standin import HANG, Standin
from orchestrator.values import Json

Definition = str | os.PathLike[str] | Mapping[str, Any]


class Workflows:
    """While it is open, the public functions of `orchestrator` work on its Redis."""

    HANG = HANG  # an outcome that never comes, for testing timeouts

    def __init__(self, url: str) -> None:
        self._url = url
        self._endpoints: list[tuple[str, Standin]] = []
        self._standins: dict[str, Standin] = {}
        self._unexpected: list[str] = []

    def __enter__(self) -> Self:
        # Variables such as CELERY_RESULT_BACKEND win over any setting, and would point the test at a real Redis.
        self._hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("CELERY_")}
        self._app = installation.install(Celery("workflows", broker=self._url, backend=self._url, set_as_current=False))
        self._engine: Engine = self._app.orchestrator
        with redis.Redis(unix_socket_path=self._url.partition("://")[2]) as private:
            private.flushall()
        self._pump = Pump(self._engine)
        standins.http = self._answer
        return self

    def __exit__(self, *_: object) -> None:
        standins.http, standins.tasks = None, {}
        os.environ.update(self._hidden)
        self._pump.close()
        installation.installed.remove(self._app)

    def register(self, *definitions: Definition) -> None:
        """Make sub-workflows, task definitions and scripts known, from files, folders or dicts."""
        api.register(*definitions)

    def task(self, name: str, *outcomes: Any) -> Standin:
        """Replace a task. An outcome is a value, an exception to raise, or a function.

        A function is called with the input as keywords. The real task's signature, retries and limits still apply.
        """
        standin, real = Standin(outcomes, self._pump.hangs), self._app.tasks.get(name)

        def run(*args: Any, **kwargs: Any) -> Any:
            return standin.run_task(*args, **kwargs)

        base = {"base": type(real), "typing": False} if real else {}
        self._standins[name] = standin
        standins.tasks[name] = self._app.task(run, name=f"{name} ({id(standin):x})", shared=False, lazy=False, **base)
        if real:  # so that an input that would not fit the real task does not fit here
            run.__signature__ = inspect.signature(real.run)  # type: ignore[attr-defined]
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
        input: Json = None,
        *,
        signals: Mapping[str, Json] | None = None,
        timeout: float = 30,
    ) -> dict[str, Json]:
        """Run a file, a dict or a registered name to its end, with the runs that it starts, and return its record."""
        if not isinstance(workflow, str) or Path(workflow).is_file():
            loaded = dialects.load([workflow])
            api.store(self._engine, loaded)
            workflow = next(one.source for one in loaded if isinstance(one, dialects.LoadedWorkflow))  # type: ignore[assignment]
        run_id = api.start_workflow.delay(workflow, input).id
        for step, output in (signals or {}).items():
            operations.signal(run_id, step, output)
        return self._finish(run_id, timeout)

    def retry(self, record: Mapping[str, Json], *, force: bool = False, timeout: float = 30) -> dict[str, Json]:
        """Retry a run that did not complete, as an operator would, and return its new record."""
        self._pump.hangs.give_up()  # or the retry would wait for them
        return self._finish(operations.retry(record["workflowId"], force=force).id, timeout)

    def _finish(self, run_id: str, timeout: float) -> dict[str, Json]:
        deadline = time.monotonic() + timeout
        while self._pump.has_runs_under_way() and time.monotonic() < deadline and self._pump.turn():
            pass
        if self._unexpected:
            raise AssertionError(f"no stand-in answers {self._unexpected[0]}; add one with workflows.http()")
        history = open_history(self._engine, run_id)
        self._check_standins({step.name: step.kind for step in history.record(values=False).steps})
        if history.is_live:
            raise AssertionError(f"the run has not ended: {'; '.join(map(str, history.waiting_for()))}")
        return operations.get_run(run_id)

    def _check_standins(self, steps: Mapping[str, str]) -> None:
        """A stand-in under a wrong name would let the real task run unnoticed. `steps` has each step's task."""
        really_ran = {name for name in steps.values() if name in self._app.tasks and name not in self._standins}
        for name, standin in self._standins.items():
            if not standin.calls and name not in self._app.tasks:
                meant = [steps[name]] if steps.get(name) in really_ran else get_close_matches(name, really_ran, 1, 0.8)
                if meant:
                    raise AssertionError(f"there is no task {name!r} to stand in for, and the real {meant[0]!r} ran")
