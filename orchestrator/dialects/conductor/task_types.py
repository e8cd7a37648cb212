"""The task types that we run."""

WORKER_TYPES = ("SIMPLE", "USER_DEFINED")
FORK_TYPES = ("FORK_JOIN", "FORK_JOIN_DYNAMIC")
# These hold or refer to other tasks, so a dynamic fork cannot generate one.
COMPOUND_TYPES = (*FORK_TYPES, "JOIN", "EXCLUSIVE_JOIN", "SWITCH", "DECISION", "DO_WHILE")
HTTP_TYPES = ("HTTP", "HTTP_POLL")
URL_KEYS = ("uri", "http_request.uri")  # of their inputs
SYSTEM_TYPES = (
    *HTTP_TYPES,
    *("INLINE", "LAMBDA", "JSON_JQ_TRANSFORM", "DYNAMIC"),
    *("SUB_WORKFLOW", "START_WORKFLOW", "SET_VARIABLE", "NOOP", "WAIT", "HUMAN", "TERMINATE"),
)
