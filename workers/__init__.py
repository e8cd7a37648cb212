"""An example fleet of ordinary Celery tasks. Copy what you need; the wheel leaves it out."""
