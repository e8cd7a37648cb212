"""A canvas without its arguments, which is what its plan is built from and what is stored as its definition.

Its values are a tree beside it. Each shape says what its own part of that tree is.
"""

from __future__ import annotations

from msgspec import Struct, to_builtins

from orchestrator.plan import Routing, Source

DIALECT = "canvas"
HIDDEN = "_masked"  # the key around a task's arguments, if its signature hides them; no record shows its value


class _Shape(Struct, frozen=True, omit_defaults=True, cache_hash=True, tag_field="kind"):
    pass


class Task(_Shape, frozen=True, tag="task"):
    """{"args", "kwargs", "request", "timing"}, without those that are empty."""

    name: str
    immutable: bool = False
    routing: Routing = ()
    is_timed: bool = False


class Chain(_Shape, frozen=True, tag="chain"):
    """A list, with the values of each part."""

    parts: tuple[Shape, ...]


class Group(_Shape, frozen=True, tag="group"):
    """{"policy", "members"}. A member is the index of its pattern and its values, so any width has the same shape.

    A race also has "task_ids", each a member's index and an id that one of its tasks was given.
    """

    patterns: tuple[Shape, ...]
    repeated: tuple[int, ...] = ()  # the patterns that have several members
    is_race: bool = False
    is_flat: bool = False  # its results are so many results of the group around it


class Each(_Shape, frozen=True, tag="each"):
    """{"policy", "body"}"""

    body: Shape


class Map(_Shape, frozen=True, tag="map"):
    """{"items", "task", "timing"}. An item is the list of one call's arguments."""

    task: Task


class Within(_Shape, frozen=True, tag="within"):
    """{"seconds", "body"}"""

    body: Shape


class WaitFor(_Shape, frozen=True, tag="wait_for"):
    """{"seconds", "default"}, without those that were not given."""

    name: str


class Undoable(_Shape, frozen=True, tag="undoable"):
    """{"do", "undo"}"""

    do: Shape
    undo: Shape


class Link(_Shape, frozen=True, tag="link"):
    """{"body", "callbacks"}"""

    body: Shape
    callbacks: Group


class LinkError(_Shape, frozen=True, tag="link_error"):
    """{"body", "errbacks", "request"}. The last is what the errbacks' request has in place of the failed step's."""

    body: Shape
    errbacks: Group
    is_header: bool = False  # of a chord, whose body the errbacks are of


class Value(_Shape, frozen=True, tag="value"):
    """A result that is known already."""


Shape = Task | Chain | Group | Each | Map | Within | WaitFor | Undoable | Link | LinkError | Value


def source_of(shape: Shape, replaced: str = "", *, is_followed: bool = False) -> Source:
    """`replaced` is the name of the step that it runs in place of, and `is_followed` is true of that step."""
    return Source(DIALECT, {"canvas": to_builtins(shape)} | ({"is_followed": True} if is_followed else {}), replaced)
