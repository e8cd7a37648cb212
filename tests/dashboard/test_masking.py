"""No page or download shows a credential, and a run is shown as far as what is stored of it allows."""

import json
import re

import pytest

import orchestrator
from orchestrator.api import current_engine
from orchestrator.dashboard.views import run as run_view
from orchestrator.engine.records import open_history
from orchestrator.plan.source import decode_source
from orchestrator.record import Cause
from tests.support.conductor import defined, fan_out, fork, latest, simple, task, wait, work, workflow
from tests.support.dashboard import Dashboard
from tests.support.fleet import Fleet
from tests.support.waiting import until

DECLINED = "Declined at authorization: insufficient funds"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("masking")) as fleet:
        fleet.site = Dashboard(fleet)
        fleet.start_worker("threads", 4)
        yield fleet.use()


def everything(fleet, run_id):
    """The list of runs, and all that a run's page leads to."""
    found, pending = {"/runs": fleet.site.get("/runs").text}, [f"/runs/{run_id}"]
    while pending:
        if (path := pending.pop()) not in found:
            answer = fleet.site.get(path)
            assert answer.ok, (path, answer.text)
            found[path] = answer.text
            pending += re.findall(r'href="(/runs/[^"]+)"', answer.text)
    return found


def holding(pages, text):
    return [path for path, page in pages.items() if text in page]


def test_a_credential_is_on_no_page_and_the_rest_of_an_error_is_whole(fleet):
    steps = (
        simple("echo", "login", headers={"Authorization": 'OAuth oauth_token="SECRET"'}),
        simple("echo", "relay", note="sent SECRET", card="${workflow.input._masked.card}"),
        defined(simple("boom", message=f"{DECLINED} for SECRET")),
    )
    run_id = fleet.run(workflow(*steps), {"_masked": {"card": 4242424242}})["workflowId"]
    pages = everything(fleet, run_id)
    assert holding(pages, "SECRET") == holding(pages, "4242424242") == []
    assert {"/runs", f"/runs/{run_id}", f"/runs/{run_id}/data"} < set(holding(pages, f"{DECLINED} for ***"))
    assert json.loads(pages[f"/runs/{run_id}/tasks/0%231?download=output"]) == {"note": "sent ***", "card": "***"}


def test_a_credential_in_a_value_too_large_to_preview_is_masked_before_any_cut(fleet):
    token = "zq" * 400
    given = {"filler": "x" * 100_000, "headers": {"X-Api-Key": token}}
    steps = [simple("echo", f"e{n}", text="y" * n + "${workflow.input.headers.X-Api-Key}") for n in (190, 19_960)]
    assert holding(everything(fleet, fleet.run(workflow(*steps), given)["workflowId"]), "zq") == []


def test_failures_that_differ_only_in_a_credential_are_one_group(fleet):
    login = simple("echo", "login", Cookie="sid=s3ssion-${workflow.input.__index}")
    failing = defined(simple("boom", message="bad s3ssion-${workflow.input.__index}"))
    orchestrator.register(workflow(login, failing, name="visit"))
    run_id = fleet.run(workflow(fan_out(workflow="visit", failFast=False)), {"items": [{}] * 40})["workflowId"]
    page = fleet.site.get(f"/runs/{run_id}").text
    assert "s3ssion" not in page
    assert "<b>40 &times;</b>" in page


def test_a_runs_page_reads_as_much_of_a_wide_fork_as_of_a_wider_one(fleet):
    def bytes_read(width):
        items = [{"Authorization": f"Bearer t0ken-{n}"} for n in range(width)]
        run_id = fleet.run(workflow(fan_out("echo")), {"items": items})["workflowId"]
        run_view.run(current_engine(), run_id, None)
        connection, sizes = current_engine().connection, []

        def command(*words, **options):
            found = type(connection).command(connection, *words, **options)
            sizes.append(len(repr(found)))
            return found

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(connection, "command", command)
            run_view.run(current_engine(), run_id, None)
        return sum(sizes)

    assert bytes_read(1000) < 1.1 * bytes_read(200)


def stored_under_another_definition(fleet, run_id, change):
    """Point a run at a changed copy of its definition, of which no process has a plan yet."""
    key = f"orchestrator:run:{run_id}"
    old = json.loads(fleet.client.hget(key, "w:"))["plan"].encode()
    new = old[::-1]
    stored = {field.replace(old, new): value.replace(old, new) for field, value in fleet.client.hgetall(key).items()}
    source = decode_source(stored.pop(b"d:" + new))
    fleet.client.hset(key, mapping=stored | ({b"d:" + new: change(source).encode()} if change else {}))


def refused(source):
    return type(source)(source.dialect, source.document | {"tasks": "none"}, source.entry, source.layout)


def changed(source):
    tasks = [simple("echo", "new"), *source.document["tasks"]]
    return type(source)(source.dialect, source.document | {"tasks": tasks}, source.entry, source.layout)


@pytest.mark.parametrize("change", [refused, changed])
def test_a_run_whose_plan_cannot_be_built_shows_what_is_stored(fleet, change):
    steps = (
        task("SET_VARIABLE", "keep", {"kept": "${workflow.input.pin}", "n": 1}),
        fork(simple("echo", "a", to="ada"), simple("echo", "b")),
        fork(work("c", hold=change.__name__), wait("d"), ref="later"),
    )
    run_id = fleet.start(workflow(*steps, maskedFields=["pin"], variables={"first": 0}), {"pin": "p1n-c0de"}).id
    until(lambda: latest(fleet.record(run_id)).get("d", {}).get("status") == "IN_PROGRESS")
    stored_under_another_definition(fleet, run_id, change)
    record = fleet.record(run_id)
    assert (record["input"], record["variables"]) == ({"pin": "***"}, {"kept": "***", "n": 1})
    assert latest(record)["a"]["outputData"] == {"to": "ada"}
    assert "outputData" not in latest(record)["fork_join"]
    pages = everything(fleet, run_id)
    assert holding(pages, "p1n-c0de") == []
    assert holding(pages, "can no longer put it together")
    assert "c" not in latest(record), "only the plan knows a branch's first step before it ends"
    assert "fork_join" in fleet.cli("show", run_id).stderr
    fleet.release(change.__name__)


@pytest.mark.parametrize("keeps_keys", [True, False])
def test_a_run_whose_definition_is_gone_does_not_show_its_masked_fields(fleet, keeps_keys):
    failing = defined(simple("boom", message="bad ${workflow.input.pin}"))
    run_id = fleet.run(workflow(failing, maskedFields=["pin"]), {"pin": "p1n-c0de", "to": "ada"})["workflowId"]
    stored_under_another_definition(fleet, run_id, None)
    if not keeps_keys:
        header = json.loads(fleet.client.hget(f"orchestrator:run:{run_id}", "w:"))
        del header["masked_keys"]
        fleet.client.hset(f"orchestrator:run:{run_id}", "w:", json.dumps(header | {"started": header["started"] - 1}))
    assert fleet.record(run_id)["input"] == ({"pin": "***", "to": "ada"} if keeps_keys else "***")
    assert "p1n-c0de" not in str(fleet.record(run_id))
    assert holding(everything(fleet, run_id), "p1n-c0de") == []


def test_a_run_that_an_earlier_release_stored_oddly_has_its_pages(fleet):
    run_id = fleet.start(workflow(wait("long", "1h"))).id
    until(lambda: [one.cause for one in open_history(current_engine(), run_id).waiting_for()] == [Cause.TIMER])
    key = f"orchestrator:run:{run_id}"
    for field, odd in (("w:", {"correlation_id": 12345}), ("l:0", {"wake": 2.6e14, "at": "0.1"})):
        fleet.client.hset(key, field, json.dumps(json.loads(fleet.client.hget(key, field)) | odd))
    page = everything(fleet, run_id)[f"/runs/{run_id}"]
    assert "<dd>12345</dd>" in page
    assert 'waiting until <time datetime="5138-' in page


def test_an_unreadable_run_is_named_and_breaks_no_list(fleet):
    orchestrator.register(workflow(simple("echo"), name="listed"))
    for run_id in ("listed-sound", "listed-broken"):
        fleet.finish(fleet.start("listed", task_id=run_id))
    fleet.client.hset("orchestrator:run:listed-broken", "w:", '{"name": 7}')
    for path in ("/runs", "/runs?id=listed"):
        assert "listed-sound" in fleet.site.get(path).text
    assert fleet.site.get("/workflows").ok
    assert "cannot be read" in fleet.site.get("/runs/listed-broken").text
