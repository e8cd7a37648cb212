"""Restarting and rerunning a run that has ended."""

import json
from collections import Counter
from decimal import Decimal

import pytest
from celery import current_task, group

import orchestrator
from orchestrator.api import current_engine
from orchestrator.canvas import undoable
from orchestrator.engine.client import child_retries, resets
from orchestrator.store import draft
from tests.store.format import dumps
from tests.store.test_packing import is_packed, tidy
from tests.support import canvas
from tests.support.conductor import (
    defined,
    fan_out,
    fork,
    latest,
    loop,
    simple,
    statuses,
    sub,
    task,
    wait,
    work,
    workflow,
)
from tests.support.waiting import until


class Bank:
    """Keeps each call's input and id, and declines those whose `to` is in `closed`."""

    def __init__(self, workflows):
        self.calls, self.closed = [], set()
        workflows.task("pay", self)

    def __call__(self, to, **others):
        self.calls.append((to, current_task.request.id))
        if to in self.closed:
            raise ValueError(f"{to} is closed")
        return {"paid": to, **others}

    def since(self):
        """What was paid since the last look."""
        paid, self.seen = self.calls[getattr(self, "seen", 0) :], len(self.calls)
        return [to for to, _ in paid]

    def repeated_ids(self):
        counts = Counter(id for _, id in self.calls)
        return sorted({to for to, id in self.calls if counts[id] > 1})


@pytest.fixture
def bank(workflows):
    return Bank(workflows)


def pay(ref, to=None, **others):
    return defined(simple("pay", ref, to=to or ref, **others))


def ended(run_id):
    orchestrator.start_workflow.AsyncResult(run_id.partition("~")[0]).get(timeout=60, propagate=False)
    return orchestrator.get_run(run_id)


def restart(record, **options):
    resets.restart(current_engine(), record["workflowId"], **options)
    return ended(record["workflowId"])


def rerun(record, step=None, **options):
    task_id = step and (latest(record)[step] if isinstance(step, str) else step)["taskId"]
    resets.rerun(current_engine(), record["workflowId"], task_id=task_id, **options)
    return ended(record["workflowId"])


def child_of(record, step):
    return orchestrator.get_run(latest(record)[step]["subWorkflowId"])


def every_task(record):
    for one in sorted(record["tasks"], key=lambda one: one["outline"]):
        yield one
        if "subWorkflowId" in one:
            yield from every_task(orchestrator.get_run(one["subWorkflowId"]))


def test_a_restart_runs_every_step_again_under_a_new_id_and_keeps_the_run_s(workflows, bank):
    first = workflows.run(
        workflow(pay("a", amount="${workflow.input.amount}"), fork(pay("b"), pay("c"))), {"amount": Decimal("1.10")}
    )
    for _ in range(2):
        again = restart(first)
        assert (again["status"], again["output"], statuses(again)) == ("COMPLETED", first["output"], statuses(first))
    assert len(again["tasks"]) == len(first["tasks"])
    assert latest(again)["a"]["outputData"]["amount"] == Decimal("1.10")
    assert (Counter(bank.since()), bank.repeated_ids()) == (dict.fromkeys("abc", 3), [])
    assert orchestrator.progress(first["workflowId"])[:2] == (3, 3)
    assert [run["workflowId"] for run in orchestrator.list_runs("test", "COMPLETED")] == [first["workflowId"]]


def test_a_restart_keeps_its_definitions_unless_it_is_asked_for_the_latest(workflows, bank):
    workflows.register(workflow(pay("old"), name="inner"), workflow(sub("call", "inner"), name="outer"))
    record = workflows.run("outer")
    workflows.register(
        workflow(pay("new"), name="inner"), workflow(sub("call", "inner"), pay("more"), name="outer", version=2)
    )
    assert (restart(record)["workflowVersion"], bank.since()) == (1, ["old", "old"])
    assert (restart(record, use_latest=True)["workflowVersion"], bank.since()) == (2, ["new", "more"])
    orchestrator.unregister("outer")
    assert (restart(record)["workflowVersion"], bank.since()) == (2, ["new", "more"])
    with pytest.raises(orchestrator.NotFound, match="outer"):
        restart(record, use_latest=True)


def test_a_workflow_that_is_not_restartable_restarts_only_until_it_has_completed(workflows, bank):
    bank.closed = {"a"}
    record = workflows.run(workflow(pay("a"), restartable=False))
    bank.closed = set()
    assert (record["status"], restart(record)["status"]) == ("FAILED", "COMPLETED")
    with pytest.raises(resets.NotRestartable):
        restart(record)


def test_a_rerun_from_the_top_takes_another_input_and_correlation_id(workflows, bank):
    workflows.register(workflow(pay("a", "${workflow.input.to}", token="${workflow.input.token}")))
    run = orchestrator.start_workflow.delay("test", {"to": "x", "token": "s3cr3t-value"}, correlation_id="one")
    record = ended(run.id)
    again = rerun(record, input=record["input"] | {"to": "y"}, correlation_id="two")
    assert (bank.since(), again["correlationId"]) == (["x", "y"], "two")
    assert run.get() == {"paid": "y", "token": "s3cr3t-value"}, "what the record hid was not kept"
    assert [len(orchestrator.list_runs(correlation_id=id)) for id in ("one", "two")] == [0, 1]
    with pytest.raises(orchestrator.Refused, match="needs the id of the task"):
        rerun(record, task_input={"to": "z"})


def test_runs_of_other_formats_start_over_but_do_not_go_back_to_a_step(workflows):
    ids = []
    workflows.task(canvas.add, lambda x, y: ids.append(current_task.request.id) or x + y)
    record = workflows.run(canvas.add.s(1, 2).set(task_id="mine") | canvas.add.s(3))
    assert (restart(record)["output"], len(set(ids))) == (6, 4)
    with pytest.raises(orchestrator.Refused, match="cannot go back to"):
        rerun(orchestrator.get_run(record["workflowId"]), orchestrator.get_run(record["workflowId"])["tasks"][1])
    given = workflows.run(canvas.add.s(1), 1)
    assert (restart(given)["output"], rerun(given, input=5)["output"]) == (2, 6)


def test_the_members_of_a_wide_group_lose_their_own_ids_too(workflows, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.execution.tracing.libraries", list)  # which would rule out the shortcut
    ids = []
    workflows.task(canvas.add, lambda x, y: ids.append(current_task.request.id) or x + y)
    record = workflows.run(group(canvas.add.s(n, 1).set(task_id=f"mine-{n}") for n in range(300)))
    assert (restart(record)["output"], len(set(ids))) == (record["output"], 600)


@pytest.mark.parametrize("options", [{}, {"task_id": "mine"}])
def test_the_undos_after_each_restart_have_new_ids_too(workflows, options):
    ids = []
    workflows.task(canvas.note, lambda *_: ids.append(current_task.request.id))
    record = workflows.run(undoable(canvas.same.si(1), canvas.note.s().set(**options)) | canvas.decline.s())
    assert [restart(record)["status"] for _ in range(2)] == ["FAILED"] * 2
    assert len(set(ids)) == len(ids) == 3


def choose(ref, value, **cases):
    return task("SWITCH", ref, {"value": value}, evaluatorType="value-param", expression="value", decisionCases=cases)


def add_one(ref):
    total = task("INLINE", f"{ref}_sum", {"expression": "$.n + 1", "n": "${workflow.variables.n}"})
    return [total, task("SET_VARIABLE", ref, {"n": f"${{{ref}_sum.output.result}}"})]


LEAF = workflow(pay("x", "${workflow.input.to}"), fork(pay("y"), pay("z", after="${x.output.paid}")), name="leaf")
EVERYTHING = {
    "a sequence with variables": workflow(
        pay("a"), add_one("one"), wait("nap", "1s"), choose("pick", "${a.output.paid}", a=[pay("b")]), add_one("two"),
        pay("c", n="${workflow.variables.n}"), variables={"n": 0},
    ),
    "forks": workflow(
        fork([pay("a"), fork(pay("b"), [pay("c"), pay("d")], ref="inner")], pay("e")),
        task("FORK_JOIN_DYNAMIC", "fan", {"forkTaskName": "pay", "forkTaskInputs": [{"to": "f"}] * 2, "fee": 1}),
        task("JOIN", "fan_join"),
        pay("h", all="${fan_join.output}"),
    ),
    "loops": workflow(
        loop(
            "outer",
            pay("a", "${outer.output.loopItem}", before="${b.output.paid}"),
            loop("inner", pay("b", n="${inner.output.iteration}"), loopCondition="$.inner.iteration < 2"),
            fork(pay("c", n="${outer.output.iteration}"), ref="both"),
            items=["p", "q"],
        ),
        outputParameters={"passes": "${outer.output}"},
    ),
    "children": workflow(
        sub("first", "leaf", to="a"), fan_out(items=[{"to": "b"}, {"to": "c"}], workflow="leaf"), pay("last"),
        outputParameters={"y": "${first.output.y}"},
    ),
}  # fmt: skip


def without_ids(value):
    if isinstance(value, dict):
        return {key: without_ids(one) for key, one in value.items() if key != "subWorkflowId"}
    return value


def told(record):
    steps = [
        (one["referenceTaskName"], one["status"], one["retryCount"], one["inputData"], without_ids(one["outputData"]))
        for one in every_task(record)
    ]
    children = [one["subWorkflowId"] for one in every_task(record) if "subWorkflowId" in one]
    counts = [orchestrator.progress(id) for id in (record["workflowId"], *children)]
    return record["status"], record["output"], record["variables"], steps, counts


@pytest.mark.parametrize("name", EVERYTHING)
def test_a_rerun_from_any_task_ends_with_the_record_that_the_run_had(workflows, bank, name):
    workflows.register(LEAF)
    record = workflows.run(EVERYTHING[name])
    wanted, copy = told(record), draft.Draft(current_engine().store, record["workflowId"])
    copy.copy_run()
    size = len(copy.fields)
    for index in range(len(wanted[3])):
        before = list(every_task(record))
        record = rerun(record, before[index])
        after = list(every_task(record))
        assert told(record) == wanted, before[index]["referenceTaskName"]
        assert after[index]["taskId"] != before[index]["taskId"]
        first = next(at for at, one in enumerate(before) if one["taskId"] == before[index]["taskId"])
        assert [one["taskId"] for one in after[:first]] == [one["taskId"] for one in before[:first]]
    assert bank.repeated_ids() == []
    copy.copy_run()
    assert len([field for field in copy.fields if not field.startswith(("reset", "request", "out:"))]) <= size


def test_a_rerun_in_a_branch_leaves_the_other_branches_and_runs_what_follows(workflows, bank):
    items = [{"to": f"item{n}"} for n in range(150)]
    record = workflows.run(workflow(pay("before"), fan_out("pay"), pay("after")), {"items": items})
    bank.since()
    again = rerun(record, "_pay_140", task_input={"to": "other"})
    assert bank.since() == ["other", "after"]
    assert latest(again)["fan_join"]["outputData"]["_pay_140"] == {"paid": "other"}
    assert orchestrator.progress(record["workflowId"])[:2] == (152, 152)


def test_a_rerun_that_takes_another_turn_forgets_the_steps_of_the_first(workflows, bank):
    pick = choose("pick", "${a.output.paid}", a=[pay("left")], b=[pay("right")])
    record = workflows.run(workflow(pay("a"), pick, outputParameters={"left": "${left.output.paid}"}))
    again = rerun(record, "a", task_input={"to": "b"})
    assert (record["output"], again["output"], [*statuses(again)]) == (
        {"left": "left"},
        {"left": None},
        ["a", "pick", "right"],
    )


def test_a_rerun_from_a_task_can_change_the_run_s_input(workflows, bank):
    record = workflows.run(workflow(pay("a", "${workflow.input.to}"), pay("b", "${workflow.input.to}")), {"to": "x"})
    again = rerun(record, "b", input={"to": "y"})
    assert (bank.since(), again["input"]) == (["x", "x", "y"], {"to": "y"})


def test_what_had_failed_beside_the_task_is_retried_under_the_id_that_it_had(workflows, bank):
    bank.closed = {"lenient", "b"}
    branches = fork([pay("a"), pay("then")], pay("b"), pay("c"), failFast=False)
    record = workflows.run(workflow(pay("lenient") | {"permissive": True}, branches, pay("after")))
    bank.closed, _ = set(), bank.since()
    with pytest.raises(orchestrator.Refused, match="cannot be given another input"):
        rerun(record, "a", input={"other": 1})
    again = rerun(record, "a")
    assert (again["status"], sorted(bank.since())) == ("COMPLETED", ["a", "after", "b", "lenient", "then"])
    assert bank.repeated_ids() == ["b", "lenient"]
    assert orchestrator.progress(record["workflowId"])[:3] == (6, 6, 0)
    with pytest.raises(orchestrator.Refused, match="'lenient' was retried after"):
        rerun(again, "after")
    assert rerun(again, "lenient")["status"] == "COMPLETED"


def test_a_join_that_names_the_task_waits_for_it_again_and_for_no_other(workflows, bank):
    branches = fork([wait("soon", "1s"), pay("a")], [wait("late", "1h"), pay("b")], join_on=["a"])
    record = workflows.run(
        workflow(branches, pay("after"), task("TERMINATE", "end", {"terminationStatus": "COMPLETED"}))
    )
    assert bank.since() == ["a", "after"]
    for step, paid in (("soon", ["a", "after"]), ("after", ["after"])):
        record = rerun(record, step)
        assert (record["status"], bank.since()) == ("COMPLETED", paid)


def test_a_race_is_rerun_in_its_winner_alone(workflows, bank):
    record = workflows.run(
        workflow(fork([wait("quick", "1s"), pay("a")], [wait("slow", "1h"), pay("b")], compete=True))
    )
    again = rerun(record, "quick", task_input={"duration": "2h"})
    assert (again["status"], bank.since()) == ("COMPLETED", ["a", "a"])
    with pytest.raises(orchestrator.Refused, match="lost the race"):
        rerun(again, "slow")


def test_a_child_starts_over_under_its_own_id_and_its_parent_goes_on_from_it(workflows, bank):
    workflows.register(workflow(pay("x", "${workflow.input.to}"), name="inner"))
    record = workflows.run(workflow(pay("before"), fork(sub("call", "inner", to="a"), pay("beside")), pay("after")))
    child, _ = child_of(record, "call"), bank.since()
    resets.restart(current_engine(), child["workflowId"])
    assert orchestrator.get_run(child["workflowId"])["status"] == "RUNNING"
    assert (ended(child["workflowId"])["status"], bank.since()) == ("COMPLETED", ["a", "after"])
    assert (rerun(child, input={"to": "b"})["output"], bank.since()) == ({"paid": "b"}, ["b", "after"])
    workflows.register(workflow(pay("x", "${workflow.input.to}"), pay("more"), name="inner", version=2))
    child = restart(child, use_latest=True)
    assert (child["workflowVersion"], bank.since()) == (2, ["b", "more", "after"])
    assert (rerun(child, "more")["status"], bank.since(), bank.repeated_ids()) == ("COMPLETED", ["more", "after"], [])
    with pytest.raises(orchestrator.Refused, match="has no task"):
        rerun(child, latest(record)["before"])


@pytest.mark.parametrize(("resumes", "paid"), [(True, ["y", "after"]), (False, ["x", "y", "after"])])
def test_a_retry_resumes_a_failed_child_or_starts_it_anew_with_the_same_keys(workflows, bank, resumes, paid):
    bank.closed = {"y"}
    record = workflows.run(
        workflow(pay("before"), sub("call", workflow(pay("x"), pay("y"), name="inner")), pay("after"))
    )
    bank.closed, _ = set(), bank.since()
    child_retries.retry(current_engine(), record["workflowId"], resume_children=resumes)
    again = ended(record["workflowId"])
    assert (again["status"], bank.since(), bank.repeated_ids()) == ("COMPLETED", paid, paid[:-1])
    assert (latest(again)["call"]["subWorkflowId"] == latest(record)["call"]["subWorkflowId"]) is resumes
    assert orchestrator.progress(record["workflowId"])[:3] == (3, 3, 0)


def test_a_retry_by_a_child_s_id_goes_on_in_that_child(workflows, bank):
    bank.closed = {"y"}
    children = sub("fine", workflow(pay("w"), name="one")), sub("call", workflow(pay("x"), pay("y"), name="two"))
    record = workflows.run(workflow(fork(*children, failFast=False)))
    bank.closed, _, child = set(), bank.since(), child_of(record, "call")["workflowId"]
    with pytest.raises(orchestrator.Refused, match="would not go on in"):
        child_retries.retry(current_engine(), child_of(record, "fine")["workflowId"], resume_children=False)
    child_retries.retry(current_engine(), child, resume_children=False)
    assert orchestrator.get_run(child)["status"] == "RUNNING"
    assert (ended(child)["status"], bank.since()) == ("COMPLETED", ["y"])


def test_a_rerun_that_keeps_steps_must_be_forced_once_a_failure_workflow_has_started(workflows, bank):
    workflows.register(workflow(pay("refund"), name="refunds"))
    bank.closed = {"b"}
    record = workflows.run(workflow(pay("a"), pay("b"), failureWorkflow="refunds"))
    bank.closed = set()
    with pytest.raises(orchestrator.Refused, match="a rerun would not repeat"):
        rerun(record, "b")
    assert rerun(record, "b", force=True)["status"] == "COMPLETED"


def test_a_run_is_untouched_until_its_whole_draft_is_stored(workflows, bank, monkeypatch):
    record, store = workflows.run(workflow(pay("a"), pay("b"))), current_engine().store
    call = store.call

    def dying(script, *arguments):
        if script == "reset":
            (key,) = store.connection.client.keys("*draft:*")
            assert store.connection.client.ttl(key) > 0
            raise KeyboardInterrupt
        return call(script, *arguments)

    monkeypatch.setattr(draft, "_AT_ONCE", 3)
    monkeypatch.setattr(store, "call", dying)
    with pytest.raises(KeyboardInterrupt):
        rerun(record, "b")
    assert orchestrator.get_run(record["workflowId"]) == record


@pytest.mark.parametrize("step", [None, "b"])
def test_a_run_that_has_been_packed_goes_back_too_and_leaves_no_key_once_deleted(workflows, bank, step):
    record = workflows.run(workflow(pay("a"), fan_out("pay"), pay("b")), {"items": [{"to": "x"}] * 300})
    run, client = record["workflowId"], current_engine().connection.client
    tidy()
    assert is_packed(run)
    assert (rerun(record, step)["status"], len(bank.calls)) == ("COMPLETED", 303 if step else 604)
    tidy()
    assert is_packed(run) and orchestrator.delete(run)
    assert [*client.keys(f"*{run}*"), *client.keys("*draft:*"), *client.keys("*runs:name:*")] == [
        f"orchestrator:deleted:{run}".encode()
    ]


def test_of_two_resets_at_once_one_is_refused(workflows, bank, monkeypatch):
    record, replace_run = workflows.run(workflow(pay("a"))), draft.Draft.replace_run

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        restart(record)
        return replace_run(*arguments, **options)

    monkeypatch.setattr(draft.Draft, "replace_run", overtaken)
    with pytest.raises(orchestrator.Refused, match="by somebody else"):
        rerun(record, "a")
    assert bank.since() == ["a", "a"]


@pytest.mark.parametrize("from_task", [False, True])
def test_a_task_from_before_that_ends_late_leaves_nothing_in_the_new_run(fleet, from_task):
    fan = fan_out("echo", [{"n": 1}])
    run = fleet.start(workflow(work("slow", hold="${workflow.input.hold}"), fan), {"hold": "old"})
    fleet.await_starts("slow")
    engine = fleet.app.orchestrator
    with pytest.raises(orchestrator.Refused, match="is RUNNING"):
        resets.restart(engine, run.id)
    orchestrator.cancel(run)
    task_id = latest(fleet.finish(run))["slow"]["taskId"] if from_task else None
    resets.rerun(engine, run.id, task_id=task_id, input={"hold": "new"})
    until(lambda: fleet.starts()["slow"] == 2)
    orchestrator.cancel(run)
    fleet.release("old")
    until(
        lambda: len(fleet.client.hkeys(fleet.client.keys("orchestrator:claims:*")[0])) == 1, what="the old task's end"
    )
    assert "lateOutcome" not in latest(fleet.record(run))["slow"]
    fleet.release("new")
    orchestrator.retry(run)
    assert (fleet.finish(run)["output"], fleet.starts()["slow"]) == ({"_echo_0": {"n": 1, "__index": 0}}, 2)


def test_runs_of_format_1_restart_and_rerun(bare_fleet):
    fleet, dump = bare_fleet.use(), json.loads((dumps.FOLDER / "format-1.json").read_text())
    dumps.load(fleet.client, dump["keys"])
    fleet.release("all")
    fleet.start_worker(env=dumps.KEEPING)
    engine, run = fleet.app.orchestrator, orchestrator.start_workflow.AsyncResult("finished")
    first = fleet.record(run)
    for index in reversed(range(len(first["tasks"]))):
        resets.rerun(engine, run.id, task_id=fleet.record(run)["tasks"][index]["taskId"])
        assert statuses(fleet.finish(run)) == statuses(first)
    resets.restart(engine, run.id)
    assert fleet.finish(run)["output"] == first["output"]
    resets.rerun(engine, "failed", task_id=latest(fleet.record("failed"))["slow"]["taskId"])
    output = orchestrator.start_workflow.AsyncResult("failed").get(timeout=60)
    assert output == {"paid": {"key": "paid"}, "slow": {"key": "slow"}}
