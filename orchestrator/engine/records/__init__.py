"""Reading runs. Everything here waits on Redis, changes nothing, and answers with the types of `record.py`."""

from orchestrator.engine.records.attempts import read_attempt, read_log
from orchestrator.engine.records.blocking import Standing, standing
from orchestrator.engine.records.counts import progress
from orchestrator.engine.records.failed_steps import failures, failures_csv
from orchestrator.engine.records.finding import child_runs, glance
from orchestrator.engine.records.health import examine
from orchestrator.engine.records.history import History, open_history, record_so_far, run_masker
from orchestrator.engine.records.listing import is_run, list_runs, run_starts, search_runs
from orchestrator.engine.records.measuring import measure
from orchestrator.engine.records.stored import UNREADABLE, WIDEST
from orchestrator.engine.records.workflows import (
    describe_workflow,
    documents,
    list_workflows,
    versions_of,
    workflow_document,
    workflow_versions,
)
from orchestrator.store.format.ids import SEPARATOR as ID_SEPARATOR
from orchestrator.store.format.ids import split_id
from orchestrator.store.listing import Filters, parent_name

__all__ = [
    "ID_SEPARATOR",
    "UNREADABLE",
    "WIDEST",
    "Filters",
    "History",
    "Standing",
    "child_runs",
    "describe_workflow",
    "documents",
    "examine",
    "failures",
    "failures_csv",
    "glance",
    "is_run",
    "list_runs",
    "list_workflows",
    "measure",
    "open_history",
    "parent_name",
    "progress",
    "read_attempt",
    "read_log",
    "record_so_far",
    "run_masker",
    "run_starts",
    "search_runs",
    "split_id",
    "standing",
    "versions_of",
    "workflow_document",
    "workflow_versions",
]
