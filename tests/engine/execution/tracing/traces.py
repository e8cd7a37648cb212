"""Reading what the libraries of a fleet's workers have exported."""

import json
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

from tests.support.fleet import Fleet
from tests.support.waiting import until


class Trace:
    def __init__(self, spans):
        self.spans = spans
        self._by_id = {span.id: span for span in spans}
        self.steps = [span for span in spans if "workflow.step" in span.attributes]
        self.roots = [span.name for span in spans if not span.parent]
        self.is_whole = all(span.parent in self._by_id for span in spans if span.parent)

    def outline(self):
        """A step's name for each attempt, with a `!` for one that is marked as an error."""
        return Counter(span.attributes["workflow.step"] + "!" * span.is_error for span in self.steps)

    def step(self, name):
        return next(span for span in self.steps if span.attributes["workflow.step"] == name)

    def under(self, parent):
        children = [span for span in self.spans if span.parent == parent.id]
        return children + [span for child in children for span in self.under(child)]


class TracedFleet(Fleet):
    library = ""

    def exported(self, kind):
        path = self.folder / f"{kind}.jsonl"
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    def spans(self):
        return [SimpleNamespace(**span) for span in self.exported(self.library)]

    def start_traced(self, *definitions, **how):
        """Start runs from a process that has the libraries. A definition may be the options of `apply_async`."""
        starts = [one if "args" in one else {"args": [one, {}]} for one in definitions]
        ids = self.app.send_task("start", (starts,), how).get(timeout=60)
        return [self.app.tasks["orchestrator.start_workflow"].AsyncResult(id) for id in ids]

    def trace(self, run, *steps):
        """The one trace of a run, which must have just these attempts, and nothing of another run's."""
        self.finish(run)

        def read():
            spans = self.spans()
            ids = {span.trace for span in spans if span.attributes.get("workflow.run_id") == run.id}
            return Trace([span for span in spans if span.trace in ids])

        with suppress(AssertionError):
            until(lambda: (trace := read()).is_whole and trace.outline().total() >= len(steps))
        trace = read()
        assert trace.outline() == Counter(steps)
        assert trace.is_whole and len(trace.roots) == 1, trace.roots
        assert {span.attributes["workflow.run_id"] for span in trace.steps} == {run.id}
        return trace

    def events(self, run, count):
        """Sentry's events about a run, once there are so many."""

        def read():
            return [one for one in self.exported("events") if one.get("tags", {}).get("workflow.run_id") == run.id]

        until(lambda: len(read()) >= count)
        return read()
