"""A run that has ended is packed, and nobody who reads it or writes to it can tell."""

import json
from decimal import Decimal
from itertools import count

import pytest
from celery.result import AsyncResult
from hypothesis import given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.store import packing, retention, run_hash
from orchestrator.store.format import fields, pack
from orchestrator.store.format.ids import MAIN_LANE
from orchestrator.store.reader import MissingState, RunReader
from orchestrator.store.transitions import Transitions
from tests.store.format import dumps
from tests.support import small_runs
from tests.support.conductor import fan_out, fork, simple, wait, work, workflow
from tests.support.waiting import until

WIDTHS = pytest.mark.parametrize("width", [3, 300], ids=["in one piece", "in pages"])
LARGE = "".join(map(str, range(30_000)))


@pytest.fixture
def client(workflows):
    workflows.task("echo", lambda **given: given)
    return current_engine().connection.client


def tidy(seconds=40):
    """Do what a worker would have done some seconds from now."""
    engine = current_engine()
    engine.connection.skew += seconds * 1000
    while retention.tidy(engine.store, "worker"):
        pass


def key(run):
    return f"orchestrator:run:{run}"


def is_packed(run):
    return current_engine().connection.client.hexists(key(run), "pack")


def batch(workflows, width, *, fails=False):
    """The id of a run with a typed value, and if it is wide a large one. If it fails, a retry mends it."""

    def pay(n, amount, **_):
        if n == 1 and len([call for call in payments.calls if call["n"] == 1]) == 1 and fails:
            raise ValueError("declined: \xff")
        return {"paid": amount}

    payments = workflows.task("pay", pay)
    items = [{"n": n, "amount": Decimal("0.10") * n} for n in range(width)]
    given = {"items": items, "notes": LARGE if width > 100 else "é"}
    return workflows.run(workflow(fan_out("pay", failFast=False), name="batch"), given)["workflowId"]


def everything(run):
    history = records.open_history(current_engine(), run)
    return [
        orchestrator.get_run(run),
        orchestrator.list_runs("batch"),
        orchestrator.progress(run),
        list(orchestrator.failures(run)),
        history.record(),
        history.preview(history.outline()),
        repr(orchestrator.start_workflow.AsyncResult(run).get(5, propagate=False)),
        repr(AsyncResult(run, app=current_engine().app).result),
        current_engine().store.inspect(run, MAIN_LANE),
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(st.dictionaries(*[st.lists(st.sampled_from(b"\xff\xfe\0\1\na")).map(bytes)] * 2))
def test_a_page_holds_any_bytes(stored):
    assert pack.decode(pack.encode(pack.Note("", ["\n"]), pack.encode_page(stored.items())))[1] == stored


@pytest.mark.parametrize("dialect", small_runs.starts())
def test_a_run_of_five_tasks_keeps_under_2500_bytes(client, workflows, dialect):
    def used_after(runs):
        for number in range(runs):
            definition, *given = small_runs.starts(number)[dialect]
            orchestrator.start_workflow.delay(definition, *given).get()
        tidy()
        keys = [one for one in client.scan_iter(count=1000) if not one.startswith(b"orchestrator:metrics")]
        return sum(client.memory_usage(one, samples=0) or 0 for one in keys)

    client.config_set("zset-max-ziplist-entries", 0)  # as the lists are once they are long
    try:
        before = used_after(5)
        assert (used_after(16) - before) / 16 < 2500
    finally:
        client.config_set("zset-max-ziplist-entries", 128)


@WIDTHS
@pytest.mark.parametrize("fails", [False, True])
def test_a_packed_run_is_smaller_reads_the_same_and_unpacks_to_what_it_was(client, workflows, width, fails):
    def used():
        return sum(client.memory_usage(one, samples=0) for one in client.keys(f"orchestrator:[rp]*:{run}*"))

    run = batch(workflows, width, fails=fails)
    stored, names, read, size = (
        client.hgetall(key(run)),
        client.hgetall("orchestrator:run-names"),
        everything(run),
        used(),
    )
    tidy()
    assert is_packed(run) and bool(client.keys("orchestrator:pages:*")) == (width > 100) and used() < size / 2
    assert everything(run) == read
    assert {client.ttl(one) for one in client.keys(f"*{run}*")} == {-1}
    current_engine().store.unpack(run)
    assert (client.hgetall(key(run)), client.hgetall("orchestrator:run-names")) == (stored, names)
    assert not client.keys("orchestrator:pages:*")
    tidy()
    assert not is_packed(run)
    tidy(600)
    assert is_packed(run)


@WIDTHS
def test_a_packed_run_is_retried_and_packed_again(client, workflows, width):
    run = batch(workflows, width, fails=True)
    tidy()
    record = workflows.retry({"workflowId": run}, inputs={"_pay_1": {"n": 1, "amount": 5, "__index": 1}})
    assert (record["status"], orchestrator.progress(run).completed) == ("COMPLETED", width)
    tidy()
    assert is_packed(run) and orchestrator.get_run(run) == record


@WIDTHS
def test_deleting_a_packed_run_leaves_only_its_used_id(client, workflows, width):
    run = batch(workflows, width, fails=True)
    tidy()
    assert (orchestrator.pause(run), orchestrator.cancel(run), orchestrator.delete(run)) == (False, False, True)
    assert client.keys(f"*{run}*") == [f"orchestrator:deleted:{run}".encode()]
    assert client.keys("orchestrator:run*") == [b"orchestrator:runs:indexed"]


def test_the_start_of_a_packed_run_can_be_repeated_but_not_changed(client):
    def start(given):
        return orchestrator.start_workflow.apply_async((workflow(simple("echo", n=1)), given), task_id="once")

    start({"a": 1}).get()
    tidy()
    assert start({"a": 1}).get() == {"n": 1} and is_packed("once")
    with pytest.raises(orchestrator.Refused, match="with another workflow or input"):
        start({"a": 2})


def after_each_question(monkeypatch, number, action):
    """Have something happen between two of the packer's exchanges with Redis. Returns a list that says if it has."""
    stock, asked, happened = packing._Watch.ask, count(), []

    def ask(self, *commands):
        answers = stock(self, *commands)
        if next(asked) == number:
            happened.append(action())
        return answers

    monkeypatch.setattr(packing._Watch, "ask", ask)
    return happened


@WIDTHS
@pytest.mark.parametrize("number", range(12))
def test_no_write_is_lost_at_any_point_of_packing(client, workflows, monkeypatch, width, number):
    other = workflows.run(workflow(simple("echo")))["workflowId"]
    run = batch(workflows, width // 3 + 50 * (width > 100))
    with monkeypatch.context() as patch:
        happened = after_each_question(patch, number, lambda: client.hset(key(run), "o:0#0", '"late"'))
        tidy()
    assert is_packed(other)
    tidy()
    assert is_packed(run) and len(client.keys("orchestrator:pages:*")) == (width > 100)
    assert RunReader(current_engine().store, run).get(fields.OUTPUT, "0#0") == ("late" if happened else {})


@WIDTHS
@pytest.mark.parametrize("number", [0, 1, 2, 6])
def test_a_retry_at_any_point_of_packing_goes_ahead(client, workflows, monkeypatch, width, number):
    run = batch(workflows, width, fails=True)
    with monkeypatch.context() as patch:
        happened = after_each_question(patch, number, lambda: orchestrator.retry(run))
        tidy()
    assert not (happened and is_packed(run))
    assert len((happened or [orchestrator.retry(run)])[0].get()) == width
    assert not client.keys("orchestrator:pages:*")


def test_pages_that_redis_loses_while_they_are_written_replace_nothing(client, workflows, monkeypatch):
    run = batch(workflows, 300)
    stock, read = pack.encode_index, everything(run)

    def encode_index(index):
        client.delete(*client.keys("orchestrator:pages:*"))
        return stock(index)

    monkeypatch.setattr(pack, "encode_index", encode_index)
    tidy()
    assert not is_packed(run) and everything(run) == read


def test_a_reader_goes_on_through_packing_and_unpacking_and_never_reads_a_lost_page_as_empty(client, workflows):
    run, store = batch(workflows, 300), current_engine().store
    reader = RunReader(store, run)
    entries = reader.get_many(fields.ENTRY, keys := [f"0.1.{n}#0" for n in range(300)])
    assert None not in entries
    for change in (tidy, lambda: store.unpack(run), lambda: tidy(700)):
        change()
        assert reader.get_many(fields.ENTRY, keys) == entries
    client.hdel(*client.keys("orchestrator:pages:*"), "0")
    with pytest.raises(MissingState):
        RunReader(store, run).get_many(fields.ENTRY, keys)


def test_a_run_that_is_unpacked_between_its_pack_and_its_page_is_read_all_the_same(client, workflows, monkeypatch):
    run, stock = batch(workflows, 300), run_hash._Pack.find
    tidy()

    def find(self, names, **options):
        current_engine().store.unpack(run)
        return stock(self, names, **options)

    monkeypatch.setattr(run_hash._Pack, "find", find)
    assert RunReader(current_engine().store, run).get(fields.OUTPUT, "0.1.10#0") == {"paid": 1}


def test_a_run_that_was_left_half_unpacked_is_whole_and_is_packed_again(client, workflows, monkeypatch):
    run, stock, calls = batch(workflows, 300), run_hash.RunHash._restore, count()
    read = everything(run)
    tidy()

    def restore(self, *arguments, **options):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return stock(self, *arguments, **options)

    monkeypatch.setattr(run_hash.RunHash, "_restore", restore)
    with pytest.raises(KeyboardInterrupt):
        current_engine().store.unpack(run)
    assert client.hlen(key(run)) > 100 and everything(run) == read
    tidy(700)
    tidy(700)
    assert client.hlen(key(run)) < 10 and everything(run) == read


def test_a_list_reads_no_page(client, workflows):
    run = batch(workflows, 300)
    listed = orchestrator.list_runs()
    tidy()
    client.delete(*client.keys(f"orchestrator:pages:{run}*"))
    assert orchestrator.list_runs() == listed


def test_a_damaged_pack_breaks_no_list(client, workflows):
    sound, damaged = (workflows.run(workflow(simple("echo")))["workflowId"] for _ in "ab")
    tidy()
    client.hset(key(damaged), "pack", client.hget(key(damaged), "pack")[:-9])
    assert [run["workflowId"] for run in orchestrator.list_runs()] == [sound]
    assert orchestrator.delete(damaged)


def test_the_commit_that_ended_a_run_knows_so_when_it_is_repeated_after_packing(client, workflows, monkeypatch):
    stock, replies = Transitions.commit, []

    def commit(self, request, payloads):
        if stock(self, request, payloads).has_ended:
            tidy()
        replies.append(stock(self, request, payloads))
        return replies[-1]

    monkeypatch.setattr(Transitions, "commit", commit)
    workflows.run(workflow({"name": "end", "taskReferenceName": "end", "type": "NOOP"}))
    assert until(lambda: replies)[0].has_ended


def test_runs_of_the_first_format_are_packed_and_read_the_same(client, workflows, setting):
    setting("retention_seconds", 100 * 365 * 24 * 3600)
    setting("lease_seconds", 3600)  # so long that the time between two tidyings counts for nothing
    dumps.load(client, json.loads((dumps.FOLDER / "format-1-wide.json").read_text())["keys"])
    ended = [run.decode() for run in client.zrange("orchestrator:expiring", 0, -1)]
    last_start = int(client.zrange("orchestrator:runs", -1, -1, withscores=True)[0][1])
    current_engine().connection.skew += last_start + 3_600_000 - current_engine().connection.now()
    readable = [run["workflowId"] for run in orchestrator.list_runs(limit=100) if run["workflowId"] in ended]
    read = list(map(orchestrator.get_run, readable))
    orchestrator.register(workflow(wait("w")))
    for _ in range(5):
        tidy(1200)
    assert len(ended) > 5 and all(map(is_packed, ended)) and list(map(orchestrator.get_run, readable)) == read
    assert {client.ttl(one) for run in ended for one in (key(run), f"celery-task-meta-{run}")} == {-1}
    assert [run["workflowId"] for run in orchestrator.list_runs(correlation_id="12345")] == ["numeric_correlation_id"]
    with pytest.raises(orchestrator.Refused, match="failure workflow"):
        orchestrator.retry("failure_workflow")


def test_workers_pack_a_run_and_a_task_that_ends_after_that_is_not_repeated(fleet):
    run = fleet.start(workflow(fork(work("slow", hold="go"), work("declined", fail=1, hold="fail"))))
    fleet.await_starts("slow")
    fleet.release("fail")
    fleet.finish(run)
    until(lambda: is_packed(run.id))
    fleet.release("go")
    until(lambda: not dict(fleet.client.hscan_iter(key(run.id), "x:*")))
    assert orchestrator.retry(run.id).get(timeout=30) == {"slow": {"key": "slow"}, "declined": {"key": "declined"}}
    assert fleet.starts() == {"slow": 1, "declined": 2}
