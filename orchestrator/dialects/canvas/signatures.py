"""How what is set on a chain, a group or a chord reaches the signatures in it. These are Celery's rules."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from celery import Signature, Task, group

from orchestrator.header_policies import POLICIES

WRITTEN = "orchestrator"  # the key in its kwargs of what `each` and its kin were called with

_CALLBACKS = ("link", "link_error")
_KINDS_OF_TASKS = {"celery.map": "map", "celery.starmap": "starmap", "celery.chunks": "chunks"}


class Given(NamedTuple):
    """What a signature gets from those around it, or with `merged`, all that it has."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = {}
    options: Mapping[str, Any] = {}
    links: tuple[Any, ...] = ()
    errbacks: tuple[Any, ...] = ()
    immutable: bool = False
    # How many results may go in front of its arguments, each of which is tried. With none, they are not checked.
    passed: tuple[int, ...] = ()


class Part(NamedTuple):
    """One of the things that a canvas does in turn."""

    signature: Any
    given: Given
    is_header: bool = False  # a group that the next part is the body of


def as_signature(given: Any) -> Any:
    """Raises ValueError."""
    if isinstance(given, Signature):
        return given
    if isinstance(given, Task):
        return given.s()
    if isinstance(given, dict) and isinstance(given.get("task"), str):
        return Signature({"args": (), "kwargs": {}, "options": {}} | given)
    hint = "put them in a group(...)" if isinstance(given, list | tuple | Iterator) else "write task.s(...)"
    raise ValueError(f"{given!r:.100} is no signature; {hint}")


def kind_of(one: Any) -> str:
    """Empty for a task."""
    return one.get("subtask_type") or _KINDS_OF_TASKS.get(one["task"], "")


def own_kwargs(one: Any) -> Mapping[str, Any]:
    """Those that it has for tasks."""
    if not kind_of(one):
        return one["kwargs"]  # type: ignore[no-any-return]
    return without(one["kwargs"], WRITTEN) if WRITTEN in one["kwargs"] else one["kwargs"].get("kwargs") or {}


def merged(one: Any, outer: Given, keywords: Mapping[str, Any]) -> Given:
    own, is_immutable = one["options"], bool(one.get("immutable"))
    args = tuple(one["args"]) if is_immutable else (*outer.args, *one["args"])
    kwargs = keywords if is_immutable or not outer.kwargs else {**keywords, **outer.kwargs}
    options, links, errbacks = outer.options, outer.links, outer.errbacks
    if own:
        stamps = own.get("stamped_headers") or ()
        kept = {name: own[name] for name in ("task_id", "stamped_headers", *stamps) if name in own}
        options = without({**own, **options, **kept}, *_CALLBACKS)
        links, errbacks = _added(own.get("link"), links), _added(own.get("link_error"), errbacks)
    return Given(args, kwargs, options, links, errbacks, is_immutable or outer.immutable, outer.passed)


def _added(own: Any, others: tuple[Any, ...]) -> tuple[Any, ...]:
    listed = tuple(own) if isinstance(own, list | tuple) else (own,) if own is not None else ()
    return (*listed, *(one for one in others if one not in listed))


def without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def has_policy(one: Any) -> bool:
    return any(name in one["options"] for name in POLICIES)


def parts_of(one: Any, outer: Given, later: tuple[int, ...]) -> Iterator[Part]:
    """A canvas with its chains and chords laid end to end. `later` is `Given.passed` for all but its first part."""
    kind = kind_of(one)
    if kind == "chain":
        yield from _chain_parts(one, merged(one, outer, {}), later)
    elif kind == "chord":
        yield from _chord_parts(one, merged(one, outer, own_kwargs(one)), later)
    else:
        yield Part(one, outer)


def _chain_parts(whole: Any, given: Given, later: tuple[int, ...]) -> Iterator[Part]:
    """Its arguments and options are for its first part, its id and links for its last, and its errbacks for all."""
    written = [_unrolled(as_signature(one)) for one in whole["kwargs"]["tasks"]]
    steps = [one for one in written if not _is_empty(one)] or written[-1:]
    for index, step in enumerate(steps):
        own = Given(errbacks=given.errbacks, passed=later)
        if not index:
            own = given._replace(options=without(given.options, "task_id"), links=())
        if index == len(steps) - 1:
            task_id = {"task_id": given.options["task_id"]} if "task_id" in given.options else {}
            yield from parts_of(step, own._replace(options={**own.options, **task_id}, links=given.links), later)
        elif kind_of(step) == "group":
            yield _header(step, own)
        else:
            yield from parts_of(step, own, later)


def _unrolled(step: Any) -> Any:
    """In a chain, a group of one is that one."""
    is_lone = kind_of(step) == "group" and len(step["kwargs"]["tasks"]) == 1 and not has_policy(step)
    return _unrolled(as_signature(step["kwargs"]["tasks"][0])) if is_lone else step


def _is_empty(step: Any) -> bool:
    return kind_of(step) in ("group", "chain") and not len(step["kwargs"]["tasks"])


def _chord_parts(chord: Any, given: Given, later: tuple[int, ...]) -> Iterator[Part]:
    """Its options are for its header and its body alike, but for times and policies, which are the header's."""
    members, body = chord["kwargs"]["header"], chord["kwargs"]["body"]
    if body is None:
        raise ValueError("a chord has no body; write chord(header, body)")
    header = as_signature(members) if isinstance(members, dict) else group(members, app=chord.app)
    yield _header(header, given._replace(options=without(given.options, "task_id"), links=()))
    options = without(given.options, *POLICIES, "countdown", "eta")
    for_body = Given(options=options, links=given.links, errbacks=given.errbacks, passed=later)
    yield from parts_of(as_signature(body), for_body, later)


def _header(header: Any, given: Given) -> Part:
    shares_errbacks = given.errbacks and header.app.conf.task_allow_error_cb_on_chord_header
    return Part(header, given if shares_errbacks else given._replace(errbacks=()), is_header=True)


def body_of(parts: list[Part]) -> tuple[Any, Given]:
    """The signature that follows a chord's header, with the errbacks that a failure of that header is told to."""
    one, outer, _ = next(part for part in parts if not part.is_header)
    given = merged(one, outer, {})
    if kind_of(one) == "group":
        of_members = (merged(as_signature(member), Given(), {}).errbacks for member in one["kwargs"]["tasks"])
        given = given._replace(errbacks=tuple(_distinct(chain(given.errbacks, *of_members))))
    return one, given


def _distinct(signatures: Iterable[Any]) -> Iterator[Any]:
    """They have no hash, and every member of a wide group may bring its own, so only those that print alike are
    compared."""
    by_text: dict[str, list[Any]] = {}
    for one in map(as_signature, signatures):
        if one not in (alike := by_text.setdefault(repr(sorted(one.items())), [])):
            alike.append(one)
            yield one
