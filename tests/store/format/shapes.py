"""The nodes that a format's builders gave. `shapes-1.jsonl` has a definition on each line. Never remake it."""

import json
from pathlib import Path

PINNED = [json.loads(line) for line in Path(__file__).with_name("shapes-1.jsonl").read_text().splitlines()]


def outline(nodes):
    """Each node's number, type, name and parent."""
    return [[n.id, type(n).__name__, getattr(n, "name", None), n.parent.id if n.parent else None] for n in nodes]
