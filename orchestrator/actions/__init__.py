"""What a step can do: call a Celery task, make an HTTP request, run JavaScript or jq."""
