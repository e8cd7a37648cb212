"""The plan's Scope: what expressions see of a run from one lane, and what they may add to its next commit."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from uuid import NAMESPACE_URL, uuid5

from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries, new_run
from orchestrator.plan import Branch, Failure, Fault, Launch, PlanChanged, Polling, Source, Step, StepStatus, Workflow
from orchestrator.plan.source import digest
from orchestrator.record import RunRecord, RunSummary, StepRecord
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Cursor, StepFrame
from orchestrator.store.format.ids import EntryKey, LaneId
from orchestrator.store.format.records import Entry, Header, View
from orchestrator.store.reader import RunReader
from orchestrator.store.transitions import chunks
from orchestrator.values import NOTHING, Json, deserialize, find_key, serialize, with_missing_keys

_NO_SOURCE = Source("", None)


class LeftToWorker(BaseException):
    """What only a worker can evaluate. It is no Exception, since it is no failure of the step."""


def _texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)


@dataclass
class StoredStep:
    """The plan's StepFacts."""

    scope: "RunScope"
    key: EntryKey
    stored: Entry

    @property
    def kind(self) -> str:
        return self.stored.kind

    @property
    def status(self) -> StepStatus:
        return self._current().status

    @property
    def input(self) -> Json:
        return self.scope.reader.settled(fields.INPUT, self.key, self.stored.scheduled, {})

    @property
    def memo(self) -> Json:
        field, reader = fields.MEMO if self.stored.view else fields.OUTPUT, self.scope.reader
        if self.stored.status.is_open:
            return deserialize(reader.encoded(field, self.key) or b"{}")
        return reader.settled(field, self.key, self.stored.ended, {})

    @property
    def output(self) -> Json:
        view, assembled = self.stored.view, self.scope.assembled
        if view is None:
            return self.memo
        if self.key in assembled:
            return assembled[self.key]
        if not (assemble := self.scope.plan_of(view.plan).node(view.node, Step).view):
            raise PlanChanged(f"node {view.node} assembles no output")
        output = assemble(self.scope, self.memo)
        if not self.stored.status.is_open:
            assembled[self.key] = output
        return output

    @property
    def traceback(self) -> str:
        return self.scope.reader.get(fields.TRACEBACK, self.key) or ""

    def record(self) -> StepRecord:
        return entries.step_record(self.scope.reader.root, self.key, self._current())

    def _current(self) -> Entry:
        if not self.stored.status.is_open:
            return self.stored
        return entries.as_it_stands(self.stored, self.scope.reader.get(fields.LANE, ids.lane_of(self.stored.position)))


@dataclass(eq=False)
class RunScope:
    engine: Engine
    reader: RunReader
    lane: LaneId
    cursor: Cursor
    read_record: Callable[["RunScope"], RunRecord] | None = None  # None in the scopes that reading a record makes

    leaves_environment: bool = False  # to a worker, since this process may have another

    def __post_init__(self) -> None:
        self.revealed: list[str] | None = None  # a list while a Call's real input is made, of the secrets in it
        self.has_read_secret = False
        self.placeholders: tuple[str, ...] = ()  # that have stood for secrets
        self.assembled: dict[EntryKey, Json] = {}  # the outputs that views have made

    def plan_of(self, digest: str) -> Workflow:
        return self.engine.plans.plan(digest, self.reader)

    def in_run(self, name: str) -> str:
        return ids.in_run(self.cursor.pc.run.position, name)

    def header(self) -> Header:
        return self.reader.require(fields.HEADER, self.cursor.pc.run.position)

    def headers(self) -> dict[str, Json]:
        run = self.cursor.pc.run
        return self.reader.settled(fields.HEADERS, "", run.born) if run.has_headers else {}

    def polling(self) -> Polling | None:
        return self.header().polling if self.cursor.pc.run.has_polling else None

    @property
    def data(self) -> Json:
        return self.cursor.pc.data

    @data.setter
    def data(self, value: Json) -> None:
        self.cursor.pc.data = value

    @property
    def run(self) -> RunSummary:
        return entries.run_summary(self.reader, self.cursor.pc.run.position, self.header())

    @property
    def input(self) -> Json:
        run = self.cursor.pc.run
        return self.reader.settled(fields.RUN_INPUT, run.position, run.version or run.born)

    @property
    def branch(self) -> Branch:
        _, name, item = self.reader.branch(self.lane)
        return Branch(_NO_SOURCE, name, item)

    @property
    def arguments(self) -> Json:
        key = self.cursor.pc.arguments
        return self.kept(key) if key else self.reader.branch(self.lane)[2]

    @property
    def step_id(self) -> str:
        pc, top = self.cursor.pc, self.cursor.top
        if isinstance(top, StepFrame) and top.attempt.corrections and top.node == pc.node:
            return ids.step_id(self.reader.root, top.position)
        return ids.step_id(self.reader.root, pc.position_of(pc.node))

    @property
    def suffix(self) -> str:
        return self.cursor.pc.number + self.cursor.pc.suffix

    @property
    def now(self) -> float:
        return self.engine.connection.now() / 1000

    @property
    def last_output(self) -> Json:
        step = self.step_at(self.cursor.pc.last_entry)
        return step.output if step else {}

    def step_at(self, key: EntryKey | None) -> StoredStep | None:
        return StoredStep(self, key, entry) if key and (entry := self.reader.entry(key)) else None

    def step(self, name: str) -> StoredStep | None:
        return self.step_at(self.reader.get(fields.NEWEST, self.in_run(name)))

    def failed_step(self, failure: Failure) -> StoredStep | None:
        return self.step_at(EntryKey(failure.entry))

    def outputs(self, names: Sequence[str]) -> dict[str, Json]:
        outputs = {}
        for chunk in chunks(names):
            keys = self.reader.newest(self.cursor.pc.run.position, chunk)
            for (name, key), output in zip(keys.items(), self.reader.outputs(list(keys.values())), strict=True):
                if output is not NOTHING:
                    outputs[name] = output
                elif (step := self.step_at(key)) and step.stored.view:
                    outputs[name] = step.output
        return outputs

    def note(self, output: Json) -> None:
        if isinstance(frame := self.cursor.top, StepFrame):
            self.record_output(frame, self.plan_of(self.cursor.pc.plan).node(frame.node, Step), serialize(output))

    def record_output(self, frame: StepFrame, node: Step, output: bytes) -> None:
        if frame.entry is None:
            return
        plan, pending = self.cursor.pc.plan, self.reader.pending
        if node.view and not frame.entry.view:
            frame.entry.view = View(plan, frame.node)
            pending.put_entry(frame.key, frame.entry)
        pending.put_encoded(fields.MEMO if frame.entry.view else fields.OUTPUT, frame.key, output)

    def assigned(self) -> dict[str, Json]:
        """The variables that have been given a value since the run began."""
        run = self.cursor.pc.run.position
        names = (self.reader.get(fields.VARIABLE_NAMES, run) or []) + self.reader.pending.assigned(run)
        reader, own = self.reader, list(map(self.in_run, names))
        stored = zip(own, reader.many_encoded((fields.VARIABLE, id) for id in own), strict=True)
        values = (reader.variable(id, one or reader.require_encoded(fields.VARIABLE, id)) for id, one in stored)
        return with_missing_keys(dict(zip(names, values, strict=True)))

    def variables(self) -> dict[str, Json]:
        initial, assigned = self.plan_of(self.cursor.pc.run.plan).variables, self.assigned()
        return {name: value for name, value in initial.items() if name not in assigned} | assigned

    def variable(self, name: str) -> Json:
        if stored := self.reader.encoded(fields.VARIABLE, self.in_run(name)):
            return self.reader.variable(self.in_run(name), stored)
        return find_key(self.plan_of(self.cursor.pc.run.plan).variables, name)

    def assign(self, name: str, value: Json) -> None:
        self.reader.pending.assign(self.cursor.pc.run.position, name, value)

    def keep(self, encoded: bytes) -> str:
        self.reader.pending.put_encoded(fields.KEPT, key := digest(encoded), encoded)
        return key

    def kept(self, key: str) -> Json:
        return self.reader.settled(fields.KEPT, key, 0)

    def reserve(self, names: Sequence[str]) -> list[str]:
        """Outside a claim it only looks."""
        wanted, owner = list(map(self.in_run, names)), self.step_id
        if self.reader.claimed:
            taken = self.engine.store.reserve(self.reader.claimed, owner, wanted)
        else:
            owners = zip(wanted, self.reader.get_many(fields.RESERVED, wanted), strict=True)
            taken = [id for id, other in owners if other not in (None, owner)]
        return [id.removeprefix(self.in_run("")) for id in taken]

    def environment(self) -> Mapping[str, str]:
        if self.leaves_environment:
            raise LeftToWorker
        return os.environ

    def secret(self, variable: str, placeholder: str, pick: Callable[[str], Json] = str) -> Json:
        self.has_read_secret = True
        if self.revealed is None:
            self.placeholders += (placeholder,) * (placeholder not in self.placeholders)
            return placeholder
        value = os.environ.get(variable)
        if value is None:
            return None
        picked = pick(value)
        self.revealed += [value, *_texts_in(picked)]
        return picked

    def refuse_secret(self) -> None:
        """For a step whose input is stored as it is. A task definition, which is not known at load, may read one."""
        if self.has_read_secret:
            cause = "a secret is never stored, so only a worker, HTTP or script task can read one"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)

    def registered(self, kind: str, name: str) -> Json:
        return self.engine.plans.document(self.cursor.pc.run.generation, kind, name)

    def launch(self, launch: Launch) -> str:
        pc, pending = self.cursor.pc, self.reader.pending
        origin = (
            self.reader.root,
            pc.run.born,
            pc.position_of(pc.node),
            pending.entry_count,
            self.cursor.manual_retries,
        )
        run_id = str(uuid5(NAMESPACE_URL, ids.SEPARATOR.join(map(str, origin))))
        masked_keys = pc.run.masked_keys(self.plan_of(pc.run.plan).masked_keys)
        inherited = new_run.Origin(pc.run.generation, self.headers(), pc.run.priority, self.polling(), masked_keys)
        pending.start_run(*new_run.prepare(self.engine, run_id, launch, inherited))
        return run_id

    def record(self) -> RunRecord:
        if self.read_record is None:
            raise Fault("a record cannot hold itself")
        return self.read_record(self)
