"""What waiting for a replica costs, apart from what the replica itself takes of the machine."""

from benchmarks.compare import WORKLOADS, measure, spread
from benchmarks.sides import Ours

SETTINGS = {
    "no replica": {},
    "a replica that is not waited for": {"replica_wait": 0},
    "a replica that is waited for": {"replica_wait": 5},
}
NAMES = ("fork of 10,000", "chain of 100", "one small workflow", "200 small ones at once", "200 branches of 0.5 s")


def replica():
    for setting, options in SETTINGS.items():
        times = (f"{name} {spread(measure(Ours, WORKLOADS[name], **options))}" for name in NAMES)
        yield f"{setting}: {'; '.join(times)}"
