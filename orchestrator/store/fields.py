"""The fields of a run's hash, and the names of places in a run.

A lane is `0`, or `<fork's place>.<branch index>`. A place is one visit to a node: `<lane>.<node>`, followed by
`-<lap>` once the lane has looped and `r<round>` once it has retried a block. The nodes of a child run follow
the place of the step that started it, after a `_`. An entry is one attempt of a step: `<lane>#<number>`.
"""

import re

MAIN_LANE = "0"
SEPARATOR = "~"  # between a run's id and a place in it, in the ids of child runs, steps and messages

_ROUND = re.compile(r"r\d+")


def parent_of(place: str) -> str:
    """The lane of a place, or the fork of a lane."""
    return place.rpartition(".")[0]


def lane_of(at: str) -> str:
    """The lane that is, or holds, a position."""
    return parent_of(at) if at.count(".") % 2 else at


def index_of(lane: str) -> int:
    return int(lane.rpartition(".")[2])


def public_id(root: str, place: str) -> str:
    return f"{root}{SEPARATOR}{place}" if place else root


def step_id(root: str, place: str) -> str:
    """Without the rounds, so that a retried block keeps its idempotency keys."""
    return public_id(root, _ROUND.sub("", place) if "r" in place else place)


def split_id(public: str) -> tuple[str, str]:
    """The root run and the place that the id of a run, a step or a message names."""
    root, _, rest = public.partition(SEPARATOR)
    return root, rest.partition(SEPARATOR)[0]


# Lua alone writes these: status, born, format, fingerprint, result, steps, cuts, request (the last retry's),
# handled (the name of a failure workflow that has started), and q:<signal's field> (the request that left it).
STATUS = "status"
# By the digest of their content.
KEPT = "kept:"
# By run, which is the place of a child run, or "" for the root.
HEADER = "w:"
RUN_INPUT = "in:"
RUN_OUTPUT = "out:"
HEADERS = "headers"  # of the root run's start, which every task gets
VARIABLE_NAMES = "vs:"
# By "<run>:<name>".
VARIABLE = "v:"
NAME = "n:"  # the newest entry of that name
RESERVED = "k:"
SIGNAL = "g:"  # one that came before its step, or by "@<place>" one for a step that is open
# By entry.
ENTRY = "r:"
INPUT = "i:"
OUTPUT = "o:"  # also by lane, for a branch's result, and by "<loop>.<pass>", for what a pass collected
LATE = "z:"  # the outcome of a task that finished after its step had ended
# By lane.
LANE = "l:"  # written by Lua alone
CURSOR = "c:"
ITEM = "b:"  # also by "<loop>.<pass>"
FAILURE = "e:"
STRAGGLER = "x:"  # the holder of a task that is still running although its lane was taken away
# By fork.
FORK = "f:"  # written by Lua alone
SEED = "s:"  # the cursor that its branches start from
HEADS = "h:"
MEMO = "m:"  # also by entry, in place of an output that is assembled when it is read
# By digest.
SOURCE = "d:"
