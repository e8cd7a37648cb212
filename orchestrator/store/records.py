"""What a run stores of itself and its steps. Times are epoch milliseconds, and 0 until they are known."""

import msgspec
from msgspec import Struct

from orchestrator.plan import Failure, RunStatus, StepStatus
from orchestrator.store.shapes import ForkState, Lane
from orchestrator.values import Json, deserializer, serialize_struct


class Header(Struct, omit_defaults=True):
    """A root run or a child run."""

    name: str
    version: str
    plan: str
    started: int
    lane: str
    first_entry: int = 0
    end_entry: int | None = None
    status: RunStatus = RunStatus.RUNNING
    ended: int = 0
    reason: str = ""
    correlation_id: Json = None  # text, unless format 1 stored something else
    parent: str | None = None  # the parent run's place
    masked_keys: list[str] | None = None  # the plan's, which the record must hide even if the plan is lost
    failure_kind: str = ""  # the `Failure.kind` of what ended it


class View(Struct, array_like=True):
    """Where to find the function that assembles an output."""

    plan: str
    node: int


class Entry(Struct, array_like=True, omit_defaults=True):
    """One attempt of a step. It is stored as an array, so new fields go last."""

    name: str
    kind: str
    place: str
    status: StepStatus
    scheduled: int
    started: int = 0
    ended: int = 0
    worker: str = ""
    title: str = ""
    run: str = ""
    retries: int = 0
    iteration: int = 0
    reason: str = ""
    has_fork: bool = False
    has_child: bool = False
    view: View | None = None


class Late(Struct, omit_defaults=True):
    """How a task ended after its step had been cancelled or had timed out."""

    status: StepStatus
    ended: int
    output: Json = None
    reason: str = ""


encode = serialize_struct
decode_header = msgspec.json.Decoder(Header).decode
decode_entry = msgspec.json.Decoder(Entry).decode
decode_late = deserializer(Late)
decode_failure = deserializer(Failure)
decode_lane = msgspec.json.Decoder(Lane).decode
decode_fork = msgspec.json.Decoder(ForkState).decode
