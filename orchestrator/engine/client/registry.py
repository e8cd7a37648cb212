"""Taking workflows out of the catalog."""

from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.store.catalog import ALIAS, WORKFLOW


def unregister(engine: Engine, name: str, version: str | None) -> list[str]:
    """Withdraw one version of a workflow or all, with their aliases. Returns those that were registered until now."""
    catalog = engine.catalog
    workflows, aliases = catalog.digests(WORKFLOW), catalog.digests(ALIAS)
    editions = catalog.editions(WORKFLOW, name)
    if not editions:
        meant = set(aliases.get(name, {}).values())
        if owner := next((one for one, digests in workflows.items() if meant & set(digests.values())), None):
            raise Refused(f"{name!r} is another name of the workflow {owner!r}; unregister that")
        raise NotFound(f"no workflow named {name!r} is registered{did_you_mean(name, workflows)}")
    if version is not None and all(edition.version != version for edition in editions):
        raise NotFound(f"the workflow {name!r} has no version {version}")
    versions = [one for one in workflows.get(name, ()) if version in (None, one)]
    digests = {edition.digest for edition in editions if edition.version in versions}
    others = [(ALIAS, alias, one) for alias, known in aliases.items() for one in versions if known.get(one) in digests]
    catalog.withdraw([*((WORKFLOW, name, one) for one in versions), *others])
    return versions
