"""Taking a canvas apart into its shape and its values."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from orchestrator import celery_internals
from orchestrator.dialects.canvas import options, shapes
from orchestrator.dialects.canvas.signatures import (
    WRITTEN,
    Given,
    Part,
    as_signature,
    body_of,
    has_policy,
    kind_of,
    merged,
    own_kwargs,
    parts_of,
    without,
)
from orchestrator.dialects.refusals import refusal
from orchestrator.errors import WrongArguments
from orchestrator.header_policies import POLICIES
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, from_python

S = TypeVar("S", covariant=True)

_NO_OPTIONS = options.TaskOptions()


class Read(NamedTuple, Generic[S]):
    shape: S
    values: Json


class Reader:
    """Reads one canvas. If it is `for_many_runs`, every task's arguments are checked. Otherwise, as in Celery, only
    those of the tasks that it begins with are, and the others' when their turn comes."""

    def __init__(self, *, for_many_runs: bool = False) -> None:
        self._later = (1,) if for_many_runs else ()
        self._repeats = "a registered canvas" if for_many_runs else ""  # what would run a task more than once
        self._checks: dict[str, Callable[..., Any] | None] = {}
        self._place = ""
        self._outer_errbacks: tuple[Any, ...] = ()  # of the chords whose headers are being read
        self.task_ids: list[str] = []  # that results will be stored under

    def whole(self, canvas: Any, given: Given) -> Read[shapes.Shape]:
        """Raises InvalidDefinition, or WrongArguments."""
        try:
            return self._read(canvas, given)
        except ValueError as error:
            raise refusal(str(error), self._place) from None
        except KeyError as error:
            raise refusal(f"a signature lacks {error}", self._place) from None
        except RecursionError:
            raise refusal(past_limit("the nesting", "max_nesting")) from None

    def _read(self, canvas: Any, given: Given) -> Read[shapes.Shape]:
        canvas = as_signature(canvas)
        if not kind_of(canvas):
            return self._part(canvas, given)
        parts = list(parts_of(canvas, given, self._later))
        read = [self._header(parts[at:]) if part.is_header else self._part(*part[:2]) for at, part in enumerate(parts)]
        if len(read) == 1:
            return read[0]
        return Read(shapes.Chain(tuple(one.shape for one in read)), [one.values for one in read])

    def _header(self, parts: list[Part]) -> Read[shapes.Shape]:
        """Celery copies a chord's errbacks to the chords in its header, since a failure there never gets further out.
        Here it does, so the copies are left out."""
        (body, given), outer = body_of(parts), self._outer_errbacks
        self._outer_errbacks = (*outer, *given.errbacks)
        header = self._part(*parts[0][:2])
        self._outer_errbacks = outer
        errbacks = tuple(one for one in given.errbacks if one not in outer)
        return self._with_errbacks(header, errbacks, {"task": body["task"]} | _id_in(given), is_header=True)

    def _part(self, one: Any, outer: Given) -> Read[shapes.Shape]:
        kind = kind_of(one)
        given = merged(one, outer, own_kwargs(one))
        if kind == "group":
            return self._group(one, given)
        self._place = kind.rpartition(".")[2] if kind else one["task"]
        written = one["kwargs"].get(WRITTEN, one["kwargs"]) if kind else None
        read = self._other(self._place, written, given) if kind else self._task(one, given)
        if given.errbacks:
            read = self._with_errbacks(read, given.errbacks, _id_in(given))
        if given.links:
            read = with_callbacks(read, (self._read(link, Given(passed=self._later)) for link in given.links))
        return read

    def _with_errbacks(
        self, body: Read[shapes.Shape], errbacks: tuple[Any, ...], request: Json, *, is_header: bool = False
    ) -> Read[shapes.Shape]:
        if not errbacks:
            return body
        shape, values = _together(self._read(errback, Given()) for errback in errbacks)
        return Read(
            shapes.LinkError(body.shape, shape, is_header),
            {"body": body.values, "errbacks": values, "request": request},
        )

    def _task(self, task: Any, given: Given) -> Read[shapes.Task]:
        name = task["task"]
        if not isinstance(name, str):
            raise ValueError(f"a task's name should be text, and is {name!r:.100}")
        if name.startswith(("orchestrator.", "celery.")):
            raise ValueError("a step cannot be this task; put its canvas here, or call it from a task of your own")
        if given.passed:
            self._check(task, given)
        own = options.of_task(given.options) if given.options else _NO_OPTIONS
        if own.request and "id" in own.request:
            self._note_id(own.request)
        values = {}
        if given.args:
            values["args"] = from_python(given.args, "an argument")
        if given.kwargs:
            values["kwargs"] = from_python(given.kwargs, "an argument")
        if own is not _NO_OPTIONS:
            values = {shapes.HIDDEN: values} if own.hides_arguments else values
            values |= {key: value for key, value in (("request", own.request), ("timing", own.timing)) if value}
        return Read(shapes.Task(name, given.immutable, own.routing, bool(own.timing)), values)

    def _note_id(self, request: Json) -> None:
        if self._repeats:
            raise ValueError(f"the option 'task_id' does not apply in {self._repeats}, where every call would share it")
        if not request["ignore_result"]:
            self.task_ids.append(request["id"])

    def _check(self, task: Any, given: Given) -> None:
        if task["task"] not in self._checks:
            self._checks[task["task"]] = celery_internals.argument_check(task)
        if check := self._checks[task["task"]]:
            for count in (0,) if given.immutable else given.passed:
                try:
                    check(*[None] * count, *given.args, **given.kwargs)
                    return
                except TypeError as error:
                    cause = f"{error}{', since it also gets the result before it' * (count and not given.immutable)}"
            raise WrongArguments(f"{task['task']}: {cause}")

    def _group(self, group: Any, given: Given) -> Read[shapes.Group]:
        members = group["kwargs"]["tasks"]
        self._place = "group"
        policy = options.policy_in(given.options)
        shape, values = _together(self._members(members, given))
        return Read(shape, values | {"policy": policy} if policy else values)

    def _members(self, members: Any, given: Given) -> Iterator[Read[shapes.Shape]]:
        """A group in a group is flattened, as in Celery. One with a policy of its own is a fork of its own too."""
        group_id = {"group_id": given.options["task_id"]} if "task_id" in given.options else {}
        given = given._replace(options=without(given.options, "task_id", *POLICIES) | group_id)
        for member in map(as_signature, members):
            if not (kind := kind_of(member)):
                yield self._part(member, given)
            elif kind == "group" and has_policy(member):
                shape, values = self._group(member, merged(member, given, {}))
                yield Read(shapes.Group(shape.patterns, shape.repeated, is_flat=True), values)
            elif kind == "group":
                yield from self._members(member["kwargs"]["tasks"], merged(member, given, {}))
            elif kind != "chain" or len(member["kwargs"]["tasks"]):
                yield self._read(member, given)

    def _other(self, kind: str, written: Any, given: Given) -> Read[shapes.Shape]:
        if "task_id" in given.options and kind not in ("within", "undoable"):
            raise ValueError("the option 'task_id' does not apply, since this is not one task")
        inner = given._replace(links=(), errbacks=())
        match kind:
            case "map" | "starmap":
                items = ([one] if kind == "map" else list(one) for one in written["it"])
                return self._map(written["task"], items, inner)
            case "chunks":
                return self._chunks(written, inner)
            case "each":
                policy = options.policy_in(given.options)
                inner = inner._replace(options=without(given.options, *POLICIES), passed=self._later)
                if given.immutable or given.args:
                    raise ValueError("it works on the result before it, so it is never immutable and has no arguments")
                with self._repeating("each()"):
                    body = self._read(written["canvas"], inner)
                return Read(shapes.Each(body.shape), {"policy": policy, "body": body.values})
            case "race":
                return self._race(written["canvases"], inner)
            case "within":
                seconds, body = options.seconds(written["time"], "its time"), self._read(written["canvas"], inner)
                return Read(shapes.Within(body.shape), {"seconds": seconds, "body": body.values})
            case "wait_for":
                return _wait_for(written, inner)
            case "undoable":
                shared = without(given.options, "task_id", *options.TIMING)
                do = self._read(written["do"], inner)
                undo = self._read(written["undo"], Given(options=shared, passed=(1,)))
                return Read(shapes.Undoable(do.shape, undo.shape), {"do": do.values, "undo": undo.values})
        raise ValueError("this kind of signature is not one that we run")

    def _race(self, canvases: Any, given: Given) -> Read[shapes.Shape]:
        if not canvases:
            raise ValueError("it has nothing to race")
        task_ids: list[Json] = []

        def read(index: int, canvas: Any) -> Read[shapes.Shape]:
            before, member = len(self.task_ids), self._read(canvas, given)
            task_ids.extend([index, id] for id in self.task_ids[before:])
            return member

        shape, values = _together(read(index, one) for index, one in enumerate(canvases))
        race = shapes.Group(shape.patterns, shape.repeated, is_race=True)
        return Read(race, values | {"task_ids": task_ids} if task_ids else values)

    @contextmanager
    def _repeating(self, what: str) -> Iterator[None]:
        before, self._repeats = self._repeats, what
        yield
        self._repeats = before

    def _map(self, task: Any, items: Iterable[list[Any]], given: Given) -> Read[shapes.Shape]:
        task = as_signature(task)
        if kind_of(task) or task["args"] or task["kwargs"] or task["options"]:
            raise ValueError("its task should have no arguments or options of its own, which Celery would ignore")
        try:
            calls = from_python(list(items), "an item")
        except TypeError as error:
            raise ValueError(f"an item is not a list of arguments: {error}") from None
        shape, values = self._task(task, Given(options=given.options))
        timing = values.pop("timing", {})
        each_call = shapes.Task(shape.name, routing=shape.routing, is_timed=bool(timing))
        return Read(shapes.Map(each_call), {"items": calls, "task": values, "timing": timing})

    def _chunks(self, written: Any, given: Given) -> Read[shapes.Shape]:
        if not (type(written["n"]) is int and written["n"] > 0):
            raise ValueError(f"its size should be a whole number above 0, and is {written['n']!r:.100}")
        items, policy = iter(written["it"]), options.policy_in(given.options)
        given = given._replace(options=without(given.options, *POLICIES))
        parts = iter(lambda: list(islice(items, written["n"])), [])
        shape, values = _together(self._map(written["task"], map(list, part), given) for part in parts)
        return Read(shape, values | {"policy": policy})


def with_callbacks(body: Read[shapes.Shape], callbacks: Iterable[Read[shapes.Shape]]) -> Read[shapes.Shape]:
    shape, values = _together(callbacks)
    return Read(shapes.Link(body.shape, shape), {"body": body.values, "callbacks": values})


def as_started(read: Read[shapes.Shape]) -> Read[shapes.Shape]:
    """Celery's handle of a group whose only member ends in a group is that inner group's."""
    if not isinstance(group := read.shape, shapes.Group) or group.is_race or len(read.values["members"]) != 1:
        return read
    member = group.patterns[0]
    last = member.parts[-1] if isinstance(member, shapes.Chain) else None
    is_unwrapped = isinstance(last, shapes.Group) and not last.is_race
    return Read(member, read.values["members"][0][1]) if is_unwrapped else read


def _id_in(given: Given) -> dict[str, str]:
    return {"id": str(given.options["task_id"])} if given.options.get("task_id") else {}


def _together(members: Iterable[Read[shapes.Shape]]) -> Read[shapes.Group]:
    patterns: dict[shapes.Shape, int] = {}
    most = settings().max_branches
    listed = [[patterns.setdefault(shape, len(patterns)), values] for shape, values in islice(members, most + 1)]
    if len(listed) > most:
        raise ValueError(past_limit("a group", "max_branches"))
    counts = Counter(index for index, _ in listed)
    repeated = tuple(index for index in counts if counts[index] > 1)
    return Read(shapes.Group(tuple(patterns), repeated), {"members": listed})


def _wait_for(written: Any, given: Given) -> Read[shapes.Shape]:
    name = written["name"]
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200):
        raise ValueError(f"its name should be 1 to 200 printable characters, and is {name!r:.100}")
    if timed := next((option for option in options.TIMING if given.options.get(option) is not None), None):
        raise ValueError(f"the option {timed!r} does not apply; give it a timeout")
    options.of_task(given.options)  # what a group around it sets for its tasks is no mistake
    values = {} if written.get("timeout") is None else {"seconds": options.seconds(written["timeout"], "its timeout")}
    if "default" in written:
        if not values:
            raise ValueError("it has a default and no timeout, so the default would never be used")
        values["default"] = from_python(written["default"], "its default")
    return Read(shapes.WaitFor(name), values)
