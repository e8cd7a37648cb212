"""The fields of a run's hash. Each is a prefix, which an id follows, and a type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec.structs import astuple

from orchestrator.plan import Failure, RunStatus, Source, StepStatus
from orchestrator.plan.source import decode_source
from orchestrator.record import LogLine
from orchestrator.store.format import brief
from orchestrator.store.format.cursor import Cursor, ProgramCounter
from orchestrator.store.format.ids import NEVER, ROOT, EntryKey, Position
from orchestrator.store.format.records import Entry, Header, Late, Repair, Undo, Update
from orchestrator.store.format.states import Counts, Lane, StoredFork
from orchestrator.values import NOTHING, Json, deserialize, deserializer, loads, serialize, serialize_struct

T = TypeVar("T")

_STORED_NOTHING = b" null"  # no value is written with a space
LARGE_VERSION = b" large "  # with a random text, what the field of a large variable or template holds


@dataclass(frozen=True, slots=True, eq=False)
class Field(Generic[T]):
    prefix: str
    decode: Callable[[bytes], T]
    encode: Callable[[T], bytes] = serialize_struct

    def name(self, id: str) -> str:
        return self.prefix + id

    def write(self, id: str, value: T) -> dict[str, bytes]:
        return {self.prefix + id: self.encode(value)}


def _value(prefix: str) -> Field[Json]:
    return Field(prefix, deserialize, serialize)


def _log(prefix: str) -> Field[list[LogLine]]:
    """A line of JSON for each, so that Lua can add to it."""
    return Field(
        prefix,
        lambda stored: [LogLine(*loads(line)) for line in stored.splitlines()],
        lambda lines: b"".join(serialize(line) + b"\n" for line in lines),
    )


def _defaults_from(name: str) -> bytes:
    """How an entry ends that has only defaults from one field on."""
    blank = Entry("", "", ROOT, StepStatus.SCHEDULED, NEVER)
    return b"," + serialize_struct(astuple(blank)[Entry.__struct_fields__.index(name) :])[1:]


_PLAIN_ENDS = _defaults_from("run"), _defaults_from("reason")


def _write_entry(entry: Entry) -> bytes:
    """Without the defaults at its end, which msgspec writes and are a quarter of it."""
    stored = serialize_struct(entry)
    for end in _PLAIN_ENDS:
        if stored.endswith(end):
            return stored[: -len(end)] + b"]"
    return stored


_read_whole_lane = deserializer(Lane)


def _read_lane(stored: bytes) -> Lane:
    return _read_whole_lane(brief.whole_lane(stored) if brief.is_brief(stored) else stored)


def _read_variable(stored: bytes) -> Json:
    return NOTHING if stored == _STORED_NOTHING else deserialize(stored)


# Lua alone knows these: born, format, fingerprint, result, cuts (forks that are being cancelled), request (the
# last retry's), switched (the last pause's or resume's), and q:<a signal's field> (the request that left it).
STATUS = Field("status", lambda stored: RunStatus(stored.decode()))
UPDATED = Field("updated", int)  # when any of its lanes last moved
STEPS = Field("steps", int)  # that all its lanes have taken
RESETS = Field("resets", int)  # its restarts and reruns
SKIPS = Field("skips", int)  # the steps that were skipped before they were reached; see `ids.skip_keys`
REPAIRING_RETRIES: Field[list[str]] = Field("repairs", lambda stored: stored.decode().split())  # newest first
HEADERS = _value("headers")  # of the root run's start, which every task gets
HANDLED = Field("handled", bytes.decode, str.encode)  # the failure workflow that has started, or BY_UNDO
BY_UNDO = "\0"
# An undoable step is listed as it starts and again as it ends, in a list that commit.lua numbers from 1.
UNDOS_LISTED = Field("undos", int)
UNDOS_TAKEN = Field("undos taken", int)  # how much of the list a failure has dealt with
LISTED_UNDO: Field[Position] = Field("undo#", lambda stored: Position(stored.decode()))  # by number
UNDO = Field("undo:", deserializer(Undo))  # by position
UNDONE_LATE = _value("undone:")  # by position: one whose task finished after it was stopped, so a retry passes it again
# By digest.
SOURCE: Field[Source] = Field("d:", decode_source)
KEPT = _value("kept:")
# By run.
HEADER = Field("w:", deserializer(Header))
COUNTS = Field("p:", deserializer(Counts))  # a run of format 1 has none
FIRST = Field("first:", deserializer(ProgramCounter))  # of the root run, and of a child with later definitions
RUN_INPUT = _value("in:")
RUN_OUTPUT = _value("out:")
VARIABLE_NAMES: Field[list[str]] = Field(
    "vs:",
    lambda stored: list(map(loads, stored.splitlines())),
    lambda names: b"".join(serialize(name) + b"\n" for name in names),
)
# By `ids.in_run`.
VARIABLE: Field[Json] = Field(
    "v:", _read_variable, lambda value: _STORED_NOTHING if value is NOTHING else serialize(value)
)
LARGE_VARIABLE = _value("big:")
NEWEST: Field[EntryKey] = Field("n:", lambda stored: EntryKey(stored.decode()), str.encode)  # entry of that name
RESERVED = Field("k:", bytes.decode)
SIGNAL = _value("g:")  # one that came before its step, or by "@<position>" one for a step that is open
# By entry.
ENTRY = Field("r:", deserializer(Entry), _write_entry)
INPUT = _value("i:")
OUTPUT = _value("o:")  # also by lane, for a branch's result, and by "<loop>.<pass>", for what a pass collected
TRACEBACK = Field("t:", bytes.decode, str.encode)
LATE = Field("z:", deserializer(Late))
UPDATE = Field("a:", deserializer(Update))  # until its lane takes it
LOG = _log("log:")
LAST_LOG = _log("last log:")  # what came with the update that ended it
REPAIR = Field("u:", deserializer(Repair))  # by `ids.repair_id`
# By lane.
LANE = Field("l:", _read_lane)
CURSOR = Field("c:", deserializer(Cursor))
ITEM = _value("b:")  # a branch's plan or "<plan>:<node>", name and item; also by "<loop>.<pass>", for that pass's item
FAILURE = Field("e:", deserializer(Failure))
ORPHANED_CLAIM = Field("x:", bytes.decode)  # a line for each whose task is still running, though it lost the lane
RESET_TURN = Field("reset:", int)  # its turn when it was last taken back; no claim up to then may leave anything
# By fork.
FORK = Field("f:", deserializer(StoredFork))
BRANCH_TEMPLATE = Field("s:", deserializer(Cursor))
LARGE_TEMPLATE = Field("big s:", deserializer(Cursor))
FIRST_ROUTES: Field[Any] = Field("h:", loads)  # the route and label of each branch's first message, and any task
NOTED_BRANCH = Field("y:", int)  # by "<fork>:tolerated<n>" or "<fork>:retried<n>", the index of the nth such branch
MEMO = _value("m:")  # also by entry, in place of an output that is assembled when it is read
