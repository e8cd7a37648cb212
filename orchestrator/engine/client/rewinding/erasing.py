"""Removing from a draft all that came after the point that it goes back to."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from orchestrator.engine.client.rewinding.path import Path, Recorded
from orchestrator.engine.records.counts import does_work
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.state.work import count_of
from orchestrator.plan import Loop, StepStatus, Workflow
from orchestrator.store.draft import Draft
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import ROOT, Position
from orchestrator.store.format.states import Counts
from orchestrator.values import Json

_ID = re.compile(r"[\w ]+:(\d[\w.#-]*)")  # that a field's name has after its prefix
_PART = re.compile(r"[._#]|$")


def erase(draft: Draft, path: Path) -> None:
    """The fields of the erased steps and of all inside them, and what the run was told for steps still to come."""
    gone = set[str](one.entry.position for one in path.erased) - {one.entry.position for one in path.kept}
    gone |= {one.key for one in [*path.erased, *filter(None, [path.target])]}
    draft.fields = {name: value for name, value in draft.fields.items() if not _is_within(name, gone)}
    reopened = gone | {step.key for step in path.steps}
    draft.drop(fields.REPAIR, *(id for id in draft.ids(fields.REPAIR) if id.partition(":")[2] in reopened))
    owners = {ids.step_id(draft.root, one.entry.position) for one in path.kept}
    draft.drop(
        fields.RESERVED, *(id for id in draft.ids(fields.RESERVED) if draft.get(fields.RESERVED, id) not in owners)
    )
    for key in ids.skip_keys(draft.get(fields.SKIPS) or 0):
        for field in (fields.ENTRY, fields.INPUT, fields.OUTPUT):
            draft.drop(field, key)
    draft.drop(fields.SKIPS, "")
    draft.drop(fields.HANDLED, "")
    draft.put(fields.STEPS, "", len(path.kept))


def _is_within(name: str, gone: set[str]) -> bool:
    id = found[1] if (found := _ID.match(name)) else ""
    return any(id[: part.start()] in gone for part in _PART.finditer(id))


def restore_names(draft: Draft, path: Path, run: Position, plan: Workflow) -> None:
    """A name stands for the newest attempt that is kept. The signals that were left for other steps go."""
    erased, start = {one.key for one in path.erased}, ids.in_run(run, "")
    lost = {id for id in draft.ids(fields.NEWEST, start) if draft.get(fields.NEWEST, id) in erased}
    draft.drop(fields.NEWEST, *lost)
    suffixes = {
        re.escape(node.suffix).replace(r"\{\}", r"\d+") for node in plan.nodes.values() if isinstance(node, Loop)
    }
    last_suffix = re.compile(f"(?:{'|'.join(suffixes)})$")
    own = [one for one in path.kept if one.entry.run == run]
    for one in own:
        for name in _names(one, last_suffix):
            if start + name in lost:
                draft.put(fields.NEWEST, start + name, one.key)
    waiting = {f"{start}@{one.entry.position}" for one in own}
    signals = draft.ids(fields.SIGNAL, start)
    draft.drop(fields.SIGNAL, *(id for id in signals if id not in waiting and not draft.encoded(fields.NEWEST, id)))


def _names(one: Recorded, last_suffix: re.Pattern[str]) -> Iterator[str]:
    yield (name := one.entry.name)
    while one.entry.iteration and (shorter := last_suffix.sub("", name)) != name:
        yield (name := shorter)


def restore_variables(draft: Draft, path: Path, run: Position, plan: Workflow) -> None:
    """They are as the kept steps left them."""
    values: dict[str, Json] = {}
    done = (one for one in path.kept if one.entry.run == run and one.entry.status is StepStatus.COMPLETED)
    for one in sorted(done, key=lambda one: one.entry.ended):
        if assigned := plan.assignments.get(one.entry.kind):
            values |= assigned(draft.require(fields.INPUT, one.key))
    values = {name: value for name, value in values.items() if draft.encoded(fields.VARIABLE, ids.in_run(run, name))}
    for field in (fields.VARIABLE, fields.LARGE_VARIABLE):
        draft.drop(field, *draft.ids(field, ids.in_run(run, "")))
    draft.drop(fields.VARIABLE_NAMES, run)
    for name, value in values.items():
        draft.put(fields.VARIABLE, ids.in_run(run, name), value)
    if values:
        draft.put(fields.VARIABLE_NAMES, run, list(values))


def count_again(run: StoredRun, draft: Draft, path: Path) -> None:
    """As lua/lib/counts.lua would have it, had the run failed where the draft has it."""
    if not draft.encoded(fields.COUNTS, ROOT):  # a run of format 1
        return
    own = [one for one in path.kept if one.entry.run == run.position]
    stands = [draft.require(fields.ENTRY, one.key) for one in {one.place: one for one in own}.values()]
    counts = Counter[str](count_of(entry.status) for entry in stands if does_work(run, entry))
    unreached = 0
    for fork in filter(None, draft.get_many(fields.FORK, (one.entry.position for one in own if one.entry.has_fork))):
        lanes = draft.require_many(fields.LANE, [ids.branch(fork.position, index) for index in range(fork.next)])
        states = (lane.state for lane in lanes if not lane.count)
        counts.update({"done": "completed", "cancelled": "cancelled"}.get(state, "failed") for state in states)
        counts["cancelled"] += fork.unreached
        unreached += fork.width - fork.next - fork.unreached
    counts["total"] = counts.total() + unreached
    draft.put(fields.COUNTS, run.position, msgspec.convert(counts, Counts))
