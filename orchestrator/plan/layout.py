"""How nodes keep their numbers when a builder changes.

Runs store node numbers, and step ids contain them. So a definition is stored with its layout: a key for each node, in
the order of their numbers. A key says what the node is and which step holds it, and ignores the sequences between.
"""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b

from orchestrator.plan.nodes import Node, Sequence, Step

_NAMED = "*"


class PlanChanged(Exception):
    """A stored run does not fit the plan that this release builds from its definition."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"its definition now compiles to other steps than it was stored with ({cause}); "
            "use the release that stored it, or register it and start again"
        )


def keys_of(body: Node) -> dict[Node, str]:
    keys: dict[Node, str] = {}
    pending = [("", body)]
    while pending:
        slot, root = pending.pop()
        inside = list(_through_sequences(root))
        items = [node for node in inside if not isinstance(node, Sequence)]
        keys |= _item_keys(slot, items)
        keys |= _sequence_keys(slot, inside, keys)
        pending += ((f"{keys[item]} {index}", one) for item in items for index, one in enumerate(item.children()))
    return keys


def _through_sequences(node: Node) -> Iterator[Node]:
    yield node
    for step in node.steps if isinstance(node, Sequence) else ():
        yield from _through_sequences(step)


def _item_keys(slot: str, items: list[Node]) -> Iterator[tuple[Node, str]]:
    """A node with no name goes by the named step before it. Its key changes if it gains or loses a twin there."""
    described, after = [], ""
    for node in items:
        name = node.name if isinstance(node, Step) else None
        after = name or after
        described.append((type(node).__name__, bool(name), after))
    totals, seen = Counter(described), Counter[object]()
    for node, description in zip(items, described, strict=True):
        seen[description] += 1
        yield node, _NAMED * description[1] + _hash(slot, description, seen[description], totals[description])


def _sequence_keys(slot: str, inside: list[Node], keys: dict[Node, str]) -> Iterator[tuple[Node, str]]:
    """A sequence goes by the nodes at its ends. Two with the same ends do the same, so either will serve."""
    before, seen = "", Counter[object]()
    for node in inside:
        if not isinstance(node, Sequence):
            before = keys[node]
            continue
        held = [keys[one] for one in _through_sequences(node) if not isinstance(one, Sequence)]
        ends = () if node is inside[0] else (before, *held[-1:])
        seen[ends] += 1
        yield node, _hash(slot, ends, seen[ends])


def _hash(*parts: object) -> str:
    return b64encode(blake2b(ascii(parts).encode(), digest_size=6).digest()).decode()


def numbers_under(layout: str, keys: list[str]) -> list[int]:
    """The number of each key under a stored layout. A node that is new gets one that any release would give it."""
    stored = layout.split()
    if [key for key in stored if key[0] == _NAMED] != [key for key in keys if key[0] == _NAMED]:
        raise PlanChanged("a step was added, removed or moved")
    known = {key: number for number, key in enumerate(stored)}
    return [known[key] if key in known else len(stored) + int.from_bytes(b64decode(key)) for key in keys]
