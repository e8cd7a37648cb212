"""The chaos run's verdict notices each kind of wrong."""

import pytest

from tests.chaos.verdict import Observed, judge

KILLED = 10
JOIN = {"referenceTaskName": "join", "status": "COMPLETED", "taskType": "JOIN"}
RECORD = {"status": "COMPLETED", "endTime": 1, "output": {"receipt": "a"}, "tasks": [JOIN]}


def call(key, pid=20, **changes):
    return {"run": "run", "key": key, "attempt": 0, "id": key, "pid": pid, "worker": pid, "thread": 1} | changes


@pytest.mark.parametrize(
    ("changes", "calls", "wrongs"),
    [
        ({}, [call("pay"), call("joined")], set()),
        ({}, [call("pay", KILLED), call("pay"), call("joined")], set()),
        ({"status": "PAUSED", "endTime": 0}, [call("pay")], {"lost"}),
        ({"output": {"receipt": "b"}}, [call("pay"), call("joined")], {"wrong"}),
        ({}, [call("joined")], {"wrong"}),
        ({}, [call("pay", KILLED), call("pay", id="other"), call("joined")], {"wrong"}),
        ({}, [call("pay"), call("pay"), call("joined")], {"unexplained repeats"}),
        ({}, [call("pay", KILLED), call("joined", KILLED), call("pay")], {"unexplained repeats"}),
        ({}, [call("pay"), call("joined"), call("joined")], {"unexplained repeats", "joins fired twice"}),
        ({"tasks": [JOIN, JOIN]}, [call("pay"), call("joined")], {"wrong", "joins fired twice"}),
    ],
)
def test_the_verdict_names_each_kind_of_wrong(changes, calls, wrongs):
    sound = Observed({"run": RECORD}, [call("pay"), call("joined")], {})
    found = judge(sound, Observed({"run": RECORD | changes}, calls, {}), {KILLED})
    assert {kind for kind, cases in found.items() if cases} == wrongs


def test_the_verdict_names_a_count_that_differs():
    sound, broken = (Observed({}, [], {"task pay": {"COMPLETED": count}}) for count in (1, 2))
    assert judge(sound, broken, set())["miscounted"] == ["task pay"]
