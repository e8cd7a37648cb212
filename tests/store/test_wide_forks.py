"""How little a wide fork keeps, in Redis and in a worker, and that it reads the same for that."""

from decimal import Decimal

import pytest
from celery import current_task, group, signature

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.engine.client import updates
from orchestrator.record import StepStatus
from orchestrator.store import staging, transitions
from orchestrator.store.format import brief, fields
from orchestrator.store.reader import RunReader
from orchestrator.testing import pump
from orchestrator.values import NOTHING, MissingKey, NotJson, deserialize, deserialize_all, from_python, serialize
from tests.store.test_packing import tidy
from tests.support.conductor import defined, fan_out, latest, loop, simple, workflow

WIDTH = 300
ODD = ["line\nbreak\r", {MissingKey("absent"): None}, from_python(Decimal("1.10"), ""), None, {}]


@pytest.mark.parametrize("dialect", ["conductor", "canvas"])
def test_branches_that_are_stored_in_brief_read_as_any_other(workflows, monkeypatch, dialect):
    def given(n):
        return {"n": n, "amount": Decimal("0.10") * n, "text": "a\nb" * (1000 if n % 7 == 0 else 1)}

    monkeypatch.setattr(pump, "SLOTS", 2)
    monkeypatch.setattr("orchestrator.engine.execution.batching.SLICE_SECONDS", 600)  # so that branches share messages
    workflows.task("passed_on", lambda n, amount, text: {"n": n, "amount": amount, "text": text})
    items = list(map(given, range(WIDTH)))
    starts = {
        "conductor": (workflow(fan_out("passed_on")), {"items": items}),
        "canvas": (group(signature("passed_on", kwargs=item) for item in items),),
    }
    run, engine = orchestrator.start_workflow.delay(*starts[dialect]), current_engine()
    output = run.get()
    assert (list(output.values()) if dialect == "conductor" else output) == items
    stored = {
        name.decode(): value for name, value in engine.connection.client.hgetall(f"orchestrator:run:{run.id}").items()
    }
    whole = brief.spread(stored)
    assert len(whole) > len(stored)
    for change in (list, tidy):
        change()
        reader = RunReader(engine.store, run.id)
        names = [name for name in whole if name[:2] in ("r:", "i:", "o:")]
        assert reader.read(names) == [whole[name] for name in names]
        outputs = [(fields.OUTPUT, name[2:]) for name in names if name.startswith("o:")]
        assert reader.sizes(outputs) == [len(whole[f"o:{id}"]) for _, id in outputs]
        steps = [step for step in records.open_history(engine, run.id).record().steps if step.kind == "passed_on"]
        assert sorted(step.output["n"] for step in steps) == list(range(WIDTH))
        lanes = [engine.store.inspect(run.id, step.lane) for step in steps]
        assert all(lane.state == "done" and lane.born <= lane.ended for lane in lanes)


def test_a_branchs_result_takes_the_place_of_what_was_reported_while_it_ran(workflows, monkeypatch):
    def pay(input, **_):
        updates.update(current_engine(), current_task.request.id, updates.Update(StepStatus.IN_PROGRESS, {"part": 1}))
        return {"paid": input}

    monkeypatch.setattr(pump, "SLOTS", 2)
    monkeypatch.setattr("orchestrator.engine.execution.batching.SLICE_SECONDS", 600)
    workflows.task("pay", pay)
    record = workflows.run(workflow(fan_out("pay")), {"items": list(range(110))})
    assert list(record["output"].values()) == [{"paid": n} for n in range(110)]


@pytest.mark.parametrize("odd", ODD, ids=repr)
def test_items_wait_as_they_would_be_stored(odd):
    items, staged = [*range(transitions.CHUNK + 1), odd], staging.Staged()
    staged.put_items("0.1", iter(items))
    wanted = {f"b:0.1.{index}": serialize(item) for index, item in enumerate(items)}
    assert [one for part in staged.parts() for one in part] == transitions.flatten(wanted)
    assert [*map(staged.find, [*wanted, f"b:0.1.{len(items)}", "b:0.1.9999", "b:0.2.0"])] == [
        *wanted.values(),
        *[None] * 3,
    ]


def test_an_item_past_the_limit_is_refused_and_many_that_pass_it_together_are_not(setting):
    setting("max_value_bytes", 100)
    staging.Staged().put_items("0.1", ["x" * 90] * 5)
    with pytest.raises(NotJson, match="MAX_VALUE_BYTES"):
        staging.Staged().put_items("0.1", ["x" * 101])


def test_outputs_are_decoded_together_as_they_are_alone():
    stored = [None, *map(serialize, ODD), None]
    found = deserialize_all(stored)
    assert found == [deserialize(one) if one else NOTHING for one in stored]
    assert type(next(iter(found[2]))) is MissingKey


def test_a_loop_goes_through_more_items_than_one_part_has(workflows):
    body = {"name": "see", "taskReferenceName": "see", "type": "SET_VARIABLE"}
    body["inputParameters"] = {"last": "${loop.output.loopItem}"}
    passes = loop("loop", body, items="${workflow.input.items}", inputParameters={"keepLastN": 1})
    record = workflows.run(workflow(passes), {"items": list(range(transitions.CHUNK + 2))})
    assert (record["variables"], latest(record)["loop"]["status"]) == ({"last": transitions.CHUNK + 1}, "COMPLETED")


@pytest.mark.parametrize("amount", [1, Decimal("1.10")])
def test_a_task_with_a_large_input_gets_its_types_and_its_own_copy_each_time(workflows, amount):
    def spoil(rows, note):
        seen.append(repr((rows[0], len(rows), note)))
        rows.clear()
        if not seen[1:]:
            raise ValueError("once more")

    seen, rows = [], [{"amount": amount}, *({"n": n} for n in range(9000))]
    workflows.task("spoil", spoil)
    step = defined(simple("spoil", rows="${workflow.input.rows}", note="small"), retryCount=1)
    assert workflows.run(workflow(step), {"rows": rows})["status"] == "COMPLETED"
    assert seen == [repr(({"amount": amount}, 9001, "small"))] * 2


def test_the_stored_form_of_a_branch_in_brief_is_pinned():
    entry = b'["pay.7","pay","0.1.7.2","COMPLETED",5,5,6,"w","pay"]'
    whole = brief.spread({"l:0.1.7": b"4 6\n%b\n[1]\n2\n[2]" % entry, "l:0.1.8": b"4 9", "o:0.1.7#0": b"3"})
    assert [fields.LANE.decode(whole.pop(f"l:0.1.{n}")).ended for n in (7, 8)] == [6, 9]
    assert whole == {"r:0.1.7#0": entry, "i:0.1.7#0": b"[1]", "o:0.1.7#0": b"3", "o:0.1.7": b"[2]"}
    assert fields.ENTRY.encode(fields.ENTRY.decode(entry)) == entry
