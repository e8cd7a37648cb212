"""FORK_JOIN and FORK_JOIN_DYNAMIC. A fork and the JOIN after it make one node."""

from typing import Any

from orchestrator.dialects.conductor import facts, generated, policies
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.join_scripts import JoinScript
from orchestrator.dialects.references import has_reference
from orchestrator.plan import (
    Choice,
    Failure,
    Fanout,
    Fault,
    Fork,
    Gathered,
    Joined,
    Node,
    Scope,
    Sequence,
    Step,
    StepStatus,
)
from orchestrator.values import Json


def _view(scope: Scope, memo: Json) -> Json:
    outputs = scope.outputs(facts.joined_names(memo))  # changed in place, since it may have a million
    for name in [name for name, output in outputs.items() if output == {}]:
        del outputs[name]
    outputs.update(memo.get("added", {}))
    return outputs


def _script(fork: TaskBuilder, join: TaskBuilder) -> JoinScript | None:
    if not join.task.expression.strip():
        return None
    if policies.may_be_race(fork):
        join.problem("a race is decided by its first branch, so its JOIN takes no expression", "expression")
    return JoinScript(join)


def _fields(fork: TaskBuilder, join: TaskBuilder) -> dict[str, Any]:
    opener = Step(name=fork.ref, kind="FORK", title=fork.task.name)
    shown = {"name": join.ref, "kind": "JOIN", "title": join.task.name, "opener": opener, "view": _view}
    return shown | {"is_race": policies.may_be_race(fork) and not has_reference(fork.task.compete)}


def static(fork: TaskBuilder, join: TaskBuilder) -> Fork:
    context, join_on = fork.context, list(dict.fromkeys(join.task.join_on))
    if not fork.task.fork_tasks:
        fork.problem("FORK_JOIN needs forkTasks")
    policy, inputs = policies.policy(fork), fork.input()
    branches: list[Node] = []
    members: list[list[str]] = []
    outside, may_be_generated = context.beside_dynamic_fork, False
    for index, tasks in enumerate(fork.task.fork_tasks):
        before = len(context.declared)
        branches.append(fork.children(tasks, "forkTasks", index))
        members.append(context.declared[before:])
        may_be_generated |= any(context.tasks[name].type == "FORK_JOIN_DYNAMIC" for name in members[-1])
        context.beside_dynamic_fork = outside or may_be_generated
    context.beside_dynamic_fork = outside
    is_written = "join_on" in join.task.model_fields_set
    if not is_written:  # upstream reads that as empty, which nobody who omits it means
        join_on = [name for branch in branches for name in _last_names(branch)]
    context.uses += [(join.at("joinOn"), name, not may_be_generated) for name in join_on]
    script = _script(fork, join)
    if not (join_on or policies.may_be_race(fork) or script):
        context.problems.warnings.append((join.at("joinOn"), f"is empty, so {join.ref!r} waits for no branch"))
    lenient = [name for name in join_on if (task := context.tasks.get(name)) and (task.optional or task.permissive)]
    released_by = _released_by(fork, join_on, branches, members) if is_written else None
    if script:  # it is asked whenever a task that it can see has ended
        inside = {name for names in members for name in names}
        released_by = _awaited(fork, {*join_on, *inside.intersection(script.mentioned())}, members) or None

    def gather(scope: Scope, joined: Joined) -> Gathered:
        names = join_on
        if joined.winner is not None:
            own = members[joined.winner]
            names = [name for name in join_on if name in own] or own[-1:]
        if script:
            names = [name for name in names if (step := scope.step(name + scope.suffix)) and not step.status.is_open]
        steps = [(name, step) for name in lenient if name in names and (step := scope.step(name + scope.suffix))]
        for name, step in steps:
            if not (step.status.is_successful or context.tasks[name].optional):
                own_failure = Failure(step.record().reason, status=step.status, trail=(name,))
                raise Fault(joined.failure() or own_failure)
        with_errors = any(step.status is StepStatus.COMPLETED_WITH_ERRORS for _, step in steps)
        gathered = Gathered({"names": [name + scope.suffix for name in names]}, with_errors)
        return script.conclude(scope, join_on, gathered) if script else gathered

    return Fork(
        **_fields(fork, join),
        input=inputs,
        branches=branches,
        fanout=lambda scope, given: Fanout(policy(scope)),
        gather=gather,
        released_by=released_by,
        is_released=(lambda scope: script.is_over(scope, join_on)) if script and released_by else None,
    )


def _last_step(branch: Node) -> Step | None:
    while isinstance(branch, Sequence) and branch.steps:
        branch = branch.steps[-1]
    return branch if isinstance(branch, Step) else None


def _last_names(branch: Node) -> list[str]:
    last = _last_step(branch)
    if isinstance(last, Choice):
        return [name for case in last.cases for name in _last_names(case)]
    return [last.name] if last and last.name else []


def _released_by(
    fork: TaskBuilder, join_on: list[str], branches: list[Node], members: list[list[str]]
) -> frozenset[str] | None:
    """None when the JOIN names the end of every branch, which is the same as waiting for the branches."""
    joined = set(join_on)
    ends = filter(None, map(_last_step, branches))
    names_ends = all(end.name in joined and not isinstance(end, Choice) for end in ends)
    if names_ends and not any(map(_may_outlast_its_join, branches)):
        return None
    return _awaited(fork, joined, members)


def _awaited(fork: TaskBuilder, joined: set[str], members: list[list[str]]) -> frozenset[str]:
    context = fork.context
    inside, depth = {name for names in members for name in names}, len(context.loops)
    # A task inside a loop counts once its loop has ended.
    awaited = {next(iter(context.enclosing_loops[name][depth:]), name) for name in joined & inside}
    return frozenset(awaited | (joined - context.tasks.keys()))


def _may_outlast_its_join(node: Node) -> bool:
    """A branch that holds such a fork may end later than its last task."""
    return (isinstance(node, Fork) and node.released_by is not None) or any(map(_may_outlast_its_join, node.children()))


def dynamic(fork: TaskBuilder, join: TaskBuilder) -> Fork:
    policy, (inputs, generate) = policies.policy(fork), generated.generator(fork)
    fork.context.after_dynamic_fork = True
    script = _script(fork, join)

    def fanout(scope: Scope, given: Json) -> Fanout:
        return Fanout(policy(scope), *generate(scope, given))

    def gather(scope: Scope, joined: Joined) -> Gathered:
        if failure := joined.failure():
            raise Fault(failure)
        memo = joined.memo if joined.winner is None else {"names": [facts.joined_names(joined.memo)[joined.winner]]}
        gathered = Gathered(memo, joined.had_optional_failure)
        if not script:
            return gathered
        return script.conclude(scope, [name.removesuffix(scope.suffix) for name in facts.joined_names(memo)], gathered)

    return Fork(**_fields(fork, join), input=inputs, fanout=fanout, gather=gather)
