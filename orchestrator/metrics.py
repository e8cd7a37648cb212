"""Prometheus metrics of a whole fleet. They are counted in Redis, so any one process can serve them all."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import registry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import StoreUnavailable
from orchestrator.record import Ends, Measurements, RunStatus, StepStatus

_RUN_ENDS = [status.value for status in RunStatus if not status.is_live]
_STEP_ENDS = [status.value for status in StepStatus if not status.is_open]


class Collector(registry.Collector):
    """Reads Redis at each scrape. By default it is that of the app that the public functions work on."""

    def __init__(self, engine: Engine | None = None) -> None:
        self._engine = engine

    def describe(self) -> list[Metric]:
        return []  # or a registry would read Redis to learn the names

    def collect(self) -> Iterator[Metric]:
        try:
            found = records.measure(self._engine or current_engine())
        except StoreUnavailable:
            found = None
        yield GaugeMetricFamily("orchestrator_store_up", "Whether Redis answered this scrape", found is not None)
        if found:
            yield from _ends("run", "workflow", _RUN_ENDS, found.runs)
            yield from _ends("step", "task", _STEP_ENDS, found.steps)
            yield from _gauges(found)


def _ends(kind: str, label: str, statuses: Iterable[str], found: Mapping[str, Ends]) -> Iterator[Metric]:
    totals = CounterMetricFamily(f"orchestrator_{kind}s", f"Ends of {kind}s", labels=[label, "status"])
    times = HistogramMetricFamily(f"orchestrator_{kind}_duration_seconds", f"How long {kind}s took", labels=[label])
    for name, ends in sorted(found.items()):
        for status in statuses:
            totals.add_metric([name, status], ends.statuses.get(status, 0))
        buckets = zip(map(floatToGoString, ends.durations), accumulate(ends.durations.values()), strict=True)
        times.add_metric([name], list(buckets), ends.seconds)
    yield from (totals, times)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"orchestrator_{name}", meaning, labels=labels)
    for texts, value in sorted(values.items()):
        gauge.add_metric(list(map(str, texts)), value)
    return gauge


def _gauges(found: Measurements) -> Iterator[Metric]:
    yield _gauge("workers", "Live workers", [], {(): found.workers})
    for name, meaning, field in [
        ("steps_waiting", "Steps that wait for a worker", "waiting"),
        ("steps_running", "Steps that hold a slot", "running"),
        ("oldest_wait_seconds", "How long the first step in line has waited", "longest_wait"),
        ("slots", "Slots of the live workers that consume the queue", "slots"),
    ]:
        yield _gauge(name, meaning, ["queue"], {(queue,): getattr(load, field) for queue, load in found.queues.items()})
    for name, meaning, field in [
        ("polled_steps_waiting", "Steps that wait for a poller", "waiting"),
        ("polled_steps_running", "Steps that a poller has", "running"),
        ("polled_oldest_wait_seconds", "How long the first step in line has waited", "longest_wait"),
        ("last_poll_seconds", "How long ago the task was last polled for", "last_poll"),
    ]:
        loads = ((queue, getattr(load, field)) for queue, load in found.polled.items())
        yield _gauge(name, meaning, ["task", "domain"], {queue: value for queue, value in loads if value is not None})
    for name, meaning, field in [
        ("runs_under_way", "Runs that have not ended", "runs"),
        ("oldest_run_seconds", "The age of the oldest run that has not ended", "oldest"),
    ]:
        values = {key: getattr(runs, field) for key, runs in found.under_way.items()}
        yield _gauge(name, meaning, ["workflow", "status"], values)
