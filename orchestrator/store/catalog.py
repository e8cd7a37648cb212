"""Registered workflows, task definitions and scripts. An edition is never changed or removed:
one with no digest withdraws its version from the runs that start later."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from orchestrator.plan.source import digest
from orchestrator.store import pipeline
from orchestrator.store.transitions import Transitions, flatten

WORKFLOW = "workflow"
ALIAS = "alias"


class Registration(NamedTuple):
    kind: str
    name: str
    version: str
    content: bytes


class Edition(NamedTuple):
    generation: int
    version: str
    digest: str


def version_order(version: str) -> tuple[list[int], bool]:
    release, dash, _ = version.partition("-")
    return [int(number) for number in re.findall(r"\d+", release)], not dash


def _standing(editions: Iterable[Edition]) -> dict[str, str]:
    latest = {edition.version: edition.digest for edition in editions}
    return {version: latest[version] for version in sorted(latest, key=version_order) if latest[version]}


class Catalog:
    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions
        self._connection = transitions.connection
        self._key = f"{self._connection.prefix}catalog"
        self.find_as_of = lru_cache(maxsize=4096)(self._find)

    def register(self, registrations: Iterable[Registration], *, only_new: bool = False) -> int:
        """Store them all at once, and return the catalog's generation, or 0 if `only_new` has stopped them."""
        contents, editions = {}, []
        for kind, name, version, content in registrations:
            key = digest(content)
            contents[f"source:{key}"] = content
            editions.append((f"{kind}:{name}", version, key))
        request = {"writes": len(contents), "editions": editions, "only_new": only_new}
        return self._transitions.call("register", request, flatten(contents), int).result or 0

    def withdraw(self, versions: Iterable[tuple[str, str, str]]) -> None:
        """Unregister some versions at once, each given by its kind, name and version."""
        editions = [(f"{kind}:{name}", version, "") for kind, name, version in versions]
        self._transitions.call("register", {"writes": 0, "editions": editions}, (), int)

    def generation(self) -> int:
        """The current one. Like any script, this refuses a Redis that holds a newer format."""
        return self._transitions.call("generation", {}, (), int).result or 0

    def _find(self, generation: int, kind: str, name: str, version: str | None = None) -> str | None:
        """The digest of a version, or of the highest, as the catalog stood in that generation."""
        standing = _standing(edition for edition in self.editions(kind, name) if edition.generation <= generation)
        return standing.get(max(standing, default="", key=version_order) if version is None else version)

    def editions(self, kind: str, name: str) -> list[Edition]:
        """All that a name has ever had, oldest first."""
        return self._editions(self._connection.command("HGET", self._key, f"{kind}:{name}"))

    def standing(self, kind: str, name: str) -> dict[str, str]:
        """The digest of each version that a name has now, from lowest to highest."""
        return _standing(self.editions(kind, name))

    def digests(self, kind: str) -> dict[str, dict[str, str]]:
        """Every registered name of a kind, with the digest of each version from lowest to highest."""
        return {name: standing for name, editions in sorted(self._scan(kind)) if (standing := _standing(editions))}

    def content(self, digest: str) -> bytes | None:
        found: bytes | None = self._connection.command("HGET", self._key, f"source:{digest}")
        return found

    def versions(self, kind: str) -> dict[str, list[str]]:
        """Every registered name of a kind, with its versions from lowest to highest."""
        return {name: list(versions) for name, versions in self.digests(kind).items()}

    def _scan(self, kind: str) -> Iterator[tuple[str, list[Edition]]]:
        for field, editions in pipeline.scan_hash(self._connection, self._key, f"{kind}:*"):
            yield field.decode().partition(":")[2], self._editions(editions)

    @staticmethod
    def _editions(stored: bytes | None) -> list[Edition]:
        return msgspec.json.decode(stored or b"[]", type=list[Edition])
