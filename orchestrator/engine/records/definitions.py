"""The definitions of a stored run, for those who only read it. A later release may be unable to build their plans."""

from contextlib import suppress

from orchestrator.engine.runtime.plans import PlanCache
from orchestrator.errors import InvalidDefinition, NotFound
from orchestrator.plan import PlanChanged, Workflow
from orchestrator.plan.source import decode_source
from orchestrator.store.format.records import Header
from orchestrator.store.reader import RunReader
from orchestrator.values import Json

NO_PLAN = (InvalidDefinition, NotFound, PlanChanged)


class Definitions:
    """The plans and documents of one run, each looked for once."""

    def __init__(self, plans: PlanCache, reader: RunReader) -> None:
        self.plans, self.reader = plans, reader
        self._failures: dict[str, Exception] = {}  # or every branch of a fork would try the same build
        self._documents: dict[str, Json] = {}

    def plan(self, digest: str) -> Workflow:
        """Raises one of NO_PLAN."""
        if digest not in self._failures:
            try:
                return self.plans.plan(digest, self.reader)
            except NO_PLAN as error:
                self._failures[digest] = error
        raise self._failures[digest].with_traceback(None)

    def document(self, digest: str) -> Json:
        """None if it is gone from Redis."""
        if digest not in self._documents:
            encoded = self.plans.source(digest, self.reader)
            self._documents[digest] = decode_source(encoded).document if encoded else None
        return self._documents[digest]

    def masked_keys(self, header: Header) -> frozenset[str] | None:
        """None if nothing is left to tell which they were."""
        if header.masked_keys is not None:
            return frozenset(header.masked_keys)
        with suppress(*NO_PLAN):  # format 1 did not store them
            return self.plan(header.plan).masked_keys
        document = self.document(header.plan)
        return None if document is None else masked_fields(document)


def masked_fields(document: Json) -> frozenset[str]:
    """The keys that a stored document asks to have hidden."""
    listed = document.get("maskedFields") if isinstance(document, dict) else None
    return frozenset(key for key in listed if isinstance(key, str)) if isinstance(listed, list) else frozenset()
