"""Runs plans on Celery. docs/architecture.md traces a run through these modules."""
