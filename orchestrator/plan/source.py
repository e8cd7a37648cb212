"""What a plan is built from. Runs store sources, and each process builds the plans that it needs."""

from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct

from orchestrator.spelling import Slip
from orchestrator.values import Json, deserialize, serialize


class Source(Struct, frozen=True):
    dialect: str
    document: Json
    entry: str = ""  # which plan of the document is meant, where the dialect makes several
    layout: str = ""  # of a stored one; those of format 1 have none, and number their nodes in written order

    def encode(self) -> bytes:
        return serialize([self.dialect, self.document, self.entry, self.layout])


def decode_source(encoded: bytes) -> Source:
    return Source(*deserialize(encoded))


def digest(encoded: bytes) -> str:
    return blake2b(encoded, digest_size=12).hexdigest()


class Branch(Struct, gc=False):  # a wide fork has many, and they make no cycles
    """A branch that is generated at run time. Branches that run the same plan should share one Source."""

    source: Source
    name: str
    item: Json


class Replacement(NamedTuple):
    """What runs in place of a task that called `self.replace()`."""

    source: Source
    arguments: Json
    data: Json  # its first `Scope.data`
    note: Json  # the output that the replaced step records


class Launch(Struct, frozen=True, kw_only=True):
    """A run to start: of a registered workflow, or of a source that is at hand."""

    workflow: str | Source
    version: str | None = None  # None is the highest
    input: Json = None
    data: Json = None  # the first value of its `Scope.data`
    arguments: Json = None  # its `Scope.arguments`
    correlation_id: str | None = None  # a child run has its parent's
    domains: dict[str, str] | None = None  # for pollers; with None it has those of the run that starts it
    handles_failure: bool = False  # it may undo what the failed run did, so a retry of that run must be forced
    slips: tuple[Slip, ...] = ()  # keys that resemble one left at its parent's default; refused unless it reads them
