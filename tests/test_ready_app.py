"""What `celery -A orchestrator worker` does with and without options."""

import sys

import pytest

from tests.support.conductor import fork, work, workflow
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("options", "pool", "slots"),
    [([], "thread", 64), (["-c", "3"], "thread", 3), (["-P", "prefork", "-c", "2"], "prefork", 2)],
)
def test_the_pool_is_threads_unless_another_is_asked_for(bare_fleet, options, pool, slots):
    command = [sys.executable, "-m", "celery", "-A", "orchestrator", "worker", "-I", "tests.support.tasks"]
    worker = bare_fleet.spawn([*command, "--without-mingle", *options])
    run = bare_fleet.start(workflow(fork(*(work(f"k{n}", hold="go") for n in range(slots)))))
    until(lambda: bare_fleet.peak() == slots, timeout=60, what="every slot to be busy")
    bare_fleet.release("go")
    run.get(timeout=30)
    assert f"concurrency: {slots} ({pool})" in worker.log.read_text()
    processes = {call["pid"] for call in bare_fleet.calls()}
    assert processes == {worker.pid} if pool == "thread" else len(processes - {worker.pid}) == slots
