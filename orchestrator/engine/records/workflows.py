"""The workflows and other documents that are registered."""

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound
from orchestrator.plan.source import decode_source
from orchestrator.record import WorkflowSummary
from orchestrator.store.catalog import WORKFLOW
from orchestrator.values import Json, deserialize


def workflow_versions(engine: Engine) -> dict[str, list[str]]:
    """The versions of each registered workflow, lowest first."""
    return engine.catalog.versions(WORKFLOW)


def versions_of(engine: Engine, name: str) -> list[str]:
    """Those of one workflow, lowest first."""
    return list(engine.catalog.standing(WORKFLOW, name))


def workflow_document(engine: Engine, name: str, version: str | None = None) -> tuple[str, str, Json]:
    """The name, version and document of a workflow, by default the highest. Nothing is built, and nothing masked."""
    digests = engine.catalog.standing(WORKFLOW, name)
    if not digests:
        raise NotFound(f"no workflow named {name!r} is registered")
    version = list(digests)[-1] if version is None else version
    if not (version in digests and (source := engine.catalog.content(digests[version]))):
        raise NotFound(f"the workflow {name!r} has no version {version}; it has {', '.join(digests)}")
    return name, version, decode_source(source).document


def documents(engine: Engine, kind: str) -> list[Json]:
    """Every task definition or script, by name."""
    contents = (engine.catalog.content(digests[""]) for digests in engine.catalog.digests(kind).values())
    return list(map(deserialize, filter(None, contents)))


def list_workflows(engine: Engine) -> list[WorkflowSummary]:
    """Each as its highest version describes it, by name whatever its case."""
    engine.catalog.generation()  # refuses a newer format
    registered = sorted(engine.catalog.digests(WORKFLOW).items(), key=lambda one: one[0].casefold())
    return [_summary(engine, name, list(digests), *list(digests.items())[-1]) for name, digests in registered]


def describe_workflow(engine: Engine, name: str, version: str | None = None) -> WorkflowSummary:
    """One version of a workflow, by default the highest, or raise NotFound."""
    found = engine.plans.find(name, version, engine.catalog.generation())
    name, version = found.plan.name, found.plan.version
    return _summary(engine, name, workflow_versions(engine).get(name, [version]), version, found.digest)


def _summary(engine: Engine, name: str, versions: list[str], version: str, digest: str) -> WorkflowSummary:
    try:
        plan = engine.plans.plan(digest)
    except NO_PLAN:  # it must still be listed, for somebody to replace it
        return WorkflowSummary(name, version, versions, "", [])
    return WorkflowSummary(name, version, versions, plan.description, list(plan.inputs) or sorted(plan.inputs_read))
