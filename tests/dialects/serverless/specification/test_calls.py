"""HTTP, secrets, functions and child workflows under the specification."""

import json
from base64 import b64encode

import pytest

import orchestrator
from tests.conftest import WORKER_ENV
from tests.support.conductor import latest, statuses
from tests.support.serverless import assign, call, do, get, output, reason, specification, zigflow

SECRET = WORKER_ENV["CONDUCTOR_SECRET_API_KEY"]


def basic(credentials):
    return f"Basic {b64encode(credentials.encode()).decode()}"


def stored(fleet, record):
    """Everything that Redis holds of a run."""
    values = fleet.client.hvals(fleet.keep_unpacked(record["workflowId"]))
    assert values
    return b"".join(values).decode()


def test_a_request_is_made_of_its_evaluated_parts(fleet, web):
    parts = {"method": "post", "headers": {"X-N": "${ .n }"}, "query": "${ {n} }", "body": {"n": "${ .n + 1 }"}}
    sent = output(fleet, specification(send=get('${ .base + "/echo" }', **parts)), {"base": web.url, "n": 1})
    assert (sent["method"], sent["headers"]["x-n"], sent["query"], sent["body"]) == ("POST", "1", {"n": "1"}, {"n": 2})


def test_values_in_a_uri_template_stay_values(fleet, web):
    definition = specification(send=get({"uri": "{base}/a/{path}/{missing}?q={q}&on={on}"}))
    sent = output(fleet, definition, {"base": web.url, "path": "x?y#z/@:é", "q": "1&admin={on}", "on": True})
    assert (sent["path"], sent["query"]) == ("/a/x%3Fy%23z%2F%40%3A%C3%A9/", {"q": "1&admin={on}", "on": "true"})
    for dots in (".", ".."):
        assert "may not add '..'" in reason(fleet, definition, {"base": web.url, "path": dots})
    assert "{q} in the URI should be text" in reason(fleet, definition, {"base": web.url, "q": [1]})


def test_a_host_in_a_uri_template_may_have_a_port(fleet, web):
    definition = specification(send=get("http://{host}/echo?{pair}"))
    sent = output(fleet, definition, {"host": web.url.removeprefix("http://"), "pair": "a=1&b=2"})
    assert sent["path"] == "/echo"
    assert "b" not in sent["query"]


@pytest.mark.parametrize(
    ("declared", "body", "expected", "in_zigflow"),
    [
        ("image/png", b"\x89PNG\xff", "iVBOR/8=", "iVBOR/8="),
        ("", b"\xff\xfe", "//4=", "//4="),
        ("application/octet-stream", b"123", "MTIz", 123),
        ("", b"[1]", [1], [1]),
        ("application/problem+json; charset=utf-8", b"[1]", [1], [1]),
        ("application/xml", b"<a/>", "<a/>", "<a/>"),
        ("text/plain; charset=latin-1", b"caf\xe9", "café", "café"),
        ("image/png", b"", None, ""),
    ],
)
def test_binary_content_is_base64(fleet, web, declared, body, expected, in_zigflow):
    web.routes["/file"] = lambda request: (200, body, {"Content-Type": declared})
    read = get(f"{web.url}/file", output="response")
    assert output(fleet, specification(read=read))["content"] == expected
    assert output(fleet, zigflow(read=read))["content"] == in_zigflow


def test_a_call_gives_its_content_raw_body_or_whole_response(fleet, web):
    web.routes["/text"] = lambda request: (201, b"hello", {"Content-Type": "text/plain"})
    url = f"{web.url}/text"
    assert output(fleet, specification(read=get(url))) == "hello"
    assert output(fleet, specification(read=get(url, output="raw"))) == "aGVsbG8="
    whole = output(fleet, specification(read=get(url, output="response", headers={"Authorization": "Bearer abc"})))
    assert whole.pop("headers")["Content-Type"] == "text/plain"
    request = {"method": "GET", "uri": url, "headers": {"Authorization": "***"}}
    assert whole == {"request": request, "statusCode": 201, "content": "hello"}


def test_a_redirect_is_an_error_unless_it_is_allowed_and_nothing_is_retried(fleet, web):
    web.routes["/moved"] = lambda request: (302, {"see": 1}, {"Location": "/users/1"})
    assert "answered 302" in reason(fleet, specification(read=get(f"{web.url}/moved")))
    allowed = get(f"{web.url}/moved", redirect=True, output="response")
    response = output(fleet, specification(read=allowed))
    assert (response["statusCode"], response["content"]) == (302, {"see": 1})
    assert "answered 503" in reason(fleet, specification(read=get(f"{web.url}/status/503")))
    assert [request["path"] for request in web.requests] == ["/moved", "/moved", "/status/503"]


@pytest.mark.parametrize(
    ("user_info", "authentication", "header"),
    [
        ("", {"basic": {"username": "${ .user }", "password": "pässword"}}, basic("ada:pässword")),
        ("", {"use": "shared"}, "Bearer shared-token"),
        ("ada:p%40ss@", None, basic("ada:p@ss")),
    ],
)
def test_credentials_are_sent_and_not_shown(fleet, web, user_info, authentication, header):
    endpoint = {"uri": web.url.replace("//", f"//{user_info}") + "/users/1", "authentication": authentication}
    definition = specification(read=get(endpoint))
    definition["use"] = {"authentications": {"shared": {"bearer": {"token": "shared-token"}}}}
    given = latest(fleet.run(definition, {"user": "ada"}))["read"]["inputData"]
    assert web.requests[0]["headers"]["authorization"] == header
    assert (given["uri"], given["headers"]) == (f"{web.url}/users/1", {"Authorization": "***"})


@pytest.mark.parametrize(
    ("authentication", "header"),
    [
        ({"bearer": {"token": "${ $secrets.API_KEY }"}}, f"Bearer {SECRET}"),
        ({"bearer": {"use": "API_KEY"}}, f"Bearer {SECRET}"),
        ({"basic": {"username": "ada", "password": '${ $secrets["API_KEY"] }'}}, basic(f"ada:{SECRET}")),
    ],
)
def test_a_secret_is_sent_and_never_stored_even_if_it_is_echoed(fleet, web, authentication, header):
    read = get({"uri": f"{web.url}/echo", "authentication": authentication})
    record = fleet.run(specification(read=read | {"export": {"as": "{scheme: $authorization.scheme}"}}))
    assert (record["status"], web.requests[0]["headers"]["authorization"]) == ("COMPLETED", header)
    assert header.split()[1] not in stored(fleet, record) + json.dumps(record)


def test_a_worker_task_gets_a_secret_and_a_failure_does_not_quote_it(fleet):
    assert output(fleet, specification(use=call("count", parts="${ $secrets.API_KEY }"))) == {"count": len(SECRET)}
    assert "needs CONDUCTOR_SECRET_PRIVATE" in reason(fleet, specification(use=call("echo", a="${ $secrets.PRIVATE }")))
    quoting = call("echo", a="${ $secrets.API_KEY | if length > 3 then error(.[:8]) end }")
    assert SECRET[:8] not in reason(fleet, specification(use=quoting))


def test_jq_sees_no_environment(fleet):
    assert output(fleet, specification(look=assign(seen="${ [env, $ENV] }"))) == {"seen": [{}, {}]}
    assert output(fleet, specification(look=assign(seen="${ $ENV.PRIVATE }"))) == {"seen": None}


def test_a_function_runs_in_place_with_its_arguments_as_input(fleet):
    functions = {
        "double": assign(n="${ .n * 2 }") | {"export": {"as": "{last: .n}"}},
        "twice": do(once={"call": "double"}, again={"call": "double"}),
    }
    first = call("twice", n="${ .start }") | {"output": {"as": "{n, given: $input, context: $context}"}}
    record = fleet.run(specification(first=first) | {"use": {"functions": functions}}, {"start": 3})
    assert record["output"] == {"n": 12, "given": {"start": 3}, "context": {"last": 12}}
    assert list(statuses(record)) == ["once", "again"]


def test_a_misspelt_function_is_suggested_when_no_worker_has_the_task(fleet):
    definition = specification(first={"call": "dubble"}) | {"use": {"functions": {"double": assign()}}}
    assert "did you mean 'double'?" in reason(fleet, definition)


def test_a_child_is_picked_by_version_and_its_end_does_not_end_the_parent(fleet):
    for version in ("1.2.0", "1.10.0"):
        child = specification("sw-child", answer=assign(version=version, given="${ . }") | {"then": "end"})
        child["document"]["version"] = version
        orchestrator.register(child)
    pinned = {"run": {"workflow": {"namespace": "tests", "name": "sw-child", "version": "1.2.0", "input": "${ .n }"}}}
    newest = {"run": {"workflow": {"namespace": "tests", "name": "sw-child", "version": "latest"}}}
    assert output(fleet, specification(pinned=pinned, newest=newest), {"n": 1}) == {
        "version": "1.10.0",
        "given": {"version": "1.2.0", "given": 1},
    }


def test_a_child_that_is_not_awaited_outlives_its_parent(fleet):
    orchestrator.register(specification("sw-detached", hold=call("work", key="${ .key }", hold="child")))
    start = {"run": {"await": False, "workflow": {"name": "sw-detached", "input": {"key": "child"}}}}
    record = fleet.run(specification(start=start), {"n": 1})
    assert record["output"] == {"n": 1}
    fleet.release("child")
    child = fleet.app.AsyncResult(latest(record)["start"]["outputData"]["workflowId"])
    assert child.get(timeout=60) == {"key": "child"}
