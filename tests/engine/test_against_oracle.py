"""Random plans, run by the engine and by the interpreter in tests/oracle."""

from pprint import pprint

import pytest

from tests.oracle import plans, standins
from tests.oracle.interpreter import Interpreter, leaves
from tests.oracle.writers import WRITERS


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("dialect", WRITERS)
def test_a_run_and_each_retry_do_what_a_sequential_interpreter_does(workflows, dialect, seed):
    """Plans grow with the seed, so the first that fails is the easiest to read."""
    plan = plans.Planner(seed, dialect).plan(depth=1 if seed < 10 else 2 if seed < 45 else 3)
    *children, definition = WRITERS[dialect](plan).definitions
    pprint(plan, width=120)
    tasks, oracle = standins.Standins(workflows, plan), Interpreter(plan, dialect, seed)
    workflows.register(*children, definition)
    record = workflows.run(definition, {"seen": seed})
    while True:
        status, output = oracle.finish()
        entries = list(standins.entries(record))
        assert tasks.calls() == oracle.calls
        assert standins.attempts(entries) == oracle.attempts
        assert record["status"] == status, record.get("reasonForIncompletion")
        assert not [entry for entry in entries if entry["status"] in ("SCHEDULED", "IN_PROGRESS")]
        if status == "COMPLETED":
            break
        record = workflows.retry(record)
    assert leaves(record["output"]) == leaves(output)
