"""Opening a fork. From there lua/lib/branches.lua admits and counts its branches, until joins.py takes over."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from orchestrator.engine.interpreter.chains import Link, chain_from, label_for
from orchestrator.engine.interpreter.lane import ActiveLane, Forked
from orchestrator.engine.runtime.plans import Found
from orchestrator.engine.state.work import task_of
from orchestrator.plan import Branch, Call, Fanout, Fault, Fork, Member, Node, Source, StepStatus
from orchestrator.plan.traversal import first_named, first_node, upcoming
from orchestrator.settings import past_limit, settings
from orchestrator.store import value_cache
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Cursor, ForkFrame, ProgramCounter, StepFrame
from orchestrator.store.format.ids import MAIN_LANE, NO_ENTRY, LaneId, Position
from orchestrator.store.format.states import StoredFork
from orchestrator.store.requests import Waiting
from orchestrator.values import Json

WIDE = 100  # up to this width, a fork admits all its branches at once, each on a route of its own
_HUGE = 50_000  # past which what its items came from makes room for its join
_WIDE_INSIDE = 8  # the same for like branches of a fork in a fork, of which there may be very many


def enter(lane: ActiveLane, node: Fork) -> Forked:
    opened = lane.open(node, node.opener)
    return begin(lane, node, opened, node.fanout(lane.scope, lane.read_input(node, opened)))


def begin(lane: ActiveLane, node: Fork, opened: StepFrame, fanout: Fanout) -> Forked:
    """Store what the branches start from, have the commit open the fork, and wait for it."""
    (policy, generated, memo, members, data), position, pending = fanout, opened.position, lane.pending
    width = len(next(one for one in (members, generated, node.branches) if one is not None))
    if width > settings().max_branches:
        raise Fault(past_limit(f"a fork of {width:,} branches", "max_branches"), kind="limit")
    awaited = None if node.released_by is None or policy.compete else sorted(node.released_by)
    starts = node.branches
    if members is not None:
        starts = _put_members(lane, position, members)
    elif generated is not None:
        starts = _put_generated(lane, position, generated)
    is_wide = width > WIDE or (width > _WIDE_INSIDE and lane.id != MAIN_LANE and len(set(starts)) == 1)
    template = _template(lane, node, position, awaited or [], is_wide)
    if members is not None:
        template.pc.data = data
        if not node.is_aside:  # the join's result will take its place
            lane.cursor.pc.data = None
    pending.put_template(position, template)
    chains = (_written if generated is None else _generated)(lane, node, position, starts, is_wide)
    firsts = zip(chains, _first_tasks(starts, is_wide), strict=True)
    pending.put(fields.FIRST_ROUTES, position, [(chain[0].route, chain[0].label, *task) for chain, task in firsts])
    if width > _HUGE:
        value_cache.cache.trim()
    pending.put(fields.MEMO, position, [policy.on_failure, memo])

    opener = NO_ENTRY
    if node.opener:  # it has an entry of its own, which ends here, and then the join has one
        opener, name = lane.close(StepStatus.COMPLETED).key, node.opener.name or ""
        pending.put(fields.OUTPUT, opener, {})
        pending.tell_joins(lane.cursor.pc.watched.get(name, ()), name, False)
        opened = lane.open(node)
    lane.cursor.turn_into(opened, ForkFrame).opener = opener
    if opened.entry:
        opened.entry.has_fork = True

    fork = StoredFork(position=position, width=width, state="open", limit=policy.limit, compete=policy.compete)
    fork.in_run = lane.cursor.pc.run.position
    fork.fail_fast = policy.on_failure == "cancel" and not policy.max_failures
    fork.max_failures = policy.max_failures.among(width) if policy.max_failures else None
    if node.is_released and not policy.compete:
        fork.arrived = 0
    elif awaited is not None:
        fork.awaited = dict.fromkeys(awaited, True)
    fork.is_wide = is_wide
    pending.open_fork(fork)
    move = lane.move(Waiting, node)
    move.awaits = position
    return Forked(move, {chain[0].target: chain for chain in chains if chain[1:]})


def _template(lane: ActiveLane, node: Fork, position: Position, awaited: list[str], is_wide: bool) -> Cursor:
    """The cursor that every branch starts from."""
    pc = lane.cursor.pc
    start = ProgramCounter(pc.run, pc.plan, "", node.id, depth=lane.deeper(), data=pc.data, last_entry=pc.last_entry)
    start.suffix, start.iteration = pc.suffix, pc.iteration
    start.number, start.replacements = pc.number, pc.replacements
    start.watched = pc.watched | {name: [*pc.watched.get(name, ()), position] for name in awaited}
    return Cursor(start, is_wide=is_wide or lane.cursor.is_wide)


def _put_members(lane: ActiveLane, position: Position, members: Iterable[Member]) -> list[Node]:
    """Store the item of each, and return the node that it starts at."""
    starts = []

    def items() -> Iterator[Json]:
        for one in members:
            starts.append(one.node)
            yield f"{one.plan}:{one.node.id}", one.number, one.item

    lane.pending.put_items(position, items())
    return starts


def _first_link(lane: ActiveLane, target: LaneId | Position, start: Node, label: str) -> Link:
    """Where a branch's first message goes: to the queue of its first Call, if nothing is decided before that."""
    call = next((one for one in upcoming(start) if isinstance(one, Call)), None)
    return Link(target, lane.route(lane.engine.router.route_step(call)), label)


def _first_tasks(bodies: Sequence[Node], is_wide: bool) -> list[list[str]]:
    """What each branch is counted under if it is cancelled before it records anything. A wide fork has one for all."""
    tasks = {body: task_of(first_named(body)) for body in set(bodies)}
    if is_wide:
        kinds = set(tasks.values())
        return [list(filter(None, kinds)) if len(kinds) == 1 else ["(various)"]]
    return [list(filter(None, [tasks[body]])) for body in bodies]


def _written(
    lane: ActiveLane, node: Fork, position: Position, starts: Sequence[Node], is_wide: bool
) -> list[list[Link]]:
    """The first chain of each branch, or for a wide fork one link for all."""
    if is_wide:
        shown = first_named(starts[0]) if node.numbered else None
        return [[_first_link(lane, position, starts[0], lane.label(shown or node.opener or node))]]
    chains, pc = [], ProgramCounter(lane.cursor.pc.run, "", "")
    for index, branch in enumerate(starts):
        id = ids.branch(position, index)
        chain = chain_from(lane.engine.router, lane.label(), replace(pc, prefix=f"{id}."), branch)
        first = (
            chain[0] if chain else _first_link(lane, id, branch, lane.label(first_named(branch) or node.opener or node))
        )
        chains.append([first._replace(target=id), *chain[1:]])
    return chains


def _generated(
    lane: ActiveLane, node: Fork, position: Position, starts: Sequence[Node], is_wide: bool
) -> list[list[Link]]:
    """As `_written`, for branches that have plans of their own."""
    label, linked = lane.label(node.opener or node), starts[:1] if is_wide else starts
    return [[_first_link(lane, position, body, label_for(label, first_node(body)))] for body in linked]


def _put_generated(lane: ActiveLane, position: Position, branches: Iterable[Branch]) -> list[Node]:
    """Store the plan and item of each, and return its body."""
    plans: dict[int, tuple[Found, Source]] = {}  # which keeps each source, so that no other can take its id
    bodies: list[Node] = []

    def items() -> Iterator[Json]:
        source = None
        for branch in branches:
            if branch.source is not source:
                if id(source := branch.source) not in plans:
                    plans[id(source)] = (found := lane.engine.plans.find(source, None, 0)), source
                    lane.pending.put_source(found.digest, found.inline or b"")
                found = plans[id(source)][0]
                digest, body = found.digest, found.plan.body
            bodies.append(body)
            yield digest, branch.name, branch.item

    lane.pending.put_items(position, items())
    return bodies
