"""DO_WHILE."""

import re

from orchestrator.dialects.conductor import facts, scripts
from orchestrator.dialects.conductor.context import Site
from orchestrator.plan import Loop, LoopEnd, Pass, Scope
from orchestrator.values import Json

_SUFFIX = "__{}"
_SHOWN = ("iteration", "loopIndex", "loopItem")
_USES_ALL_OF_INPUT = re.compile(r"\$(?!\.\w|\[['\"])|\$\.(?:get|keySet|size)\(")


def do_while(site: Site) -> Loop:
    task, context, ref = site.task, site.context, site.ref
    condition = (task.loop_condition or "").strip()
    written = task.input_parameters
    listed = next(
        (
            one
            for one in (task.items, written.get("_items"), None if condition else written.get("items"))
            if one is not None
        ),
        None,
    )
    items, paths = (None, []) if listed is None else context.expression(listed, site.at("items"))
    # The list is read again for every pass, unless it comes from what the loop cannot change.
    earlier = context.tasks.keys() - {ref}
    is_fixed = bool(items) and all(path and (facts.is_steady(path) or path.step(0) in earlier) for path in paths)
    if not task.loop_over or (task.loop_condition is None and items is None):
        site.problem("DO_WHILE needs loopOver, and loopCondition or items")
    scripts.check(site, "javascript", condition, "loopCondition")
    inputs = site.input()
    before = len(context.declared)
    context.loops.append(ref)
    body = site.children(task.loop_over, "loopOver")
    context.loops.pop()
    inside = context.declared[before:]
    # The script gets only what it can name, so that a pass costs the same however long the loop or its list is.
    only_counts = re.compile(rf"{re.escape(ref)}(?:['\"]])?(?:\.|\[['\"])(?:{'|'.join(_SHOWN)})")
    takes_all = bool(_USES_ALL_OF_INPUT.search(condition))
    needs_passes = takes_all or bool(re.search(rf"(?<!\w){re.escape(ref)}(?!\w)", only_counts.sub("", condition)))
    named = [name for name in inside if takes_all or name in condition]

    def holds(scope: Scope, passes: int) -> bool:
        if condition in ("", "true"):
            return bool(condition or items)
        own = scope.step(ref + scope.suffix)
        assert own
        shown, suffix = _shown(own.memo), scope.suffix + _SUFFIX.format(passes)
        outputs = scope.outputs([name + suffix for name in named])
        given = {key: value for key, value in inputs(scope).items() if takes_all or key in condition}
        given |= {key: value for key, value in shown.items() if key != "iteration"}
        given |= {name.removesuffix(suffix): output for name, output in outputs.items()}
        result = scripts.evaluate_or_end(condition, given | {ref: own.output if needs_passes else shown})
        return result is True or (isinstance(result, int | float) and result > 0)

    def read_items(scope: Scope, given: Json = None) -> list[Json]:
        found = items(scope) if items else None
        return found if isinstance(found, list) else [] if found is None else [found]

    def proceed(scope: Scope, next_pass: Pass) -> bool:
        index = next_pass.number
        memo = {"iteration": index + 1, "suffix": scope.suffix}
        if is_fixed:
            memo |= {"loopIndex": index, "loopItem": next_pass.item}
        elif items:
            found = read_items(scope)
            if index >= len(found):
                return False
            memo |= {"loopIndex": index, "loopItem": found[index]}
        if index and not holds(scope, index):
            return False
        scope.note(memo | {"keep": inputs(scope)["keepLastN"]} if "keepLastN" in written else memo)
        return True

    def output(scope: Scope, end: LoopEnd) -> Json:
        own = scope.step(ref + scope.suffix)
        return own.memo if own and end.passes else {"iteration": 0}

    def view(scope: Scope, memo: Json) -> Json:
        last, keep = memo.get("iteration", 0), str(memo.get("keep"))
        first = max(1, last - int(keep) + 1) if keep.isdecimal() and int(keep) else 1
        suffixes = {str(number): memo["suffix"] + _SUFFIX.format(number) for number in range(first, last + 1)}
        found = scope.outputs([name + suffix for suffix in suffixes.values() for name in inside])
        passes = {
            number: {name: found[name + suffix] for name in inside if name + suffix in found}
            for number, suffix in suffixes.items()
        }
        return _shown(memo) | {number: outputs for number, outputs in passes.items() if outputs}

    return Loop(
        **site.identity(),
        input=inputs,
        body=body,
        items=read_items if is_fixed else None,
        proceed=proceed,
        output=output,
        view=view,
        suffix=_SUFFIX,
    )


def _shown(memo: Json) -> dict[str, Json]:
    return {key: memo[key] for key in _SHOWN if key in memo}
