"""The lists of root runs, newest first."""

from collections.abc import Iterator
from itertools import count

from orchestrator.store.connection import Connection

_PAGE = 200


def run_ids(connection: Connection, workflow: str | None, status: str | None, offset: int) -> Iterator[str]:
    """The runs of a workflow, or with a status, or both, read a page at a time."""
    runs = f"{connection.prefix}runs"
    by_status = f"{runs}:status:{status}"
    key = f"{runs}:name:{workflow}" if workflow else by_status if status else runs
    is_filtered = bool(workflow and status)
    skip = offset if is_filtered else 0
    for start in count(offset - skip, _PAGE):
        page = connection.command("ZREVRANGE", key, start, start + _PAGE - 1)
        if not page:
            return
        if is_filtered:
            scores = connection.command("ZMSCORE", by_status, *page)
            page = [run for run, score in zip(page, scores, strict=True) if score is not None]
        yield from (run.decode() for run in page[skip:])
        skip = max(0, skip - len(page))
