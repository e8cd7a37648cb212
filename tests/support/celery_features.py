"""Tasks that use the features of Celery that must keep working inside a step."""
