"""A wide fork as counts, with its failures by error."""

from typing import NamedTuple

from orchestrator.record import FailureGroup, ForkCounts, ForkRecord, Outcome

_GROUPS_SHOWN = 8  # of each outcome
_REMARKS = {Outcome.FAILED: "", Outcome.TOLERATED: "tolerated", Outcome.RETRIED: "before a retry"}


class Share(NamedTuple):
    total: int
    label: str
    tone: str


class Errors(NamedTuple):
    """The commonest errors of the branches that had one outcome."""

    outcome: Outcome
    remark: str
    groups: list[tuple[int, FailureGroup]]  # each with its number in the fork, from 1
    unlisted: int


class Panel(NamedTuple):
    name: str
    counts: ForkCounts
    shares: list[Share]
    errors: list[Errors]


def panel(fork: ForkRecord) -> Panel:
    """What fork.html shows."""
    counts = fork.counts
    shares = [
        Share(counts.failed, "failed", "failed"),
        Share(counts.completed - counts.tolerated, "completed", "completed"),
        Share(counts.tolerated, "tolerated", "tolerated"),
        Share(counts.under_way, "under way", "running"),
        Share(counts.cancelled, "cancelled", "cancelled"),
        Share(counts.pending, "to go", "queued"),
    ]
    totals = {Outcome.FAILED: counts.failed, Outcome.TOLERATED: counts.tolerated, Outcome.RETRIED: counts.retried}
    errors = [_errors(fork, outcome, total) for outcome, total in totals.items() if total]
    return Panel(fork.name, counts, [share for share in shares if share.total], errors)


def _errors(fork: ForkRecord, outcome: Outcome, total: int) -> Errors:
    groups = [one for one in enumerate(fork.failures, 1) if one[1].outcome is outcome][:_GROUPS_SHOWN]
    return Errors(outcome, _REMARKS[outcome], groups, max(0, total - sum(len(group.branches) for _, group in groups)))
