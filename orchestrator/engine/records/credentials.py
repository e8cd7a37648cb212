"""The credentials that are known anywhere in a run, so that they can be masked everywhere in it."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from orchestrator.engine.records.definitions import masked_fields
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.records.survey import Slot, Survey
from orchestrator.masking import MASK, Masker, Secrets, credentials_in, may_hold_credentials
from orchestrator.store.format import fields
from orchestrator.store.transitions import chunks
from orchestrator.values import Json, deserialize

_RUNS_REMEMBERED = 64
_READ_AT_ONCE = 250
_QUICKLY_INDEXED = 1000


class _Findings:
    """What has been read of one root run. A page that is watched reads each value once, however large it is."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.keys: frozenset[str] | None = None  # that the values were read under
        self.read: set[Slot] = set()
        self.known: list[Secrets] = []

    def add(self, values: Iterable[str]) -> None:
        if new := {value for value in values if not any(value in secrets.values for secrets in self.known)}:
            small = {value for one in self.known if len(one.values) < _QUICKLY_INDEXED for value in one.values}
            self.known = [*(one for one in self.known if len(one.values) >= _QUICKLY_INDEXED), Secrets(new | small)]


@lru_cache(maxsize=_RUNS_REMEMBERED)
def _findings_of(root: str, started: int) -> _Findings:
    return _Findings()


class _EveryValue(Masker):
    """For a run whose definition is gone, and with it the names of what to hide."""

    def stored(self, encoded: bytes) -> Json:
        return MASK

    def value(self, value: Json) -> Json:
        return MASK


class Credentials:
    """Makes maskers for a run, from the values that its survey finds."""

    def __init__(self, run: StoredRun, branches: int) -> None:
        self.reader, self.definitions, self._position = run.reader, run.definitions, run.position
        self.survey = Survey(run.reader, branches)
        self.survey.add([run.header.lane])
        root = self.survey.headers.get("")
        self._findings = _findings_of(run.reader.root, root.started) if root else _Findings()
        self._is_blind = False

    def masked_keys(self) -> frozenset[str]:
        """Those of every run that was surveyed, since values pass both ways between a run and its children."""
        distinct = {(one.plan, *(one.masked_keys or ())): one for one in self.survey.headers.values()}
        declared = [self.definitions.masked_keys(header) for header in distinct.values()]
        self._is_blind = None in declared
        earlier = self._findings.keys
        return (self._inherited_keys() if earlier is None else earlier).union(*filter(None, declared))

    def masker(self, lanes: Iterable[str], also: Iterable[Json], *, whole: bool) -> Masker:
        """For showing some lanes and `also` some values. With `whole`, it knows every branch of the run."""
        self.survey.add(lanes)
        findings, near = self._findings, len(self.survey.slots)
        if whole:
            self.survey.complete(self._position)
        with findings.lock:
            keys = self.masked_keys()
            if keys != findings.keys:
                findings.keys, findings.read = keys, set()
            read = set[Slot]()
            findings.add([*self._in_definitions(read), *self._in_slots(self.survey.slots[:near], keys, read)])
            findings.read |= read
            known = findings.known
        rest = [*self._in_slots(self.survey.slots[near:], keys, set()), *self._in(list(also), keys)]
        return (_EveryValue if self._is_blind else Masker)([*known, Secrets(rest)] if rest else known, keys)

    def _inherited_keys(self) -> frozenset[str]:
        """A failure workflow is given the values of the run that failed, and must hide what that run did."""
        stored = self.reader.encoded(fields.RUN_INPUT) or b""
        given = deserialize(stored) if b'"maskedFields"' in stored else None
        failed = given.get("failedWorkflow") if isinstance(given, dict) else None
        definition = failed.get("workflowDefinition") if isinstance(failed, dict) else None
        return masked_fields(failed) | masked_fields(definition)

    def _in_definitions(self, read: set[Slot]) -> Iterator[str]:
        # Not under masked keys: one such as "name" or "type" is also a word of the format.
        for slot in {
            Slot(fields.SOURCE, header.plan, 0) for header in self.survey.headers.values()
        } - self._findings.read:
            yield from credentials_in(self.definitions.document(slot.id))
            read.add(slot)

    def _in_slots(self, slots: Sequence[Slot], keys: frozenset[str], read: set[Slot]) -> Iterator[str]:
        for chunk in chunks((slot for slot in slots if slot not in self._findings.read), _READ_AT_ONCE):
            for slot, stored in zip(chunk, self.reader.many_encoded(slot[:2] for slot in chunk), strict=True):
                if stored and (self._is_blind or may_hold_credentials(stored, keys)):
                    yield from self._in(deserialize(stored), keys)
                if slot.version or (stored and slot.version is not None):
                    read.add(slot)

    def _in(self, value: Json, keys: frozenset[str]) -> list[str]:
        return credentials_in({"_masked": value} if self._is_blind else value, keys)
