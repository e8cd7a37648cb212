"""Somebody who pauses and resumes runs at random, and repairs those that fail, whatever the fleet is going through."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import orchestrator

_LONGEST_PAUSE_SECONDS = 4
_TURN_SECONDS = 0.3


def repair(run_id):
    """What is done with each failure follows from its name alone, so both fleets get the same."""
    asked = {"skip": [], "outputs": {}, "inputs": {}}
    for failure in orchestrator.failures(run_id):
        remedy = random.Random(f"{run_id} {failure.step}").choice(list(asked))
        if remedy == "skip":
            asked[remedy].append(failure.step)
        elif remedy == "outputs":
            asked[remedy][failure.step] = {"receipt": "by hand"}
        else:
            asked[remedy][failure.step] = failure.input | {"key": f"{failure.step} corrected", "declines": 0}
    orchestrator.retry(run_id, **asked)


class Operator(threading.Thread):
    """Without `dice` it only repairs. With them, a colleague makes each repair at the same moment."""

    def __init__(self, dice=None):
        super().__init__(daemon=True)
        self.unrepaired, self.dice, self.figures = set(), dice, Counter()
        self.resume_at, self.errors = {}, []
        self.leave_by = None

    def watch(self, run_id):
        """Repair a run once it has failed."""
        self.unrepaired.add(run_id)

    def finish(self, patience):
        """Pause no more, and stay until every run is resumed and repaired."""
        self.leave_by = time.monotonic() + patience
        self.join()

    def run(self):
        while not self.leave_by or ((self.unrepaired or self.resume_at) and time.monotonic() < self.leave_by):
            try:
                self.pause()
                self.resume()
                self.repair()
            except orchestrator.StoreUnavailable:
                pass
            except Exception as error:
                self.errors.append(repr(error))
            time.sleep(_TURN_SECONDS)

    def pause(self):
        if self.dice and not self.leave_by and (running := orchestrator.list_runs(status="RUNNING")):
            run_id = self.dice.choice(running)["workflowId"]
            # Noted first, since Redis may do it and die before it answers.
            self.resume_at[run_id] = time.monotonic() + self.dice.uniform(0, _LONGEST_PAUSE_SECONDS)
            self.figures["pauses"] += orchestrator.pause(run_id)

    def resume(self):
        for run_id in [run_id for run_id, due in self.resume_at.items() if due <= time.monotonic()]:
            orchestrator.resume(run_id)
            del self.resume_at[run_id]

    def repair(self):
        for run_id in list(self.unrepaired):
            state = orchestrator.start_workflow.AsyncResult(run_id).state
            if state == "SUCCESS":
                self.unrepaired.remove(run_id)
                self.figures["runs repaired"] += 1
            elif state == "FAILURE":
                with ThreadPoolExecutor() as operators:
                    list(operators.map(self.try_to_repair, [run_id] * (2 if self.dice else 1)))

    def try_to_repair(self, run_id):
        with suppress(orchestrator.Refused):  # the other was quicker
            repair(run_id)
