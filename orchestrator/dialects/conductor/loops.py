"""DO_WHILE."""

import re

from orchestrator.dialects.conductor import facts, scripts
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.plan import Loop, LoopEnd, Pass, Scope
from orchestrator.values import Json

_SUFFIX = "__{}"
_SHOWN = ("iteration", "loopIndex", "loopItem")
_USES_ALL_OF_INPUT = re.compile(r"\$(?!\.\w|\[['\"])|\$\.(?:get|keySet|size)\(")


def do_while(builder: TaskBuilder) -> Loop:
    task, context, ref = builder.task, builder.context, builder.ref
    condition = (task.loop_condition or "").strip()
    written = task.input_parameters
    listed = written.get("_items") if task.items is None else task.items
    # Beside a condition, `items` is often an ordinary input. It is the loop's list if the body reads an item of it.
    reads_item = any(path and path.steps[:3] == (ref, "output", "item") for path in facts.paths_in(task.loop_over))
    has_input_items = listed is None and written.get("items") is not None and (reads_item or not condition)
    listed = written["items"] if has_input_items else listed
    items, paths = (None, []) if listed is None else context.expression(listed, builder.at("items"))
    # The list is read again for every pass, unless it comes from what the loop cannot change.
    earlier = context.tasks.keys() - {ref}
    is_fixed = bool(items) and all(path and (facts.is_static(path) or path.step(0) in earlier) for path in paths)
    is_fixed = is_fixed and not (has_input_items and condition)  # a stored run of such a loop has no list
    if not task.loop_over or (task.loop_condition is None and items is None):
        builder.problem("DO_WHILE needs loopOver, and loopCondition or items")
    is_name = _names_an_input(builder, condition)
    inputs = builder.input()
    before = len(context.declared)
    context.loops.append(ref)
    body = builder.children(task.loop_over, "loopOver")
    context.loops.pop()
    inside = context.declared[before:]
    # The script gets only what it can name, so that a pass costs the same however long the loop or its list is.
    only_counts = re.compile(rf"{re.escape(ref)}(?:['\"]])?(?:\.|\[['\"])(?:{'|'.join(_SHOWN)}|item)")
    takes_all = bool(_USES_ALL_OF_INPUT.search(condition))
    needs_passes = takes_all or scripts.mentions(only_counts.sub("", condition), ref)
    named = [name for name in inside if takes_all or name in condition]

    def holds(scope: Scope) -> bool:
        if condition in ("", "true"):
            return bool(condition or items)
        if is_name:
            return scripts.is_yes(inputs(scope).get(condition))
        own = scope.step(ref + scope.suffix)
        assert own
        shown = _shown(own.memo, has_input_items)
        given = {key: value for key, value in inputs(scope).items() if takes_all or key in condition}
        given |= {key: value for key, value in shown.items() if key in ("loopIndex", "loopItem")}
        given |= {name: step.output for name in named if (step := scope.step(name))}  # each one's newest pass
        return scripts.is_yes(scripts.evaluate_or_end(condition, given | {ref: own.output if needs_passes else shown}))

    def read_items(scope: Scope, given: Json = None) -> list[Json]:
        found = items(scope) if items else None
        return found if isinstance(found, list) else [] if found is None else [found]

    def counted(scope: Scope, next_pass: Pass, found: list[Json]) -> Json:
        index = next_pass.number
        memo = {"iteration": index + 1, "suffix": scope.suffix}
        if is_fixed or index < len(found):
            memo |= {"loopIndex": index, "loopItem": next_pass.item if is_fixed else found[index]}
        if builder.selection or "keepLastN" in written or "captureOutput" in written:
            given = inputs(scope)
            memo |= {"keep": given.get("keepLastN"), "bare": given.get("captureOutput") in (False, "false")}
        return memo

    def proceed(scope: Scope, next_pass: Pass) -> bool:
        index, found = next_pass.number, [] if is_fixed else read_items(scope)
        if (items and not is_fixed and index >= len(found)) or (index and not holds(scope)):
            return False
        scope.note(counted(scope, next_pass, found))
        return True

    def output(scope: Scope, end: LoopEnd) -> Json:
        own = scope.step(ref + scope.suffix)
        return own.memo if own and end.passes else {"iteration": 0}

    def view(scope: Scope, memo: Json) -> Json:
        if memo.get("bare"):
            return _shown(memo, has_input_items)
        last, keep = memo.get("iteration", 0), str(memo.get("keep"))
        first = max(1, last - int(keep) + 1) if keep.isdecimal() and int(keep) else 1
        suffixes = {str(number): memo["suffix"] + _SUFFIX.format(number) for number in range(first, last + 1)}
        found = scope.outputs([name + suffix for suffix in suffixes.values() for name in inside])
        passes = {
            number: {name: found[name + suffix] for name in inside if name + suffix in found}
            for number, suffix in suffixes.items()
        }
        return _shown(memo, has_input_items) | {number: outputs for number, outputs in passes.items() if outputs}

    return Loop(
        **builder.identity(),
        input=inputs,
        body=body,
        items=read_items if is_fixed else None,
        proceed=proceed,
        memo=lambda scope, one: counted(scope, one, [] if is_fixed else read_items(scope)),
        output=output,
        view=view,
        suffix=_SUFFIX,
    )


def _names_an_input(builder: TaskBuilder, condition: str) -> bool:
    """Orkes's editor writes `value-param` over scripts too, so a condition is a name only where it can be one."""
    task = builder.task
    if task.evaluator_type == "value-param" and condition in task.input_parameters:
        return True
    scripts.check(builder, "javascript", condition, "loopCondition")
    is_name = task.evaluator_type == "value-param" and condition.isidentifier() and condition not in ("true", "false")
    with builder.problems.unless_stored():
        scripts.check(builder, task.evaluator_type or "javascript", None, "loopCondition")
        if is_name and not builder.selection:
            builder.problem(f"there is no input {condition!r}", "loopCondition")
    return is_name


def _shown(memo: Json, has_input_items: bool) -> dict[str, Json]:
    item = {"item": memo["loopItem"]} if has_input_items and "loopItem" in memo else {}
    return {key: memo[key] for key in _SHOWN if key in memo} | item
