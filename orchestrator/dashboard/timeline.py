"""A run's steps as lines on one time axis, with the branches of each fork drawn as a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import itemgetter
from typing import Literal, NamedTuple

from orchestrator.dashboard import showing
from orchestrator.plan import StepStatus
from orchestrator.record import Remedy, StepRecord

# A branch begins at a "tee", or at the "corner" if it is its fork's last, and a "pipe" passes on to the next.
Rail = Literal["tee", "corner", "pipe", "blank"]

_RAILS: dict[bool, tuple[Rail, Rail]] = {False: ("tee", "pipe"), True: ("corner", "blank")}
_MOST_ATTEMPTS = 25  # of one step, the latest
_MOST_TICKS = 8
_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_TICK_STEPS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(unit * times for unit in (_SECOND, _MINUTE) for times in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * times for times in (1, 2, 3, 6, 12)),
)


class Segment(NamedTuple):
    tone: str
    start: int
    end: int


@dataclass
class Line:
    """A step with all its attempts, or either end of a fork."""

    role: Literal["step", "fork", "join"]
    name: str
    attempts: list[StepRecord]
    tasks: list[StepRecord] = field(default_factory=list)  # those that the task list shows for this line
    rails: list[Rail] = field(default_factory=list)

    @property
    def last(self) -> StepRecord:
        return self.attempts[-1]

    @property
    def status(self) -> str:
        return "RETRYING" if self.last.status is StepStatus.SCHEDULED and self.last.retries else self.last.status

    @property
    def outcome(self) -> str:
        return "waiting" if self.role == "join" and self.last.status.is_open else showing.word(self.status)

    @property
    def breadth(self) -> str:
        """Of a fork: how many branches it has, and how they run."""
        if not (self.role == "fork" and (fork := self.last.fork)):
            return ""
        limit = f", {fork.max_parallelism:,} at once" if fork.max_parallelism else ""
        return f"{'race of ' * fork.is_race}{fork.branches:,} {'branch' if fork.branches == 1 else 'branches'}{limit}"

    @property
    def notes(self) -> list[str]:
        step, is_repeated = self.last, self.role == "step" and self.attempts[1:]
        attempts = f"{max(len(self.attempts), step.retries + 1):,} attempts" if is_repeated else ""
        notes = showing.loop_pass(step), step.repair or attempts or ("retried" if step.setbacks else "")
        return [note for note in notes if note and self.role != "join"]

    def segments(self, now: int) -> Iterator[Segment]:
        waiting_since = 0
        for step in self.attempts:
            end = step.ended or now
            began, queued = step.started or end, waiting_since or step.scheduled
            if self.role == "step" and queued < began:
                yield Segment("retrying" if waiting_since or step.retries else "queued", queued, began)
            for setback in step.setbacks if self.role != "join" else ():
                yield Segment(showing.tone(setback.status), began, setback.ended)
                yield Segment("retrying", setback.ended, began := setback.resumed)
            if step.status is not StepStatus.SCHEDULED:
                yield Segment(showing.tone(step.status), end if self.role == "join" else began, end)
            waiting_since = end


def lines_of(steps: Sequence[StepRecord]) -> list[Line]:
    """`steps` come branch by branch with each join last. A fork's line goes ahead of its branches."""
    lanes: dict[str, dict[tuple[str, str], list[StepRecord]]] = {}
    forks: dict[str, str] = {}  # of each lane
    latest: dict[tuple[str, str], list[StepRecord]] = {}  # by lane and name
    for step in {step.key: step for step in steps}.values():  # a retried join lists its branches again
        attempts, forks[step.lane] = lanes.setdefault(step.lane, {}), step.parent_fork
        of_step = attempts.setdefault((step.position, step.name), [])
        if step.repair is Remedy.CORRECTED and not of_step:  # another input gives it another position
            of_step += (earlier := latest.get((step.lane, step.name), []))
            earlier.clear()
        latest[step.lane, step.name] = of_step
        of_step.append(step)
        del of_step[:-_MOST_ATTEMPTS]
    branches: dict[str, list[str]] = {}
    for lane in lanes:
        branches.setdefault(forks[lane], []).append(lane)
    joined = {step.position for step in steps if step.fork}

    def of_lane(lane: str) -> Iterator[Line]:
        openers: dict[str, list[StepRecord]] = {}
        for (position, name), attempts in filter(itemgetter(1), lanes[lane].items()):
            if not any(step.fork for step in attempts):
                if position in joined:
                    openers[position] = attempts
                else:
                    yield Line("step", name, attempts, attempts)
                continue
            opener = openers.get(position)
            yield Line("fork", opener[0].name if opener else name, attempts, opener or attempts)
            yield from side_by_side(branches.get(position, []))
            if opener:
                yield Line("join", name, attempts, attempts)

    def side_by_side(siblings: list[str]) -> Iterator[Line]:
        for lane in siblings:
            first, rest = _RAILS[lane == siblings[-1]]
            for position, line in enumerate(of_lane(lane)):
                line.rails.insert(0, rest if position else first)
                yield line

    outermost = [lane for lane in lanes if forks[lane] not in joined]
    return list(of_lane(outermost[0]) if len(outermost) == 1 else side_by_side(outermost))


class Axis:
    """Spans the lines that are shown, and counts time from the start of the run."""

    def __init__(self, lines: Sequence[Line], origin: int, now: int) -> None:
        segments = [segment for line in lines for segment in line.segments(now)]
        self.origin, self.now = origin, now
        self.start = min((segment.start for segment in segments), default=origin)
        self.length = max(1, max((segment.end for segment in segments), default=origin) - self.start)
        if self.start - origin < self.length / 4:
            self.start, self.length = origin, max(1, self.length + self.start - origin)

    def percent(self, moment: int) -> float:
        return round((moment - self.start) / self.length * 100, 3)

    def style(self, segment: Segment) -> str:
        return f"left: {self.percent(segment.start)}%; width: {(segment.end - segment.start) / self.length:.3%}"

    def ticks(self) -> list[tuple[float, str]]:
        steps = (*_TICK_STEPS, *(_DAY * 2**power for power in range(16)))
        step = next((step for step in steps if self.length / step <= _MOST_TICKS), self.length // _MOST_TICKS)
        first, ticks = -(-(self.start - self.origin) // step) * step, []
        for offset in count(first, step):
            if (percent := self.percent(self.origin + offset)) > 96:
                break
            ticks.append((percent, _label(offset, step)))
        return ticks


def _label(offset: int, step: int) -> str:
    units = ((_DAY, "d"), (_HOUR, "h"), (_MINUTE, "min"), (100, "s"))
    size, unit = next(((size, unit) for size, unit in units if step >= size), (1, "s" if offset >= _SECOND else "ms"))
    return f"{offset / (_SECOND if unit == 's' else size):,.10g} {unit}" if offset else "0"
