"""ParallelFork and its ParallelJoin, which make one node of the plan."""

import re
from typing import Annotated

from pydantic import BeforeValidator, NonNegativeInt

from orchestrator.dialects.parallelfork import memory, outputs
from orchestrator.dialects.parallelfork.builder import Config, NodeBuilder
from orchestrator.dialects.parallelfork.node_types import NEXT
from orchestrator.plan import BranchEnd, Fanout, Fork, ForkPolicy, Gathered, Joined, Node, Scope, Step
from orchestrator.values import Json

_FROM_A_LANE = re.compile(r"lane_\d+_")


def _not_boolean(value: Json) -> Json:
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    return value


class _Fork(Config):
    fail_fast: bool = False
    max_parallelism: Annotated[NonNegativeInt, BeforeValidator(_not_boolean)] = 0


def fork(builder: NodeBuilder, join: NodeBuilder, lanes: list[Node]) -> Fork:
    keys = [first.id for first in builder.node.wires[NEXT]]
    join.settings(Config)

    def gather(scope: Scope, joined: Joined) -> Gathered:
        ends = dict(zip(keys, joined.ends(), strict=True))
        failed = sum(end.failure is not None for end in ends.values())
        counts = {"lane_success_count": len(ends) - failed, "lane_failure_count": failed}
        _merge_variables(scope, list(ends.values()), counts, join.node.id + scope.suffix)
        statistics = {
            "branchCount": len(ends),
            "completedBranches": len(ends) - failed,
            "failedBranches": failed,
            "totalDurationMs": max(end.ended for end in ends.values()) - joined.opened,
            "longestBranchMs": max(end.ended - end.started for end in ends.values()),
        }
        lane_outputs = {f"lane_{key}": None if end.failure else end.result["output"] for key, end in ends.items()}
        branches = {key: _branch(end) for key, end in ends.items()}
        return Gathered(
            {"lane_outputs": lane_outputs, **counts}, opener_output={"_fork": statistics, "branches": branches}
        )

    return Fork(
        **join.step(),
        opener=Step(**builder.step()),
        input=builder.input(builder.settings(_Fork)),
        branches=lanes,
        fanout=_fanout,
        result=lambda scope: {"output": outputs.of_last_node(scope), "assigned": memory.assignments(scope)},
        gather=gather,
    )


def _fanout(scope: Scope, given: Json) -> Fanout:
    config = _Fork.of(given)
    return Fanout(ForkPolicy(config.max_parallelism, on_failure="cancel" if config.fail_fast else "go_on"))


def _branch(end: BranchEnd) -> Json:
    if end.failure:
        return {"status": "failed", "error": end.failure.reason}
    return {"status": "completed", "output": end.result["output"]}


def _merge_variables(scope: Scope, ends: list[BranchEnd], counts: dict[str, int], join_step: str) -> None:
    """What lane N assigned becomes `lane_N_<name>`. Those of an earlier join go, or a failed lane would keep them."""
    before = memory.assignments(scope)
    bindings = {
        f"lane_{index}_{name}": binding
        for index, end in enumerate(ends)
        for name, binding in ({} if end.failure else end.result["assigned"]).items()
        if before.get(name) != binding
    }
    bindings |= {name: memory.holding(scope, count) for name, count in counts.items()}
    memory.forget(scope, _FROM_A_LANE.match)
    memory.bind(scope, bindings | {"lane_outputs": memory.lanes_of(join_step)})
