"""What teams bring: Celery apps, task modules and a Django project."""
