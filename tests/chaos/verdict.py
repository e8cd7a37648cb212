"""Compares what a broken fleet did with what a sound one did."""

from collections import Counter, defaultdict
from typing import NamedTuple

AFTER_JOIN = "joined"  # begins the key of each step that follows a join


class Observed(NamedTuple):
    records: dict  # by run id
    calls: list  # every start of the `pay` task, in order
    counts: dict  # the progress of each run, and the metrics of each workflow and task


def attempt_of(call):
    return call["run"], call["key"], call["attempt"]


def outcome(record):
    steps = Counter((task["referenceTaskName"], task["status"]) for task in record["tasks"])
    return record["status"], record["output"], steps


def joins(record):
    kinds = ("JOIN", "GROUP", "EACH", "UNDO")
    return Counter(task["referenceTaskName"] for task in record["tasks"] if task["taskType"] in kinds)


def attempts_by_run(calls):
    """With their idempotency keys, which a repeat must keep."""
    found = defaultdict(set)
    for call in calls:
        found[call["run"]].add((*attempt_of(call), call["id"]))
    return found


def superseded(calls):
    """Each execution of a task's body that another followed."""
    final = {attempt_of(call): call for call in calls}
    return [call for call in calls if final[attempt_of(call)] is not call]


def unexplained(calls, killed):
    """A kill explains a repeat only if the task was the last that its thread began."""
    last = {(call["pid"], call["thread"]): call for call in calls}
    return [
        call
        for call in superseded(calls)
        if not (killed & {call["pid"], call["worker"]} and last[call["pid"], call["thread"]] is call)
    ]


def judge(sound, broken, killed):
    """What went wrong, by kind. Every list is empty after a good run."""
    ended = {run: record for run, record in broken.records.items() if record["endTime"]}
    wanted, made = attempts_by_run(sound.calls), attempts_by_run(broken.calls)
    repeats = [attempt_of(call) for call in unexplained(broken.calls, killed)]
    return {
        "lost": [run for run in sound.records if run not in ended],
        "wrong": [
            run for run in ended if (outcome(ended[run]), made[run]) != (outcome(sound.records[run]), wanted[run])
        ],
        "joins fired twice": [(run, name) for run in ended for name, times in joins(ended[run]).items() if times > 1]
        + [repeat for repeat in repeats if repeat[1].startswith(AFTER_JOIN)],
        "unexplained repeats": repeats,
        "miscounted": [
            name for name in sound.counts | broken.counts if sound.counts.get(name) != broken.counts.get(name)
        ],
    }
