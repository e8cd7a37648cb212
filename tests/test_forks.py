from tests.support.conductor import fork, statuses, work, workflow


def test_branches_run_at_once(fleet):
    run = fleet.start(workflow(fork(work("a", hold="go"), work("b", hold="go"))))
    fleet.await_starts("a", "b")
    assert statuses(fleet.record(run)) == {"fork": "COMPLETED"} | dict.fromkeys(["a", "b", "fork_join"], "IN_PROGRESS")
    fleet.release("go")
    assert run.get(timeout=30) == {"a": {"key": "a"}, "b": {"key": "b"}}
