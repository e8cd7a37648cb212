"""`orchestrator run`: one workflow on a Redis and a worker of its own."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import dialects
from orchestrator.cli import options, terminal
from orchestrator.errors import NotFound, Refused
from orchestrator.private_redis import PrivateRedis

if TYPE_CHECKING:
    from orchestrator.engine.runtime.engine import Engine

_POLL_SECONDS = 0.02
_WITH_HINT = "pass its file or folder as --with PATH"
_HINTS = {"unknown task": "pass the module that defines it as --include MODULE", "unknown workflow": _WITH_HINT}


class _Worker:
    def __init__(self, redis: PrivateRedis, modules: list[str], *, is_verbose: bool) -> None:
        self._redis, self._is_verbose = redis, is_verbose
        self._log = redis.folder / "worker.log"
        level = "INFO" if is_verbose else "WARNING"
        self._command = [sys.executable, "-P", "-m", "orchestrator.cli.local_worker", level, *modules]
        self._start()

    def _start(self) -> None:
        with self._log.open("wb") as log:
            output = sys.stderr if self._is_verbose else log
            self._process = self._redis.spawn(self._command, output, os.environ | {"REDIS_URL": self._redis.url})

    def await_ready(self, engine: "Engine") -> None:
        while not engine.workers.live():
            if self._process.poll() is not None:
                last_words = self._log.read_text(errors="replace").strip().splitlines()[-1:]
                raise Refused(f"the worker did not start: {''.join(last_words) or 'see its log above'}")
            time.sleep(_POLL_SECONDS)

    def keep_alive(self) -> None:
        if self._process.poll() is not None:
            terminal.say("the worker died; starting another", "yellow")
            self._start()


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow, or a canvas as module:attribute.")],
    given: options.Input = None,
    others: Annotated[
        list[Path] | None,
        typer.Option("--with", metavar="PATH", help="Sub-workflows, task definitions or scripts that it needs."),
    ] = None,
    modules: Annotated[
        list[str] | None, typer.Option("--include", "-I", metavar="MODULE", help="A module with Celery tasks.")
    ] = None,
    dialect: options.Dialect = None,
    as_json: options.AsJson = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the worker's log.")] = False,
) -> None:
    """Run one workflow on a private Redis and worker."""
    main, loaded = options.load_main(file, dialect)
    loaded, values = dialects.load(others or []) + loaded, options.read_input(given)
    for name in [name for name in os.environ if name.startswith(("CELERY_BROKER", "CELERY_RESULT_BACKEND"))]:
        del os.environ[name]  # Celery lets these win over any setting, and they name a real fleet
    own_app = os.environ.pop("CELERY_APP", "").partition(":")[0]
    with PrivateRedis() as redis:
        known = filter(None, [own_app, *map(dialects.module_of, [file, *(others or [])])])
        worker = _Worker(redis, [*known, *(modules or [])], is_verbose=verbose)
        # Imported while the worker starts, since that takes as long.
        from orchestrator import api, ready
        from orchestrator.cli import following
        from orchestrator.engine import records

        engine = ready.create_app(redis.url).orchestrator
        api.store(engine, loaded)
        with terminal.busy("starting a private Redis and worker"):
            engine.app.producer_pool.acquire().release()  # its imports would otherwise count as the run's time
            worker.await_ready(engine)
        try:
            run_id = api.start_workflow.delay(main.source, *values).id
        except NotFound as error:
            raise NotFound(f"{error} ({_WITH_HINT})") from None
        following.follow(engine, run_id, worker.keep_alive)
        status = following.report(engine, run_id, as_json=as_json, is_caller=True)
        if hint := _HINTS.get(records.open_history(engine, run_id).summary().failure_kind):
            terminal.say(hint, "yellow")
        while started := records.list_runs(engine, records.Filters(status="RUNNING"), 1):
            terminal.say(f"waiting for {started[0].name}, which it started; Ctrl-C ends that", "dim")
            following.follow(engine, started[0].id, worker.keep_alive)
    following.exit_with(status)
