"""Finds definitions, and builds each plan once in a process."""

from functools import lru_cache
from typing import NamedTuple

from orchestrator import dialects
from orchestrator.errors import NotFound, did_you_mean
from orchestrator.plan import Source, Workflow
from orchestrator.plan.source import decode_source, digest
from orchestrator.plan.undo import UNDO, UNDO_PLAN
from orchestrator.store.cache import SizedCache
from orchestrator.store.catalog import ALIAS, WORKFLOW, Catalog
from orchestrator.store.format import fields
from orchestrator.store.reader import RunReader
from orchestrator.values import Json, deserialize

_SOURCE_BYTES_KEPT = 16 * 1024 * 1024
_BYTES_A_PLAN = 4096  # however small its source


class Found(NamedTuple):
    digest: str
    plan: Workflow
    inline: bytes | None  # the source of a workflow that is not registered, which its run must keep


class PlanCache:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._found = SizedCache(_SOURCE_BYTES_KEPT)  # by the digest of a source, with or without its layout
        self.document = lru_cache(maxsize=4096)(self._document)

    def source(self, digest: str, reader: RunReader | None = None) -> bytes | None:
        """A stored source, from a run that keeps its own or else from the catalog."""
        return (reader and reader.encoded(fields.SOURCE, digest)) or self._catalog.content(digest)

    def plan(self, digest: str, reader: RunReader | None = None) -> Workflow:
        if cached := self._found.get(digest):
            plan: Workflow = cached[0].plan
            return plan
        if digest == UNDO:
            return UNDO_PLAN
        encoded = self.source(digest, reader)
        if not encoded:
            raise NotFound(f"the definition {digest} is gone from Redis")
        found = Found(digest, dialects.rebuild(decode_source(encoded)), encoded)
        self._found.put(digest, found, len(encoded) + _BYTES_A_PLAN)
        return found.plan

    def find(self, workflow: str | Source, version: str | None, generation: int) -> Found:
        """The plan for a new run of a name or a source."""
        if isinstance(workflow, Source):
            return self._accept(workflow)
        # One that did not exist when the run started is taken as it is now, so that registering it mends a retry.
        found = self._registered(workflow, version, generation)
        found = found or self._registered(workflow, version, self._catalog.generation())
        if not found:
            raise NotFound(self._unknown(workflow, version))
        return Found(found, self.plan(found), None)

    def require_children(self, plan: Workflow, generation: int) -> None:
        """Raises NotFound unless every workflow that the plan needs, at any depth, is registered."""
        seen, pending = set(plan.requires), list(plan.requires)
        while pending:
            children = self.find(*pending.pop(), generation).plan.requires - seen
            seen |= children
            pending += children

    def _accept(self, source: Source) -> Found:
        key = ("new", digest(source.encode()))
        if cached := self._found.get(key):
            known: Found = cached[0]
            return known
        plan = dialects.build(source)
        encoded = dialects.for_storing(source, plan)
        found = Found(digest(encoded), plan, encoded)
        for name in (key, found.digest):
            self._found.put(name, found, len(encoded) + _BYTES_A_PLAN)
        return found

    def _registered(self, name: str, version: str | None, generation: int) -> str | None:
        find = self._catalog.find_as_of
        return find(generation, WORKFLOW, name, version) or find(generation, ALIAS, name, version)

    def _unknown(self, name: str, version: str | None) -> str:
        known = self._catalog.versions(ALIAS) | self._catalog.versions(WORKFLOW)
        if name in known:
            return f"the workflow {name!r} has no version {version}; it has {', '.join(known[name])}"
        return f"no workflow named {name!r} is registered{did_you_mean(name, known)}"

    def _document(self, generation: int, kind: str, name: str) -> Json:
        found = self._catalog.find_as_of(generation, kind, name)
        return deserialize(self._catalog.content(found) or b"null") if found else None


class RunPlans(dict[str, Workflow]):
    """The plans that one message has needed, by digest. A step looks its own up many times."""

    def __init__(self, cache: PlanCache, reader: RunReader) -> None:
        self._cache, self._reader = cache, reader

    def __missing__(self, digest: str) -> Workflow:
        plan = self[digest] = self._cache.plan(digest, self._reader)
        return plan
