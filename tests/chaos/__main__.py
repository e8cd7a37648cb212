import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from celery.exceptions import TimeoutError as ResultTimeout

import orchestrator
from orchestrator.engine.records import measure
from orchestrator.errors import NotFound
from tests.chaos import faults, tasks, verdict, workloads
from tests.chaos.operators import Operator
from tests.support.fleet import Fleet
from tests.support.replicas import Watched
from tests.support.waiting import until

RUNS_PER_FAULT, MOST_FAULTS = 5, 70
MOST_UNDER_WAY = 300  # so that a long run's faults are spread over all of its work
# However slow the machine, no replica is given up for lost, after which a failover would be allowed to lose work.
PATIENT = {"ORCHESTRATOR_REPLICA_WAIT_SECONDS": "600"}


def observe(fleet, operator, runs, patience):
    deadline, records, counts = time.monotonic() + patience, {}, {}
    operator.finish(patience)
    for run in runs:
        with suppress(ResultTimeout):
            run.get(timeout=max(0, deadline - time.monotonic()), propagate=False)
    with suppress(AssertionError):  # until it is quiet, so that a late repeat is seen too
        until(lambda: not fleet.client.llen("celery") and not fleet.leaks(), timeout=15)
    for run in runs:
        with suppress(NotFound):
            records[run.id] = fleet.record(run)
            counts[run.id] = orchestrator.progress(run)
    measured = measure(fleet.app.orchestrator)
    for kind, ends in (("workflow", measured.runs), ("task", measured.steps)):
        counts |= {f"{kind} {name}": one.statuses for name, one in ends.items()}
    return verdict.Observed(records, fleet.calls(), counts)


def start(fleet, operator, number, run_id, definition):
    with suppress(AssertionError):  # the verdict says which runs are stuck
        until(lambda: fleet.client.zcard("orchestrator:runs:status:RUNNING") < MOST_UNDER_WAY, timeout=10)
    run = fleet.start(definition, {"given": run_id}, task_id=run_id)
    if workloads.is_repaired(number):
        operator.watch(run_id)
    return run


def undisturbed(folder, definitions, patience):
    with Fleet(folder) as fleet:
        fleet.use().start_worker("threads", 64, include="tests.chaos.tasks")
        (operator := Operator()).start()
        runs = [start(fleet, operator, number, *one) for number, one in enumerate(definitions.items())]
        sound = observe(fleet, operator, runs, patience)
    statuses = [record["status"] for record in sound.records.values()]
    if statuses != [workloads.status_of(number) for number in range(len(definitions))]:
        sys.exit(f"the undisturbed runs did not end as they should; the logs are in {folder}")
    return sound


def disturbed(folder, definitions, sound, dice, patience):
    """Returns the figures, and what went wrong."""
    strikes = min(max(len(definitions) // RUNS_PER_FAULT, len(faults.DECK)), MOST_FAULTS)
    with Watched(folder, durable=True) as fleet:
        saboteur, runs = faults.Saboteur(fleet.use(), dice), []
        os.environ["TEST_FOLDER"] = str(folder)
        tasks.make_broker_unreliable(dice.random())
        (operator := Operator(random.Random(dice.random()))).start()
        for number, one in enumerate(definitions.items()):
            runs.append(start(fleet, operator, number, *one))
            for _ in range(number * strikes // len(definitions), len(runs) * strikes // len(definitions)):
                saboteur.strike()
        broken = observe(fleet, operator, runs, patience)
        wrongs = verdict.judge(sound, broken, saboteur.killed)
        wrongs |= {"workers that exited": [worker.log for worker in saboteur.exited()], "leaked keys": fleet.leaks()}
        wrongs["operations that raised"] = operator.errors
        figures = {"runs": len(runs), "task bodies": len(broken.calls), **saboteur.figures, **operator.figures}
        figures["messages dropped"] = len(fleet.calls("dropped")) + saboteur.figures["messages dropped"]
        figures["messages doubled"] = len(fleet.calls("doubled"))
        figures["repeats"] = len(verdict.superseded(broken.calls))
    return figures, wrongs


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=sys.modules[__package__].__doc__)
    parser.add_argument("--seed", type=int, default=1, help="picks the workflows and the faults")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--patience", type=float, default=180, help="seconds after the last fault until a run is lost")
    options = parser.parse_args()

    os.environ |= PATIENT
    began, dice, folder = time.monotonic(), random.Random(options.seed), Path(tempfile.mkdtemp(prefix="chaos-"))
    for name in ("sound", "broken"):
        (folder / name).mkdir()
    definitions = workloads.workflows(dice, options.runs)
    sound = undisturbed(folder / "sound", definitions, options.patience)
    figures, wrongs = disturbed(folder / "broken", definitions, sound, dice, options.patience)

    for name, figure in {"seed": options.seed, **figures, "seconds": round(time.monotonic() - began)}.items():
        print(f"{name:24}{figure:>7,}")
    for name, found in wrongs.items():
        print(f"{name:24}{len(found):>7,}", *found[:5])
    if any(wrongs.values()):
        sys.exit(f"FAILED; the logs and Redis's data are in {folder}")
    shutil.rmtree(folder)


main()
