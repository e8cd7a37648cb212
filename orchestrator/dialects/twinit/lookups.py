"""What `${...}` can read: the run's input, and any task by its own name."""

from collections.abc import Mapping

from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.paths import Path
from orchestrator.errors import did_you_mean
from orchestrator.plan import Scope
from orchestrator.values import NOTHING, Json

WORKFLOW = "workflow"

_INPUT_KEYS = ("_input", "_inputParams", "input")
_OUTPUT_KEY = "_output"

# Where a task stands: its position in a list, then for each fork around it a branch and a position in that.
Position = tuple[int, ...]


def lookup(scope: Scope, path: Path) -> Json:
    name, part = path.step(0), path.step(1)
    step = scope.step(name) if isinstance(name, str) and name != WORKFLOW else None
    source = scope if name == WORKFLOW else step
    if source is not None and part in _INPUT_KEYS:
        return path.find(source.input, 2)
    return path.find(step.output if step and part == _OUTPUT_KEY else NOTHING, 2)


def check(problems: Problems, location: str, path: Path, reader: Position, tasks: Mapping[str, Position]) -> None:
    """An unknown task is refused. A path that is sure or likely to find nothing is a warning."""
    if not path.reads_value:
        return
    name, part = str(path.step(0) if path.steps else path.text), path.step(1)
    if name != WORKFLOW and name not in tasks:
        refuse = problems.add_unless_stored if path.is_inner else problems.add
        refuse(location, f"there is no task {name!r}{did_you_mean(name, [*tasks, WORKFLOW])}")
        return
    known = _INPUT_KEYS if name == WORKFLOW else (_OUTPUT_KEY, *_INPUT_KEYS)
    inner = str(path.step(2) if part == _OUTPUT_KEY else part)
    if name != WORKFLOW and inner in tasks and tasks[inner][: len(tasks[name])] == tasks[name]:
        cause = f"a fork does not hold the outputs of its tasks; write ${{{inner}._output.scriptOutput}}"
    elif part not in known:
        cause = f"${{{path.text}}} finds nothing; after {name!r} comes {known[0]}"
    elif name != WORKFLOW and part == _OUTPUT_KEY and not _ends_before(tasks[name], reader):
        cause = f"{name!r} is not sure to have ended when this task starts"
    else:
        return
    problems.warnings.append((location, cause))


def _ends_before(task: Position, reader: Position) -> bool:
    for depth, (one, other) in enumerate(zip(task, reader, strict=False)):
        if one != other:
            is_in_one_list = depth % 2 == 0
            return is_in_one_list and one < other
    return False
