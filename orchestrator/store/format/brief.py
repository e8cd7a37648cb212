"""A branch that lua/shortcut.lua has ended is stored in brief, since a field costs Redis more than a small value does.

Its lane's field holds `<born> <ended>`, and if its values are small four more lines: its one entry, that entry's input
and output, and the branch's result. They read as the fields that they stand for, unless those are there too.
"""

MOST_BYTES = 1280
LANE = "l:"
_LINE_OF_ENTRY = {"r:": 1, "i:": 2, "o:": 3}
_LINE_OF_RESULT = 4
_LANE = b'{"state":"done","turn":2,"count":1,"born":%b,"ended":%b}'


def is_brief(lane: bytes) -> bool:
    return lane[:1].isdigit()


def encode(born: int, ended: int, entry: bytes, input: bytes, output: bytes, result: bytes) -> bytes:
    return b"%d %d\n%b\n%b\n%b\n%b" % (born, ended, entry, input, output, result)


def encode_times(born: int, ended: int) -> bytes:
    return b"%d %d" % (born, ended)


def whole_lane(brief: bytes) -> bytes:
    return _LANE % tuple(brief.partition(b"\n")[0].split())


def place_of(name: str) -> tuple[str, int] | None:
    """The lane's field and the line where a field may be."""
    if (line := _LINE_OF_ENTRY.get(name[:2])) is None or "." not in name:
        return None
    if name.endswith("#0"):
        return LANE + name[2:-2], line
    return (LANE + name[2:], _LINE_OF_RESULT) if name[0] == "o" and "#" not in name else None


def line_of(lane: bytes, line: int) -> bytes | None:
    found = lane.split(b"\n")
    return found[line] or None if found[1:] else None


def spread(stored: dict[str, bytes]) -> dict[str, bytes]:
    """All the fields of a run, with none in brief."""
    whole = dict(stored)
    for name, value in stored.items():
        if name.startswith(LANE) and is_brief(value):
            whole[name], lane = whole_lane(value), name.removeprefix(LANE)
            names = [*(f"{prefix}{lane}#0" for prefix in _LINE_OF_ENTRY), f"o:{lane}"]
            for one, line in zip(names, value.split(b"\n")[1:], strict=False):
                if line:
                    whole.setdefault(one, line)
    return whole
