"""The list of workflows, and the page of each."""

from typing import NamedTuple

from orchestrator.dashboard import diagram, showing
from orchestrator.dashboard.paging import Page
from orchestrator.dashboard.views import View
from orchestrator.engine import records
from orchestrator.engine.runtime.engine import Engine
from orchestrator.masking import Masker
from orchestrator.plan import Workflow
from orchestrator.values import Json, as_text

_WORKFLOWS_A_PAGE = 50
_LATEST_RUNS = 5
_BLANKS: dict[str, Json] = {"string": "", "array": [], "object": {}}


class Input(NamedTuple):
    """A key of a workflow's input."""

    name: str
    type: str
    default: str
    description: str


def workflows(engine: Engine, search: str, page: int) -> View:
    """A page of the workflows that have every word of a search in their name or description, with their last runs."""
    words = search.casefold().split()
    found = [
        one
        for one in records.list_workflows(engine)
        if all(word in f"{one.name} {one.description}".casefold() for word in words)
    ]
    shown = Page("workflows", page, _WORKFLOWS_A_PAGE, len(found))
    latest = {one.name: records.list_runs(engine, records.Filters(one.name), 1) for one in found[shown.items]}
    return {"workflows": found[shown.items], "latest": latest, "pages": [shown]}


def workflow(engine: Engine, name: str, version: str | None) -> View:
    """One version of a workflow, by default the highest."""
    about = records.describe_workflow(engine, name, version)
    plan = engine.plans.find(name, about.version, engine.catalog.generation()).plan
    schemas = {key: plan.input_schemas.get(key, {}) for key in [*about.inputs, *plan.input_schemas]}
    inputs, first = _inputs(plan, schemas)
    return {
        "workflow": about,
        "inputs": inputs,
        "first_input": showing.whole(first) if first else "",
        "boxes": diagram.boxes_of(plan),
        "runs": records.list_runs(engine, records.Filters(about.name), _LATEST_RUNS),
        "now": engine.connection.now(),
    }


def _inputs(plan: Workflow, schemas: dict[str, dict[str, Json]]) -> tuple[list[Input], dict[str, Json]]:
    """The declared keys, and the input that the form starts from. That leaves out a default with a credential in it."""
    defaults = {key: schema["default"] for key, schema in schemas.items() if "default" in schema}
    masked = Masker(masked_keys=plan.masked_keys).value(defaults)
    inputs, first = [], {}
    for key, schema in schemas.items():
        kind, default = as_text(schema.get("type", "")), showing.one_line(masked[key]) if key in masked else ""
        inputs.append(Input(key, kind, default, as_text(schema.get("description") or schema.get("title") or "")))
        if masked.get(key) == defaults.get(key):
            first[key] = defaults.get(key, _BLANKS.get(kind))
    return inputs, first
