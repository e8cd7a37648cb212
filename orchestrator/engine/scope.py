"""The plan's Scope, over a ledger and a cursor."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from uuid import NAMESPACE_URL, uuid5

from orchestrator import conductor_shape
from orchestrator.engine import births, entries
from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import Cursor, Spot, StepFrame
from orchestrator.engine.ledger import Ledger
from orchestrator.plan import Branch, Launch, RunFacts, Source, Step, StepStatus, Workflow
from orchestrator.plan.source import digest
from orchestrator.store import fields, records
from orchestrator.store.records import Entry, Header
from orchestrator.values import NOTHING, Json, deserialize, find_key, loads, serialize, with_missing_keys

_NO_SOURCE = Source("", None)
_STORED_NOTHING = b" null"  # a variable that stands for nothing; no value is written with a space


def _read_variable(stored: bytes) -> Json:
    return NOTHING if stored == _STORED_NOTHING else deserialize(stored)


def _texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


@dataclass
class StoredStep:
    scope: "RunScope"
    key: str
    stored: Entry

    @property
    def kind(self) -> str:
        return self.stored.kind

    @property
    def status(self) -> StepStatus:
        return self._current().status

    @property
    def input(self) -> Json:
        return self.scope.ledger.value(fields.INPUT + self.key, {})

    @property
    def memo(self) -> Json:
        field = (fields.MEMO if self.stored.view else fields.OUTPUT) + self.key
        if self.stored.status.is_open:
            return self.scope.ledger.value(field, {})
        return self.scope.ledger.settled_value(field, self.stored.ended, {})

    @property
    def output(self) -> Json:
        view, views = self.stored.view, self.scope.ledger.views
        if view is None:
            return self.memo
        if self.key in views:
            return views[self.key]
        node = self.scope.plan_of(view.plan).nodes[view.node]
        assert isinstance(node, Step) and node.view
        output = node.view(self.scope, self.memo)
        if not self.stored.status.is_open:
            views[self.key] = output
        return output

    def entry(self) -> dict[str, Json]:
        return conductor_shape.task(entries.step_record(self.scope.ledger.root, self.key, self._current()))

    def _current(self) -> Entry:
        if not self.stored.status.is_open:
            return self.stored
        lane = self.scope.ledger.read(fields.LANE + fields.parent_of(self.stored.place))
        return entries.as_it_stands(self.stored, records.decode_lane(lane) if lane else None)


class RunScope:
    def __init__(self, engine: Engine, ledger: Ledger, lane: str, cursor: Cursor) -> None:
        self.engine = engine
        self.ledger = ledger
        self.lane = lane
        self.cursor = cursor
        self.count = 0  # of the lane's entries
        self.revealed: list[str] | None = None  # a list while a Call's real input is made, of the secrets in it
        self.touched_secret = False
        self._branch: Branch | None = None

    @property
    def spot(self) -> Spot:
        return self.cursor.spot

    def plan_of(self, digest: str) -> Workflow:
        return self.engine.library.built.get(digest) or self.engine.library.plan(digest, self.ledger.source)

    def field(self, kind: str, name: str) -> str:
        return f"{kind}{self.cursor.spot.run.place}:{name}"

    def header(self) -> Header:
        return records.decode_header(self.ledger.require(fields.HEADER + self.spot.run.place))

    def signal_fields(self, name: str, pass_name: str, place: str) -> list[str]:
        """Where a signal to a step is left: if it came early, early for this pass, or while the step was open."""
        return [self.field(fields.SIGNAL, one) for one in dict.fromkeys((name, pass_name, f"@{place}"))]

    def headers(self) -> dict[str, Json]:
        run = self.cursor.spot.run
        headers: dict[str, Json] = self.ledger.settled_value(fields.HEADERS, run.born) if run.has_headers else {}
        return headers

    @property
    def data(self) -> Json:
        return self.cursor.spot.data

    @data.setter
    def data(self, value: Json) -> None:
        self.cursor.spot.data = value

    @property
    def run(self) -> RunFacts:
        run = entries.run_summary(self.ledger, self.spot.run.place, self.header())
        return RunFacts(*(getattr(run, fact) for fact in RunFacts._fields))

    @property
    def input(self) -> Json:
        run = self.cursor.spot.run
        return self.ledger.settled_value(fields.RUN_INPUT + run.place, run.born)

    @property
    def branch(self) -> Branch:
        if self._branch is None:
            _, name, item = self.ledger.item(self.lane)
            self._branch = Branch(_NO_SOURCE, name, item)
        return self._branch

    @property
    def step_id(self) -> str:
        return fields.step_id(self.ledger.root, self.spot.place_of(self.spot.node))

    @property
    def suffix(self) -> str:
        return self.spot.suffix

    @property
    def now(self) -> float:
        return self.engine.connection.now() / 1000

    @property
    def last_output(self) -> Json:
        step = self.step_at(self.spot.last) if self.spot.last else None
        return step.output if step else {}

    def step_at(self, key: str) -> StoredStep | None:
        entry = self.ledger.entry(key)
        return StoredStep(self, key, entry) if entry else None

    def step(self, name: str) -> StoredStep | None:
        key = self.ledger.read(self.field(fields.NAME, name))
        return self.step_at(key.decode()) if key else None

    def outputs(self, names: Sequence[str]) -> dict[str, Json]:
        prefix = self.field(fields.NAME, "")
        found = self.ledger.read_many([prefix + name for name in names])
        keys = {name: key.decode() for name, key in zip(names, found, strict=True) if key}
        stored = self.ledger.read_many([fields.OUTPUT + key for key in keys.values()])
        outputs = {}
        for (name, key), output in zip(keys.items(), stored, strict=True):
            if output is not None:
                outputs[name] = deserialize(output)
            elif (step := self.step_at(key)) and step.stored.view:
                outputs[name] = step.output
        return outputs

    def note(self, output: Json) -> None:
        frame = self.cursor.frames[-1]
        assert isinstance(frame, StepFrame)
        self.record_output(frame, serialize(output))

    def record_output(self, frame: StepFrame, output: bytes) -> None:
        if frame.entry is None:
            return
        node = self.plan_of(self.spot.plan).nodes[frame.node]
        if isinstance(node, Step) and node.view and not frame.entry.view:
            frame.entry.view = records.View(self.spot.plan, node.id)
            self.ledger.entries[frame.key] = frame.entry
        self.ledger.writes[(fields.MEMO if frame.entry.view else fields.OUTPUT) + frame.key] = output

    def variables(self) -> dict[str, Json]:
        listing = fields.VARIABLE_NAMES + self.spot.run.place
        listed = (self.ledger.read(listing) or b"").decode().split("\n")[:-1]
        listed += [name for target, _, name in self.ledger.commit.variables if target == listing]
        names = [loads(name) for name in listed]
        stored = self.ledger.require_many([self.field(fields.VARIABLE, name) for name in names])
        assigned = with_missing_keys(dict(zip(names, map(_read_variable, stored), strict=True)))
        initial = self.plan_of(self.spot.run.plan).variables
        return {name: value for name, value in initial.items() if name not in assigned} | assigned

    def variable(self, name: str) -> Json:
        stored = self.ledger.read(self.field(fields.VARIABLE, name))
        return _read_variable(stored) if stored else find_key(self.plan_of(self.spot.run.plan).variables, name)

    def assign(self, name: str, value: Json) -> None:
        field, encoded = self.field(fields.VARIABLE, name), _STORED_NOTHING if value is NOTHING else serialize(value)
        if field not in self.ledger.writes:
            listing = fields.VARIABLE_NAMES + self.spot.run.place
            self.ledger.commit.variables.append((listing, field, serialize(name).decode()))
        self.ledger.writes[field] = encoded

    def keep(self, encoded: bytes) -> str:
        key = digest(encoded)
        self.ledger.writes[fields.KEPT + key] = encoded
        return key

    def kept(self, key: str) -> Json:
        return self.ledger.settled_value(fields.KEPT + key, 0)

    def reserve(self, names: Sequence[str]) -> list[str]:
        prefix = self.field(fields.RESERVED, "")
        taken = self.engine.store.reserve(self.ledger.root, self.step_id, [prefix + name for name in names])
        return [field.removeprefix(prefix) for field in taken]

    def secret(self, variable: str, placeholder: str, pick: Callable[[str], Json] = str) -> Json:
        self.touched_secret = True
        if self.revealed is None:
            return placeholder
        value = os.environ.get(variable)
        if value is None:
            return None
        picked = pick(value)
        self.revealed += [value, *_texts_in(picked)]
        return picked

    def registered(self, kind: str, name: str) -> Json:
        return self.engine.library.document(self.cursor.spot.run.generation, kind, name)

    def launch(self, launch: Launch) -> str:
        origin = f"{self.ledger.root}~{self.spot.run.born}~{self.spot.place_of(self.spot.node)}~{self.count}"
        run_id = str(uuid5(NAMESPACE_URL, f"{origin}~{self.cursor.epoch}"))
        inherited = births.Origin(self.spot.run.generation, self.headers(), self.spot.run.priority)
        birth, writes = births.prepare(self.engine, run_id, launch, inherited)
        self.ledger.commit.births.append(birth)
        self.ledger.payloads += (part for pair in writes.items() for part in pair)
        return run_id

    def record(self) -> dict[str, Json]:
        from orchestrator.engine.records import History, stored  # which read outputs through this class

        run = stored.StoredRun(self.engine, self.ledger, self.spot.run.place, {self.lane: self.count})
        return conductor_shape.run(History(run).record(widest=100))
