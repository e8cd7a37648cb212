"""The one list of keys that are accepted although they cannot change a result. Any other is run or refused by name."""

# By the name of the part that holds them, which is a model's PART.
INERT = {
    # They describe the file. Workflows share one catalog, and tasks follow Celery's routing.
    "document": ("namespace", "taskQueue", "title", "summary", "tags", "metadata"),
    "task": ("metadata",),  # in Zigflow, but for the activityOptions of the document and of a call
    "run.workflow": ("namespace",),
    # It says when to start a run, and loading warns that nothing does.
    "workflow": ("schedule",),
    # They only declare. A missing secret fails where it is read, and a call to a catalog is refused.
    "use": ("secrets", "catalogs"),
    # They tune Temporal.
    "zigflow activity": ("taskQueue",),
    "zigflow activityOptions": ("heartbeatTimeout", "disableEagerExecution", "summary", "priority"),
    # Zigflow itself never reads them.
    "zigflow workflow": ("output",),
    "zigflow error": ("instance",),
    "zigflow run.workflow": ("namespace", "version"),
}
