"""What Celery calls in a worker, and what every worker does in the background."""
