"""Finds definitions, and builds each plan once in a process."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from orchestrator import dialects
from orchestrator.errors import NotFound, did_you_mean
from orchestrator.plan import Source, Workflow
from orchestrator.plan.source import decode_source, digest
from orchestrator.store.catalog import ALIAS, WORKFLOW, Catalog
from orchestrator.values import Json, deserialize

_PLANS_KEPT = 2048


class Found(NamedTuple):
    digest: str
    plan: Workflow
    inline: bytes | None  # the source of a workflow that is not registered, which its run must keep


class Library:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.built: dict[str, Workflow] = {}
        self._accepted: dict[str, Found] = {}  # by the digest of a source that has no layout yet
        self.document = lru_cache(maxsize=4096)(self._document)

    def plan(self, digest: str, inline: Callable[[str], bytes | None] | None = None) -> Workflow:
        if plan := self.built.get(digest):
            return plan
        encoded = (inline and inline(digest)) or self.catalog.content(digest)
        if not encoded:
            raise NotFound(f"the definition {digest} is gone from Redis")
        return self._keep(digest, dialects.rebuild(decode_source(encoded)))

    def _keep(self, digest: str, plan: Workflow) -> Workflow:
        if max(len(self.built), len(self._accepted)) >= _PLANS_KEPT:
            self.built, self._accepted = {}, {}
        self.built[digest] = plan
        return plan

    def _accept(self, source: Source) -> Found:
        name = digest(source.encode())
        if found := self._accepted.get(name):
            return found
        plan = dialects.build(source)
        encoded = dialects.for_storing(source, plan)
        found = self._accepted[name] = Found(digest(encoded), self._keep(digest(encoded), plan), encoded)
        return found

    def find(self, workflow: str | Source, version: str | None, generation: int) -> Found:
        if isinstance(workflow, Source):
            return self._accept(workflow)
        # One that did not exist when the run started is taken as it is now, so that registering it mends a retry.
        found = self._registered(workflow, version, generation)
        found = found or self._registered(workflow, version, self.catalog.generation())
        if not found:
            raise NotFound(self._unknown(workflow, version))
        return Found(found, self.plan(found), None)

    def require_children(self, plan: Workflow, generation: int) -> None:
        seen, pending = set(plan.requires), list(plan.requires)
        while pending:
            children = self.find(*pending.pop(), generation).plan.requires - seen
            seen |= children
            pending += children

    def _registered(self, name: str, version: str | None, generation: int) -> str | None:
        find = self.catalog.find_as_of
        return find(generation, WORKFLOW, name, version) or find(generation, ALIAS, name, version)

    def _unknown(self, name: str, version: str | None) -> str:
        known = self.catalog.versions(ALIAS) | self.catalog.versions(WORKFLOW)
        if name in known:
            return f"the workflow {name!r} has no version {version}; it has {', '.join(known[name])}"
        return f"no workflow named {name!r} is registered{did_you_mean(name, known)}"

    def _document(self, generation: int, kind: str, name: str) -> Json:
        found = self.catalog.find_as_of(generation, kind, name)
        return deserialize(self.catalog.content(found) or b"null") if found else None
