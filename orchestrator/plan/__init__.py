"""The one model of a workflow. Dialects build it and the engine runs it; it does no I/O."""

from orchestrator.plan.failure import Ending, Failure, Fault
from orchestrator.plan.forks import BranchEnd, Fanout, Fork, ForkPolicy, Gathered, Joined
from orchestrator.plan.layout import PlanChanged
from orchestrator.plan.nodes import (
    BRANCH_NAME,
    Call,
    Catch,
    Child,
    ChildEnd,
    Choice,
    Compute,
    Jump,
    Loop,
    LoopEnd,
    Node,
    Pass,
    Pause,
    Sequence,
    Step,
    Stop,
    Task,
    Tolerance,
    Try,
    Wait,
)
from orchestrator.plan.rules import NO_RULES, OnTimeout, Rules
from orchestrator.plan.scope import Expr, Scope, StepFacts
from orchestrator.plan.source import Branch, Launch, Source
from orchestrator.plan.workflow import RunLimit, Workflow
from orchestrator.record import RunStatus, StepStatus

__all__ = [
    "BRANCH_NAME",
    "NO_RULES",
    "Branch",
    "BranchEnd",
    "Call",
    "Catch",
    "Child",
    "ChildEnd",
    "Choice",
    "Compute",
    "Ending",
    "Expr",
    "Failure",
    "Fanout",
    "Fault",
    "Fork",
    "ForkPolicy",
    "Gathered",
    "Joined",
    "Jump",
    "Launch",
    "Loop",
    "LoopEnd",
    "Node",
    "OnTimeout",
    "Pass",
    "Pause",
    "PlanChanged",
    "Rules",
    "RunLimit",
    "RunStatus",
    "Scope",
    "Sequence",
    "Source",
    "Step",
    "StepFacts",
    "StepStatus",
    "Stop",
    "Task",
    "Tolerance",
    "Try",
    "Wait",
    "Workflow",
]
