"""Opening a fork, and going on from its join. Lua admits and counts the branches between the two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from orchestrator.engine.cursor import Cursor, LooseFork, Spot, decode_cursor
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.library import Found
from orchestrator.engine.stretches import Link, first_node, label_for, stretch, upcoming
from orchestrator.engine.walk import Walk
from orchestrator.errors import shortened
from orchestrator.plan import Branch, BranchEnd, Call, Failure, Fault, Fork, Node, Step, StepStatus, Workflow
from orchestrator.settings import past_limit, settings
from orchestrator.store import fields, records
from orchestrator.store.shapes import ForkState
from orchestrator.values import Json, deserialize, serialize

WINDOW = 100  # up to this width, every branch has a message of its own
_FAILURE_LENGTH = 200


def enter(walk: Walk, node: Fork) -> None:
    frame = walk.open(node, node.opener)
    fanout = node.fanout(walk, walk.read_input(node, frame))
    width = len(node.branches if fanout.branches is None else fanout.branches)
    if width > settings().max_branches:
        raise Fault(past_limit(f"a fork of {width:,} branches", "max_branches"), kind="limit")
    place, policy = frame.place, fanout.policy
    awaited = None if node.released_by is None or policy.compete else sorted(node.released_by)
    seed = _seed(walk, node, place, awaited or [], is_wide=width > WINDOW or walk.cursor.is_wide)
    heads = (
        _static_heads(walk, node, place) if fanout.branches is None else _generate(walk, node, place, fanout.branches)
    )
    memo = serialize([policy.on_failure, fanout.memo])
    if node.opener:
        opener = walk.close(StepStatus.COMPLETED).key
        walk.ledger.writes[fields.OUTPUT + opener] = b"{}"
        walk.arrive(node.opener.name or "")
        frame = walk.open(node)
        frame.opener = opener
    assert frame.entry
    frame.begun = frame.entry.has_fork = True
    walk.ledger.writes |= {
        fields.SEED + place: records.encode(seed),
        fields.HEADS + place: records.encode([head[1:] for head in heads]),
        fields.MEMO + place: memo,
    }
    walk.ledger.commit.opens = ForkState(
        place=place,
        width=width,
        limit=policy.limit,
        compete=policy.compete,
        fail_fast=policy.on_failure == "cancel",
        awaited=None if awaited is None or node.is_released else dict.fromkeys(awaited, True),
        arrived=0 if node.is_released and not policy.compete else None,
        slots={heads[0].route: walk.engine.router.slots(heads[0].route)} if width > WINDOW else None,
    )
    walk.rest("waiting", node, place, awaits=place)


def _seed(walk: Walk, node: Fork, place: str, awaited: list[str], *, is_wide: bool) -> Cursor:
    spot = walk.spot
    watched = spot.watched | {name: [*spot.watched.get(name, ()), place] for name in awaited}
    inherited = {"suffix": spot.suffix, "iteration": spot.iteration, "data": spot.data, "last": spot.last}
    return Cursor(
        Spot(spot.run, spot.plan, "", node.id, depth=walk.deeper(), watched=watched, **inherited), is_wide=is_wide
    )


def sprout(ledger: Ledger, lane: str, plan_of: Callable[[str], Workflow]) -> Cursor:
    """The cursor of a branch that has not committed anything yet."""
    field = fields.SEED + fields.parent_of(lane)
    seed = ledger.known[field] = ledger.require(field)
    cursor = decode_cursor(seed)
    spot = cursor.spot
    spot.prefix = f"{lane}."
    fork = plan_of(spot.plan).nodes[spot.node]
    assert isinstance(fork, Fork)
    if fork.branches:
        spot.node = fork.branches[fields.index_of(lane)].id
    else:
        spot.plan = ledger.item(lane)[0]
        spot.node = plan_of(spot.plan).body.id
    return cursor


def _head(walk: Walk, lane: str, start: Node, label: str) -> Link:
    """Where a branch's first message goes: to the queue of its first Call, if nothing is decided before that."""
    call = next((one for one in upcoming(start) if isinstance(one, Call)), None)
    return Link(lane, walk.prioritized(walk.engine.router.route(call.task if call else None)), label)


def _static_heads(walk: Walk, node: Fork, place: str) -> list[Link]:
    workflow = walk.label()
    if len(node.branches) > WINDOW:
        return [_head(walk, place, node.branches[0], walk.label(node.opener or node))]
    heads = []
    for index, branch in enumerate(node.branches):
        lane = f"{place}.{index}"
        links = stretch(walk.engine.router, workflow, Spot(walk.spot.run, "", f"{lane}."), branch)
        named = next((one for one in upcoming(branch) if isinstance(one, Step) and one.name), node.opener or node)
        heads.append(links[0]._replace(at=lane) if links else _head(walk, lane, branch, label_for(workflow, named)))
        walk.members[lane] = [heads[-1], *links[1:]]
    return heads


def _generate(walk: Walk, node: Fork, place: str, branches: Sequence[Branch]) -> list[Link]:
    plans: dict[int, Found] = {}
    staged, heads, label = {}, [], walk.label(node.opener or node)
    for index, (source, name, item) in enumerate(branches):
        found = plans.get(id(source))
        if found is None:
            found = plans[id(source)] = walk.engine.library.find(source, None, 0)
            staged[fields.SOURCE + found.digest] = found.inline or b""
        staged[f"{fields.ITEM}{place}.{index}"] = serialize((found.digest, name, item))
        if not index or len(branches) <= WINDOW:
            body = found.plan.body
            heads.append(_head(walk, place, body, label_for(label, first_node(body))))
    walk.ledger.staged |= staged
    return heads


@dataclass
class Released:
    """The plan's `Joined`."""

    ledger: Ledger
    fork: ForkState

    @cached_property
    def kept(self) -> tuple[str, Json]:
        on_failure, memo = self.ledger.value(fields.MEMO + self.fork.place)
        return on_failure, memo

    @property
    def memo(self) -> Json:
        return self.kept[1]

    @property
    def winner(self) -> int | None:
        return self.fork.decider if self.fork.compete else None

    @property
    def flawed(self) -> bool:
        return self.fork.flawed

    @property
    def opened(self) -> int:
        return self.fork.opened

    def _failures(self, indexes: Sequence[int]) -> list[Failure | None]:
        found = self.ledger.read_many([f"{fields.FAILURE}{self.fork.place}.{index}" for index in indexes])
        return [records.decode_failure(one) if one else None for one in found]

    def failure(self) -> Failure | None:
        fork = self.fork
        indexes = [fork.decider] if fork.broken and fork.decider is not None else sorted(fork.failures)
        failures = list(filter(None, self._failures(indexes)))
        if len(failures) <= 1:
            return failures[0] if failures else None
        return summarize(failures, fork.failed, f"of {fork.width:,} branches")

    def has_stopped_branch(self) -> bool:
        """Whether a branch failed outright, which is more than owing a permissive failure."""
        return self.fork.failed > self.fork.owing

    def ends(self) -> list[BranchEnd]:
        indexes = range(self.fork.width) if self.winner is None else [self.winner]
        lanes = [f"{self.fork.place}.{index}" for index in indexes]
        states = [records.decode_lane(one) for one in self.ledger.require_many([fields.LANE + n for n in lanes])]
        results = self.ledger.read_many([fields.OUTPUT + lane for lane in lanes])
        failures = self._failures(indexes) if self.fork.failed else [None] * len(lanes)
        return [
            BranchEnd(deserialize(result or b"null"), None if lane.state == "done" else failure, lane.born, lane.ended)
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
    return replace(
        failures[0], message=f"{count:,} {among} failed: {shown}{more}", status=status, trail=(), output=None
    )


def state_of(walk: Walk, place: str) -> ForkState | None:
    """The fork as it is stored, or None if this walk is about to open it again."""
    if place in walk.ledger.commit.reopens:
        return None
    fork, walk.awaited = walk.awaited, None
    return fork if fork and fork.place == place else records.decode_fork(walk.ledger.require(fields.FORK + place))


def _is_released_early(walk: Walk, node: Fork, fork: ForkState) -> bool:
    return bool(fork.arrived and node.is_released and node.is_released(walk))


def join(walk: Walk, node: Fork) -> None:
    frame = walk.top
    fork = state_of(walk, frame.place)
    if fork is None or not (fork.closed or fork.released or _is_released_early(walk, node, fork)):
        walk.rest("waiting", node, frame.place, awaits=frame.place, seen=(fork and fork.arrived) or 0)
        return
    released = Released(walk.ledger, fork)
    is_tolerated = fork.failed and released.kept[0] == "go_on"
    if fork.broken or (fork.closed and released.has_stopped_branch() and not is_tolerated):
        raise Fault(released.failure() or Failure("a branch failed"))
    gathered = node.gather(walk, released)
    if gathered.opener_output is not None:
        walk.ledger.writes[fields.OUTPUT + frame.opener] = serialize(gathered.opener_output)
        if opener := walk.ledger.entry(frame.opener):
            walk.ledger.entries[frame.opener] = replace(opener, ended=max(walk.clock(), opener.ended + 1))
    walk.complete(
        node, gathered.output, StepStatus.COMPLETED_WITH_ERRORS if gathered.with_errors else StepStatus.COMPLETED
    )
    if not fork.closed or (fork.failed and not is_tolerated):
        walk.cursor.loose.append(LooseFork(walk.spot.run.place, frame.place))
