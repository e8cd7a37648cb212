"""The ids of the things in a run, and its times.

A lane is `0`, or `<fork's position>.<branch index>`. A position is one visit to a node: `<lane>.<node>`, followed by
`-<n>` once the lane has looped, `r<n>` once it has retried a block, and `c<n>` if an operator has corrected the step's
input. The nodes of a child run follow the position of the step that started it, after a `_`. Where a restart or a
rerun has taken a lane back, `t<n>_` goes before its nodes. An entry is one attempt of a step: `<lane>#<number>`.
"""

import re
import secrets
from typing import NamedTuple, NewType, Self

LaneId = NewType("LaneId", str)
Position = NewType("Position", str)
EntryKey = NewType("EntryKey", str)
Millis = NewType("Millis", int)  # since the epoch, on Redis's clock

MAIN_LANE = LaneId("0")
ROOT = Position("")  # of the root run; a child run has the position of the step that started it
UNDO_PREFIX = f"{MAIN_LANE}.u"  # of the positions of a run's undos
NO_ENTRY = EntryKey("")
NEVER = Millis(0)
SEPARATOR = "~"  # between a run's id and a position in it, in the ids of child runs, steps and messages

_BLOCK_RETRIES = re.compile(r"r\d+")
_ATTEMPTS = re.compile(r"[rc]\d+|t\d+_")
_PARTS = re.compile(r"(.*[._])(\d+)(?:-(\d+))?(?:r(\d+))?(?:c(\d+))?")


class Parts(NamedTuple):
    """Of a position."""

    prefix: str
    node: int
    loop_count: int
    block_retries: int
    corrections: int


class ClaimId(NamedTuple):
    """One message's hold on a lane."""

    worker: str  # its name, and a suffix for each time that it starts
    process: int
    number: int
    message: str

    def __str__(self) -> str:
        return f"{self.worker} {self.process} {self.number} {self.message}"

    @classmethod
    def parse(cls, text: str) -> Self:
        worker, process, number, message = text.split(" ", 3)
        return cls(worker, int(process), int(number), message)

    @property
    def worker_name(self) -> str:
        return self.worker.rpartition("/")[0]


def after(start: Millis, seconds: float) -> Millis:
    return Millis(start + int(seconds * 1000))


def branch(fork: Position, index: int) -> LaneId:
    return LaneId(f"{fork}.{index}")


def fork_of(lane: LaneId) -> Position:
    """Empty for the main lane."""
    return Position(lane.rpartition(".")[0])


def index_of(lane: LaneId) -> int:
    return int(lane.rpartition(".")[2])


def lane_of(target: LaneId | Position) -> LaneId:
    """The lane that a position is in. A lane, which has an even number of dots, is its own."""
    return LaneId(target.rpartition(".")[0] if target.count(".") % 2 else target)


def entry_key(lane: LaneId, number: int) -> EntryKey:
    return EntryKey(f"{lane}#{number}")


def number_of(key: EntryKey) -> int:
    return int(key.rpartition("#")[2])


def repair_id(retry: str, key: EntryKey) -> str:
    """Each retry stores its repairs under its own id, and they count once that retry has been accepted."""
    return f"{retry}:{key}"


def skip_keys(count: int) -> list[EntryKey]:
    """Of the entries that stand for steps which were skipped before they were reached."""
    return [EntryKey(f"skip#{number}") for number in range(count)]


def in_run(run: Position, name: str) -> str:
    """A name, as it is known in one run and not in its parent or children."""
    return f"{run}:{name}"


def signal_ids(run: Position, name: str, pass_name: str, position: Position) -> list[str]:
    """Where a signal to a step is left: if it came early, early for this pass, or while the step was open."""
    return [in_run(run, one) for one in dict.fromkeys((name, pass_name, f"@{position}"))]


def public_id(root: str, position: LaneId | Position) -> str:
    return f"{root}{SEPARATOR}{position}" if position else root


def step_id(root: str, position: Position) -> str:
    """Without the block retries, so that a retried block keeps its idempotency keys."""
    return public_id(root, Position(_BLOCK_RETRIES.sub("", position)) if "r" in position else position)


def polled_id(root: str, position: Position, retries: int) -> str:
    """Each attempt that is offered to pollers has its own id, which is all that fences its updates."""
    return public_id(root, position) + (f"{SEPARATOR}{retries}" if retries else "")


def place_of(position: Position) -> str:
    """What all the attempts of a step have in common, whatever input an operator has given them."""
    return _ATTEMPTS.sub("", position)


def parts_of(position: Position) -> Parts:
    _, prefix, *numbers, _ = _PARTS.split(position)
    return Parts(prefix, *(int(number or 0) for number in numbers))


def node_of(position: Position) -> int:
    return parts_of(position).node


def prefix_after_reset(prefix: str, resets: int) -> str:
    return f"{prefix}t{resets}_"


def follows_reset(prefix: str) -> bool:
    return "t" in prefix


def split_id(public: str) -> tuple[str, Position]:
    """The root run and the position that the id of a run, a step or a message names."""
    root, _, rest = public.partition(SEPARATOR)
    return root, Position(rest.partition(SEPARATOR)[0])


def split_ref(ref: bytes) -> tuple[str, LaneId]:
    """The run and the lane of a member of one of the store's sets, which may have more on a second line."""
    run, _, lane = ref.decode().partition("\n")[0].partition(SEPARATOR)
    return run, LaneId(lane)


def new_message_id(root: str, target: LaneId | Position) -> str:
    """Workers remember revoked ids, so each send has a new one."""
    return SEPARATOR.join((root, target, secrets.token_hex(4)))


def is_message(public: str) -> bool:
    """A message's id has a random part after the position."""
    return public.count(SEPARATOR) == 2
