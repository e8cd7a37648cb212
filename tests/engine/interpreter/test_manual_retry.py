"""A retried run keeps its output, and its joins wait for what they waited for before."""

from tests.support.conductor import fork, simple, task, wait, workflow


def test_a_run_that_ends_as_soon_as_it_is_retried_keeps_its_output(workflows):
    definition = workflow(task("WAIT", "hold", {"duration": "${workflow.input.time}"}), outputParameters={"kept": 1})
    failed = workflows.run(definition, {"time": "soon"})
    assert failed["output"] == workflows.retry(failed)["output"] == {"kept": 1}


def test_a_retried_join_is_still_released_by_the_tasks_that_it_names(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    stop = task("TERMINATE", "stop", {"terminationStatus": "COMPLETED"})
    failed = workflows.run(workflow(fork(simple("pay"), wait("hold"), join_on=["pay"]), stop))
    assert (failed["status"], workflows.retry(failed)["status"]) == ("FAILED", "COMPLETED")


def test_a_retried_join_waits_for_a_permissive_task_to_run_again(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    branch = [simple("pay") | {"permissive": True}, wait("hold", "1h")]
    failed = workflows.run(workflow(fork(branch, join_on=["pay"])))
    assert (failed["status"], workflows.retry(failed)["output"]) == ("FAILED", {"pay": {"paid": True}})
