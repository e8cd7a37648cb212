"""The worker of `orchestrator run`. It consumes every queue that its tasks are routed to."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from orchestrator import ready
from orchestrator.engine.runtime.routing import Router, options_of
from orchestrator.installation import install

SLOTS = 128


class _WithinReach(Router):
    """Ignores a signature's own queue, which may be known only once the run is under way."""

    def configured(self, name: str, **given: Any) -> str:
        return super().configured(name)


def main(level: str, modules: list[str]) -> None:
    app = ready.ready_app()
    sys.path.insert(0, str(Path.cwd()))
    for module in modules:
        try:
            import_module(module.removesuffix(".py").strip("./").replace("/", "."))
        except Exception as error:
            sys.exit(f"--include {module}: {type(error).__name__}: {' '.join(str(error).split())}")
    # A module may have made a team's own app, whose Redis is not to be touched.
    install(app).set_current()
    app.set_default()
    app.orchestrator.is_disposable = True
    app.orchestrator.router = _WithinReach(app, app.orchestrator.workers)
    queues = {options_of(app.orchestrator.router.configured(name))["queue"] for name in app.tasks}
    options = ["--pool=threads", f"--concurrency={SLOTS}", f"--queues={','.join(queues)}", f"--loglevel={level}"]
    app.worker_main(["--quiet", "worker", *options, "--without-mingle", "--without-gossip", "--without-heartbeat"])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
