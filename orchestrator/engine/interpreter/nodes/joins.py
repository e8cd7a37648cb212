"""Going on from a fork, once Lua has said that its join is due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from msgspec.structs import replace

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.errors import shortened
from orchestrator.plan import BranchEnd, Failure, Fault, Fork, StepStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import ForkFrame, UnfinishedFork
from orchestrator.store.format.ids import Millis
from orchestrator.store.format.states import StoredFork
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Waiting
from orchestrator.values import Json

_FAILURE_LENGTH = 200


def resume(lane: ActiveLane, node: Fork, frame: ForkFrame) -> Waiting | None:
    """The JOIN: wait on if it is too early, fail with the branches, or gather their outputs."""
    fork = lane.reader.fork(frame.position)
    if not fork or (fork.state == "open" and not (fork.arrived and node.is_released and node.is_released(lane.scope))):
        move = lane.move(Waiting, node)
        move.awaits, move.seen = frame.position, (fork and fork.arrived) or 0
        return move
    joined = JoinedFork(lane.reader, fork)
    is_tolerated = fork.failed and joined.on_failure == "go_on"
    if fork.state == "broken" or (fork.is_over and joined.has_failed_outright and not is_tolerated):
        raise Fault(joined.failure() or Failure("a branch failed"))
    if node.lost_ids and fork.is_won:
        lane.lost_ids += node.lost_ids(lane.scope, joined)
    output, with_errors, opener_output = node.gather(lane.scope, joined)
    if opener_output is not None and (opener := lane.reader.entry(frame.opener)):
        lane.pending.put(fields.OUTPUT, frame.opener, opener_output)
        # A closed step's output is cached by its end, so that must change with it.
        lane.pending.put_entry(frame.opener, replace(opener, ended=max(lane.now(), Millis(opener.ended + 1))))
    lane.complete(node, output, StepStatus.COMPLETED_WITH_ERRORS if with_errors else StepStatus.COMPLETED)
    if not fork.is_over or (fork.failed and not is_tolerated):
        lane.cursor.unfinished_forks.append(UnfinishedFork(lane.cursor.pc.run.position, frame.position))
    return None


@dataclass
class JoinedFork:
    """The plan's `Joined`."""

    reader: RunReader
    fork: StoredFork

    def __post_init__(self) -> None:
        self.winner = self.fork.deciding_branch if self.fork.compete else None
        self.opened, self.had_optional_failure = self.fork.opened, self.fork.had_optional_failure
        self.has_failed_outright = self.fork.failed > self.fork.deferred  # which a deferred failure is not

    @cached_property
    def _kept(self) -> Json:
        return self.reader.require(fields.MEMO, self.fork.position)

    @property
    def on_failure(self) -> str:
        return str(self._kept[0])

    @property
    def memo(self) -> Json:
        return self._kept[1]

    def _failures(self, indexes: Sequence[int]) -> list[Failure | None]:
        return self.reader.get_many(fields.FAILURE, (ids.branch(self.fork.position, index) for index in indexes))

    def failure(self) -> Failure | None:
        fork = self.fork
        is_decided = fork.state == "broken" and fork.deciding_branch is not None
        failures = list(
            filter(None, self._failures([fork.deciding_branch or 0] if is_decided else sorted(fork.failures)))
        )
        return (
            summarize(failures, fork.failed, f"of {fork.width:,} branches")
            if failures[1:]
            else next(iter(failures), None)
        )

    def _gathered(self) -> Sequence[int]:
        return range(self.fork.width) if self.winner is None else [self.winner]

    def results(self) -> Iterator[Json]:
        return self.reader.values(fields.OUTPUT, map(partial(ids.branch, self.fork.position), self._gathered()))

    def ends(self) -> list[BranchEnd]:
        indexes = self._gathered()
        lanes = [ids.branch(self.fork.position, index) for index in indexes]
        states, results = self.reader.require_many(fields.LANE, lanes), self.reader.get_many(fields.OUTPUT, lanes)
        failures = self._failures(indexes) if self.fork.failed else [None] * len(lanes)
        return [
            BranchEnd(result, None if lane.state == "done" else failure, lane.born, lane.ended)
            for lane, result, failure in zip(states, results, failures, strict=True)
        ]


def summarize(failures: list[Failure], count: int, among: str) -> Failure:
    """One failure for several: the count, and the first few."""
    if count == 1:
        return failures[0]
    shown = "; ".join(shortened(failure.reason, _FAILURE_LENGTH) for failure in failures)
    statuses = {failure.status for failure in failures}
    status = statuses.pop() if len(statuses) == 1 else StepStatus.FAILED
    more = f"; and {count - len(failures):,} more" if count > len(failures) else ""
    message = f"{count:,} {among} failed: {shown}{more}"
    return replace(failures[0], message=message, status=status, trail=(), output=None)
