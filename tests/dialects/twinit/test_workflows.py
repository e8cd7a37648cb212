"""Twinit workflows and their scripts, on a real fleet."""

import json
import threading
from uuid import uuid4

import pytest

import orchestrator
from orchestrator import dialects
from tests.support.conductor import latest, statuses
from tests.support.fleet import ROOT
from tests.support.ports import free_port
from tests.support.twinit import fork, script, workflow
from tests.support.waiting import until

EXAMPLE = ROOT / "examples" / "twinit"


@pytest.fixture
def register(fleet, tmp_path):
    """Register a script under a new _userType, and return that."""

    def register(text):
        path = tmp_path / f"script_{uuid4().hex}.js"
        path.write_text(text)
        return orchestrator.register(path)[0]

    return register


@pytest.fixture
def run_script(fleet, register):
    """The record of a run of the script's `main`."""
    return lambda text, **params: fleet.run(workflow(script("only", "main", _userType=register(text), **params)))


def result(record):
    assert record["status"] == "COMPLETED", record["reasonForIncompletion"]
    return record["output"]["scriptOutput"]


def test_the_example_is_started_and_listed_by_its_user_type(fleet, web):
    levels = {"Lisbon": [1, 3], "Halifax": [1, 9], "Auckland": [2, 6]}
    web.routes["/tides"] = lambda request: (200, {"levels": levels[request["query"]["city"]]})
    orchestrator.register(EXAMPLE)
    sampled = orchestrator.start_workflow.delay("Three_Harbours", {})
    assert sampled.get(timeout=60)["scriptOutput"]["widest"] == "Lisbon"

    run = orchestrator.start_workflow.delay("harbour_tides", {"baseUrl": web.url})

    ranges = [{"city": "Halifax", "range": 8}, {"city": "Auckland", "range": 4}, {"city": "Lisbon", "range": 2}]
    assert run.get(timeout=60) == {"scriptOutput": {"widest": "Halifax", "harbours": ranges}}
    assert latest(fleet.record(run))["all_harbours"]["outputData"] == {}
    assert [one["workflowId"] for one in orchestrator.list_runs("harbour_tides", limit=1)] == [run.id]
    listed = json.loads(fleet.cli("list", "--workflow", "harbour_tides", "--json").stdout)
    assert [one["workflowId"] for one in listed][:2] == [run.id, sampled.id]


def test_a_javascript_literal_runs_with_its_empty_branches(fleet, tmp_path):
    path = tmp_path / "literal.json"
    path.write_text("""{ _name: 'Literal', _taskDefs: [
        { _type: "FORK_JOIN", _name: "all", _sequenceno: 1, _inputParams: {},  // may be empty
          _forkTasks: [
            [{ _type: "SCRIPT_EXECUTION", _name: "one", _sequenceno: 1, _inputParams: { _scriptName: "echo" } }],
            [ /* to come */ ],
          ] },
    ] }""")
    record = fleet.run(orchestrator.register(path)[0])
    assert (record["status"], record["output"]) == ("COMPLETED", {})
    assert statuses(record) == {"all": "COMPLETED", "one": "COMPLETED"}


def test_branches_overlap_and_the_next_task_waits_for_them_all(fleet):
    def held(key):
        return script(key, "work", key=key, hold="all")

    nested = fork("inner", [held("b")], [held("c")])
    after = script("after", "echo", keys=["${a._output.scriptOutput.key}", "${c._output.scriptOutput.key}"])
    run = fleet.start(workflow(fork("outer", [held("a")], [nested]), after))
    fleet.await_starts("a", "b", "c")
    assert "after" not in latest(fleet.record(run))
    fleet.release("all")
    assert result(fleet.finish(run)) == {"keys": ["a", "c"]}


def test_tasks_run_in_the_order_of_their_numbers(fleet):
    tasks = [script(key, "work", key=key) | {"_sequenceno": number} for key, number in [("c", 30), ("a", 1), ("b", 4)]]
    assert result(fleet.run(workflow(*tasks))) == {"key": "c"}
    assert [call["key"] for call in fleet.calls()] == ["a", "b", "c"]


def test_a_failed_task_cancels_its_siblings_and_is_not_retried(fleet, register):
    file = register("async function main(input) { await fetch(input.url).catch(() => {}); throw new Error('no data') }")
    waiting = [script("slow", "until_cancelled", key="slow"), script("never", "echo")]
    record = fleet.run(workflow(fork("both", waiting, [script("bad", "main", _userType=file)]), script("no", "echo")))
    assert (record["status"], record["reasonForIncompletion"]) == ("FAILED", "bad: Error: no data")
    assert statuses(record) == {"both": "FAILED", "slow": "CANCELED", "bad": "FAILED"}
    assert len(record["tasks"]) == 3


def test_references_keep_types_and_what_they_bring_in_stays_data(fleet):
    reads = {
        "spellings": ["${workflow._input.n}", "${workflow._inputParams.n}", "${workflow.input.n}"],
        "deep": "${first._output.scriptOutput.list[1]}",
        "text": "n=${workflow._input.n} ${first._output.scriptOutput.list}",
        "missing": "${first._output.scriptOutput.no.such}",
        "data": "${workflow._input.text}",
    }
    definition = workflow(script("first", "echo", list=[1, 2]), script("second", "echo", **reads))
    assert result(fleet.run(definition, {"n": 7, "text": "${workflow._input.n}"})) == {
        "spellings": [7, 7, 7],
        "deep": 2,
        "text": "n=7 [1,2]",
        "missing": None,
        "data": "${workflow._input.n}",
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("function main(input) { return getParams(input).n }", 10**20),
        ("const one = 1, main = async () => one; // the last line", 1),
        ("'use strict'; var main = () => null", None),
        ("const getParams = () => 'own'; async function main(input) { return getParams(input) }", "own"),
        ("async function main(input, { PlatformApi }, ctx) { return [PlatformApi, ctx] }", [{}, {}]),
        ("function start() { return 2 } function main() { return new Promise(r => setTimeout(r, 1, start())) }", 2),
    ],
)
def test_a_function_runs_however_it_is_declared(run_script, text, expected):
    assert result(run_script(text, n=10**20)) == expected


def test_a_name_that_the_script_only_mentions_is_a_celery_task(fleet, register):
    file = register("// echo\nfunction other() { const echo = 1 }")
    assert result(fleet.run(workflow(script("task", "echo", _userType=file, n=1)))) == {"n": 1}


def test_fetch_sends_and_reads_as_on_the_web(run_script, web):
    text = """async function main({ url }) {
        const json = { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify([1]) };
        const sent = await (await fetch(`${url}/a`, json)).json();
        const form = await (await fetch(url, { method: "POST", body: new URLSearchParams({ a: "1&b=2" }) })).json();
        const gone = await fetch(`${url}/status/404`);
        return [sent.method, sent.body, form.body, form.headers["content-type"],
                gone.ok, gone.status, gone.statusText, gone.headers.get("CONTENT-type"), await gone.text()];
    }"""
    assert result(run_script(text, url=web.url)) == [
        *("PUT", [1], "a=1%26b%3D2", "application/x-www-form-urlencoded"),
        *(False, 404, "Not Found", "application/json", '{"status": 404}'),
    ]


def test_a_slow_fetch_holds_up_no_other(run_script, web):
    """The first request is answered only once the second has been, and a third has followed that."""
    third = threading.Event()
    web.routes["/first"] = lambda request: (200, third.wait(20))
    web.routes["/third"] = lambda request: (200, third.set())
    text = """async function main({ url }) {
        const [first] = await Promise.all([fetch(`${url}/first`), fetch(url).then(() => fetch(`${url}/third`))]);
        return first.json();
    }"""
    assert result(run_script(text, url=web.url)) is True


def test_a_network_error_and_an_abort_reject_the_promise(run_script, web):
    answer = threading.Event()
    web.routes["/slow"] = lambda request: (200, answer.wait(20))
    text = """const main = ({ closed, slow }) => Promise.all(
        [fetch(closed), fetch(slow, { signal: AbortSignal.timeout(10) })].map((reply) => reply.catch(String)))"""
    refused, aborted = result(run_script(text, closed=f"http://127.0.0.1:{free_port()}", slow=f"{web.url}/slow"))
    answer.set()
    assert refused.startswith("TypeError: fetch failed") and "refused" in refused
    assert aborted.startswith("TimeoutError")


def test_a_fetch_that_is_not_awaited_is_still_sent(run_script, web):
    assert result(run_script("function main({ url }) { fetch(`${url}/sent`); return 1 }", url=web.url)) == 1
    assert [request["path"] for request in web.requests] == ["/sent"]


def test_the_timeout_is_the_deadline_of_the_run(fleet, register):
    file = register("const main = () => new Promise((resolve) => setTimeout(resolve, 1e9))")
    record = fleet.run(workflow(script("sleeper", "main", _userType=file), _timeoutSeconds=0.3))
    assert record["status"] == "TIMED_OUT"


def test_a_cancelled_script_sends_nothing_more(fleet, register, web):
    cancelled = threading.Event()
    web.routes["/poll"] = lambda request: (200, cancelled.wait(20))
    file = register("async function main({ url }) { while (true) await fetch(url) }")
    run = fleet.start(workflow(script("poller", "main", _userType=file, url=f"{web.url}/poll")))
    until(lambda: web.requests)
    orchestrator.cancel(run.id)
    cancelled.set()
    until(lambda: "the script was stopped" in str(fleet.record(run)))
    assert len(web.requests) == 1


@pytest.mark.parametrize(
    ("is_registered", "words"),
    [(True, "no such function either; did you mean 'readTides'?"), (False, "register tidal.js")],
)
def test_a_name_that_is_neither_a_function_nor_a_task_says_so(fleet, register, is_registered, words):
    file = register("async function readTides() {}") if is_registered else "tidal"
    assert words in fleet.run(workflow(script("read", "readTide", _userType=file)))["reasonForIncompletion"]


def problems(definition):
    with pytest.raises(orchestrator.InvalidDefinition) as refused:
        dialects.load([definition])
    return [str(problem) for problem in refused.value.problems]


def in_a_branch(*numbers):
    tasks = [script(f"t{index}", "echo") | {"_sequenceno": number} for index, number in enumerate(numbers)]
    return workflow(fork("all", tasks))


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        (workflow(fork("all", [script("a", "echo")]) | {"_inputParams": None}), "'all' needs _inputParams; add"),
        (in_a_branch(1, None), "_taskDefs[0]._forkTasks[0][1]: 't1' needs a _sequenceno; number the tasks of each"),
        (in_a_branch(3, 2), "'t1' starts its branch with _sequenceno 2"),
        (in_a_branch(1, 1), "'t0' and 't1' share _sequenceno 1"),
        (workflow(fork("all")), "needs _forkTasks"),
        (workflow(fork("all") | {"_forkTasks": [script("a", "echo")]}), "a branch is a list of tasks"),
        (workflow(fork("all", [script("a", "echo")], [script("a", "echo")])), "'a' is used twice"),
        (workflow(script("workflow", "echo")), "another name"),
        (workflow(script("a", "echo") | {"_type": "REST_CONNECTOR"}), "we do not run the type 'REST_CONNECTOR' of 'a'"),
        (workflow(script("a", "echo") | {"_type": "FORKJOIN"}), "did you mean 'FORK_JOIN'?"),
        (workflow(script("a", None, scriptName="f")), "needs a _scriptName"),
        (workflow(script("store", "echo"), script("b", "echo", x="${stor._output}")), "did you mean 'store'?"),
        (workflow(script("a", "echo"), _name="two words"), "write 'two_words'"),
        (workflow(), "_taskDefs"),
    ],
)
def test_a_refusal_says_what_to_fix(definition, words):
    (problem,) = problems(definition)
    assert words in problem


def test_nesting_has_a_limit(setting):
    setting("max_nesting", 2)
    (problem,) = problems(workflow(fork("a", [fork("b", [fork("c", [script("d", "echo")])])])))
    assert "limit" in problem


def test_references_that_find_nothing_are_pointed_out():
    branches = [script("a", "echo"), script("a2", "echo", fine="${a._output}")], [script("b", "echo", x="${a._output}")]
    last = script("last", "echo", through="${all.a._output}", plain="${a.output}", fine="${b._output}")
    (loaded,) = dialects.load([workflow(fork("all", *branches), last)])
    assert [cause for _, cause in loaded.plan.warnings] == [
        "'a' is not sure to have ended when this task starts",
        "a fork does not hold the outputs of its tasks; write ${a._output.scriptOutput}",
        "${a.output} finds nothing; after 'a' comes _output",
    ]
