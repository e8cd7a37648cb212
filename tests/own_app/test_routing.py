"""Three workers on different queues, each with only its own tasks, and a caller with none of them."""

import pytest

import orchestrator
from tests.own_app.team import APPS, Team
from tests.support.conductor import fan_out, fork, latest, simple, sub, task, wait, work, workflow
from tests.support.waiting import until

ROUTES = {"billing.*": {"queue": "billing"}, "orchestrator.*": {"queue": "workflows"}}
ORDERS = [{"order": number} for number in range(250)]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Team(tmp_path_factory.mktemp("queues"), {"task_routes": ROUTES}) as team:
        team.general = team.hire()
        team.billing = team.hire("-Q", "billing,workflows", tasks="billing")
        team.shipping = team.hire("-Q", "shipping", tasks="shipping", pool="prefork", slots=2)
        yield team
        team.assert_no_leaks()


def charge(ref, order=1):
    return simple("billing.charge", ref, order=order)


def label(ref, order=1):
    return simple("shipping.label", ref, order=order)


def test_each_step_goes_to_the_queue_of_its_task(team):
    script = task("INLINE", "script", {"expression": "1"})
    record = team.run(
        workflow(label("a"), fork([charge("b"), label("c"), script], [label("d"), charge("e"), simple("echo")]))
    )
    assert record["status"] == "COMPLETED", record["reasonForIncompletion"]
    ran_on = {name: latest(record)[name]["workerId"] for name in ["a", "b", "c", "d", "e", "script", "echo"]}
    expected = dict.fromkeys("acd", team.shipping.name) | dict.fromkeys("be", team.billing.name)
    assert ran_on == expected | {"script": team.billing.name, "echo": team.general.name}


@pytest.mark.parametrize(("name", "worker"), [("billing.charge", "billing"), ("shipping.label", "shipping")])
def test_a_wide_fork_goes_to_the_queue_of_its_task(team, name, worker):
    output = team.start(workflow(fan_out(name)), {"items": ORDERS}).get(timeout=60)
    assert list(output.values()) == [order | {"worker": getattr(team, worker).name} for order in ORDERS]


def test_the_branches_of_a_wide_fork_may_cross_queues(team):
    child = workflow(charge("charge", "${workflow.input.order}"), label("label", "${charge.output.order}"))
    tasks = [sub(f"order_{order['order']}", child, **order) for order in ORDERS[:120]]
    keys = {"dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs"}
    opener = task("FORK_JOIN_DYNAMIC", "orders", {"tasks": "${workflow.input.tasks}", "inputs": {}}, **keys)
    output = team.start(workflow(opener, task("JOIN", "join")), {"tasks": tasks}).get(timeout=60)
    assert [(one["order"], one["worker"]) for one in output.values()] == [(n, team.shipping.name) for n in range(120)]


def test_a_misspelt_task_of_another_worker_is_suggested(team):
    reason = team.run(workflow(simple("shipping.lable")))["reasonForIncompletion"]
    assert "no worker has the task 'shipping.lable'; did you mean 'shipping.label'?" in reason


def test_a_step_waits_for_the_worker_of_its_queue(team):
    team.kill(team.shipping)
    run = team.start(workflow(charge("a"), label("b")))
    until(lambda: "b" in latest(team.record(run)))
    team.shipping = team.hire("-Q", "shipping", tasks="shipping")
    assert run.get(timeout=60) == {"order": 1, "worker": team.shipping.name}


def test_a_router_that_reads_arguments_does_not_stop_the_engine(tmp_path):
    with Team(tmp_path, {"task_routes": [f"{APPS}.shop.by_first_argument"]}) as team:
        worker = team.hire()
        assert team.start(workflow(wait("pause", "1s"), simple("echo", n=1))).get(timeout=20) == {"n": 1}
        assert "Traceback" not in worker.log.read_text()


def test_a_router_function_gets_the_arguments_of_a_step(tmp_path):
    with Team(tmp_path, {"task_routes": [f"{APPS}.shop.by_tenant"]}) as team:
        team.hire()
        workers = {tenant: team.hire("-Q", tenant).name for tenant in ("eu", "us")}
        record = team.run(workflow(simple("echo", "eu", tenant="eu"), fork(simple("echo", "us", tenant="us"))))
        assert {tenant: latest(record)[tenant]["workerId"] for tenant in workers} == workers
        assert "task_routes raised KeyError('tenant')" in team.run(workflow(simple("echo")))["reasonForIncompletion"]


def test_a_route_by_exchange_uses_every_slot_and_no_other_worker(tmp_path):
    routes = {name: {"exchange": name, "routing_key": name} for name in ("work", "echo")}
    with Team(tmp_path, {"task_routes": routes}) as team:
        team.hire("-Q", "celery,work", slots=6)
        echoes = team.hire("-Q", "echo")
        orchestrator.register(workflow(work("item", hold="go"), simple("echo"), name="pair"))
        run = team.start(
            workflow(fan_out("work", [{"key": "k", "hold": "go"}] * 120), fan_out(workflow="pair", ref="pairs")),
            {"items": [{}] * 101},
        )
        until(lambda: team.starts().total() == 6)
        team.release("go")
        children = [one["subWorkflowId"] for one in team.finish(run)["tasks"] if "subWorkflowId" in one]
        assert {latest(team.record(child))["echo"]["workerId"] for child in children} == {echoes.name}
