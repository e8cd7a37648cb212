"""The built-in node types and their ports. Any other type names a Celery task."""

FORK = "ParallelFork"
JOIN = "ParallelJoin"
LOOP = "Loop"
BREAK = "Break"
CONTINUE = "Continue"
DELAY = "Delay"
HTTP = "HttpRequest"
ASSIGNMENT = "VariableAssignment"
END = "EndNode"

SLUGS = {"parallel-fork": FORK, "parallel-join": JOIN}

# Built in upstream, where they steer the run or wait for a person. As worker tasks they would quietly do neither.
NOT_RUN = frozenset(
    {"IfCondition", "Switch", "TryBlock", "CatchBlock", "FinallyBlock", "StopWorkflow", "SubWorkflow"}
    | {"EventWait", "Approval", "ApprovalNode", "Form", "FormDisplayNode", "Chat", "ChatReceive"}
    | {"CodeExecute", "Function", "CollectionOperation", "DataMapping", "JsonTransform"}
)

NEXT, ERROR, BODY = "success", "error", "body"

_NORMAL = {"success": NEXT, "main": NEXT}
_FALLIBLE = _NORMAL | {"error": ERROR}
_PORTS = {
    FORK: _NORMAL,
    JOIN: _NORMAL,
    LOOP: {"body": BODY, "done": NEXT} | _FALLIBLE,
    BREAK: {"break": NEXT} | _NORMAL,
    CONTINUE: {"continue": NEXT} | _NORMAL,
    DELAY: _FALLIBLE,
    HTTP: _FALLIBLE,
    ASSIGNMENT: _FALLIBLE,
    END: {},
}

BUILT_IN = tuple(_PORTS)


def is_trigger(node_type: str) -> bool:
    return node_type == "StartNode" or node_type.endswith("Trigger")


def ports_of(node_type: str) -> dict[str, str]:
    """Each name that a file may use, and the port that it means."""
    return _PORTS.get(node_type, _FALLIBLE)
