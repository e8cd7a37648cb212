"""Reading runs. Everything here waits on Redis, changes nothing, and answers with the types of `record.py`."""

from orchestrator.engine.records.history import History, open_history, record_so_far
from orchestrator.engine.records.listing import is_run, list_runs, search_runs, workflow_versions
from orchestrator.engine.records.stored import UNREADABLE, WIDEST
from orchestrator.store.format.ids import SEPARATOR as ID_SEPARATOR

__all__ = [
    "ID_SEPARATOR",
    "UNREADABLE",
    "WIDEST",
    "History",
    "is_run",
    "list_runs",
    "open_history",
    "record_so_far",
    "search_runs",
    "workflow_versions",
]
