"""One run as the pages need it: rows without payloads, and the payloads of one task. Everything here waits on Redis."""

from collections.abc import Sequence
from typing import Self

import redis
from msgspec.structs import replace

from orchestrator.dashboard import showing
from orchestrator.engine.core import Engine
from orchestrator.engine.history import History, Row, lanes_of, open_history
from orchestrator.engine.survey import WIDEST
from orchestrator.errors import NotFound, StoreUnavailable
from orchestrator.plan import RunStatus
from orchestrator.store import fields
from orchestrator.values import Json, deserialize

_PREVIEWED_BYTES = 4096
_BRANCHES_IN_DETAIL = 1000  # about as many as the start of a large value can have an item of


class Reader(History):
    @classmethod
    def open(cls, engine: Engine, run_id: str, *, in_detail: bool = False) -> Self:
        history = open_history(engine, run_id)
        reader = cls(engine, history.ledger, history.place)
        if in_detail:
            reader.branches_surveyed = _BRANCHES_IN_DETAIL
        return reader

    @property
    def is_live(self) -> bool:
        return self.header.status is RunStatus.RUNNING

    def rows(self) -> list[Row]:
        """Branch by branch, each fork's join after its branches."""
        header = self.header
        span = (header.first_entry, None if self.is_live else header.end_entry)
        return self._rows([header.lane], [self.lane], header.ended, WIDEST, span, opened=header.started)

    def fork_rows(self, place: str) -> list[Row]:
        """A fork's own rows, without its branches. The first has its name, and the last is its join."""
        rows = self._lane_rows(fields.parent_of(place), widest=-1) if self.ledger.fork(place) else []
        own = [row for row in rows if row.entry.place == place]
        if not (own and own[-1].fork):
            raise NotFound(f"run {self.id!r} has no fork at {place!r}")
        return own

    def branch_rows(self, join: Row, indexes: Sequence[int]) -> list[Row]:
        assert join.fork
        stopped_at = (self.header.ended or join.entry.ended or self.engine.connection.now()) if join.fork.closed else 0
        return self._branch_rows(join.fork, indexes, stopped_at, WIDEST)

    def row(self, key: str) -> Row:
        """One attempt of a step, by its entry's key."""
        lane, _, number = key.partition("#")
        is_stored = number.isdecimal() and self.ledger.entry(key)
        span = (int(number), int(number) + 1) if is_stored else (0, 0)
        rows = self._lane_rows(lane, WIDEST, span) if is_stored or self._is_lane(lane) else []
        found = next((row for row in rows if row.key == key), None)
        if found is None:
            raise NotFound(f"run {self.id!r} has no task {key!r}")
        return found

    def task(self, row: Row, *, whole: bool = False) -> dict[str, Json]:
        """The row as the record has it, with its input and, unless it is a folded fork, its output."""
        tasks = self._tasks([row], payloads=True)
        self.credentials.survey.add(lanes_of([row]))
        self._mask([row], tasks, [], whole=whole)
        return tasks[0]

    def data(self, *, whole: bool = False) -> dict[str, Json]:
        stored = {"input": self.ledger.read(fields.RUN_INPUT + self.place) or b"{}"}
        if not self.is_live:
            stored["output"] = self._stored_output()
        variables = self._variables()
        masker = self.masker(also=[variables], whole=whole)
        data = {part: masker.stored(value) for part, value in stored.items()}
        return data | {"variables": masker.value(variables)} if variables else data

    def previews(self, wanted: Sequence[str], rows: Sequence[Row]) -> dict[str, str]:
        """One line for each stored value among some fields, or its size if it is large. Masks the rows' reasons."""
        sizes = self._sizes(wanted)
        small = [field for field, size in sizes.items() if size <= _PREVIEWED_BYTES]
        lines = {field: showing.size(size) for field, size in sizes.items() if size > _PREVIEWED_BYTES}
        stored = zip(small, self.ledger.read_many(small), strict=True)
        values = {field: deserialize(value) for field, value in stored if value}
        masker = self.masker(lanes_of(rows), values.values())
        for row in rows:
            row.entry = replace(row.entry, reason=masker.text(row.entry.reason))
        return lines | {field: showing.one_line(masker.value(value)) for field, value in values.items()}

    def _sizes(self, wanted: Sequence[str]) -> dict[str, int]:
        connection = self.engine.connection
        pipeline = connection.client.pipeline(transaction=False)
        for field in wanted:
            pipeline.hstrlen(f"{connection.prefix}run:{self.ledger.root}", field)
        try:
            return dict(zip(wanted, pipeline.execute(), strict=True))
        except redis.RedisError as error:
            raise StoreUnavailable(f"cannot use Redis at {connection.address}: {error}") from error

    def _is_lane(self, lane: str) -> bool:
        place, _, index = lane.rpartition(".")
        fork = self.ledger.fork(place)
        return lane == fields.MAIN_LANE or bool(fork and index in map(str, range(fork.width)))

    def _lane_rows(self, lane: str, widest: int, span: tuple[int, int | None] = (0, None)) -> list[Row]:
        fork = self.ledger.fork(fields.parent_of(lane))
        stopped_at = self.header.ended or (self.engine.connection.now() if fork and fork.closed else 0)
        ready = (0 if fork.limit else fork.opened) if fork else self.header.started
        opened = 0 if span[0] else ready  # a lane's first step is queued from when the lane could start
        return self._rows([lane], self._lanes([lane]), stopped_at, widest, span, opened)
