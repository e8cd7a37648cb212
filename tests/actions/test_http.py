"""HTTP steps, and what may be written into a URL."""

import threading

import pytest

from orchestrator.actions import addresses, http, urls
from orchestrator.plan import Fault
from tests.support.conductor import fan_out, latest, task, workflow
from tests.support.ports import free_port
from tests.support.web import serving


def test_a_request_may_be_flat_or_under_http_request(fleet, web):
    flat = task("HTTP", "flat", {"uri": f"{web.url}/users/3"})
    asked = {
        "uri": f"{web.url}/echo",
        "method": "post",
        "headers": {"X-N": 3, "X-No": None},
        "body": {"who": "${flat.output.response.body.name}"},
    }
    response = fleet.run(workflow(flat, task("HTTP", "nested", {"http_request": asked})))["output"]["response"]
    sent = response["body"]
    assert (response["statusCode"], response["headers"]["Content-Type"]) == (200, ["application/json"])
    assert (sent["method"], sent["body"], sent["headers"]["x-n"]) == ("POST", {"who": "User 3"}, "3")
    assert "x-no" not in sent["headers"]


def test_twenty_calls_are_under_way_at_once(fleet, web):
    together = threading.Barrier(20, timeout=20)
    web.routes["/meet"] = lambda request: (200, together.wait())
    items = [{"uri": f"{web.url}/meet", "readTimeOut": "30000"}] * 20
    assert fleet.run(workflow(fan_out("HTTP", items)))["status"] == "COMPLETED"


def test_failures_name_the_request_without_its_query(fleet, web):
    closed = f"http://127.0.0.1:{free_port()}/pay"
    calls = [
        task("HTTP", "closed", {"uri": f"{closed}?token=t0ken"}, optional=True),
        task("HTTP", "gone", {"uri": f"{web.url}/status/404"}),
    ]
    tasks = latest(fleet.run(workflow(calls)))
    assert tasks["closed"]["reasonForIncompletion"].startswith(f"GET {closed} failed: ")
    assert (
        "refused" in tasks["closed"]["reasonForIncompletion"]
        and "t0ken" not in tasks["closed"]["reasonForIncompletion"]
    )
    assert "answered 404 Not Found" in tasks["gone"]["outputData"]["response"]


def test_connections_are_reused_and_cookies_are_not(web):
    web.routes["/login"] = lambda request: (200, {}, {"Set-Cookie": "session=1"})
    for path in ("login", "next"):
        http.send(http.Request(url=f"{web.url}/{path}"))
    assert len({request["port"] for request in web.requests}) == 1
    assert "cookie" not in web.requests[1]["headers"]


def test_a_line_break_in_a_header_is_refused(web):
    with pytest.raises(Fault, match="line break"):
        http.send(http.Request(url=web.url, headers={"X-Note": "a\r\nX-Admin: 1"}))
    assert not web.requests


@pytest.mark.parametrize(
    ("template", "value", "url"),
    [
        ("{}/users", "https://a.example/v1", "https://a.example/v1/users"),
        ("https://a.example/?q={}&fixed=a%26b", "x&y=1 #é", "https://a.example/?q=x%26y%3D1%20%23%C3%A9&fixed=a%26b"),
        ("https://a.example/?{}", "x=1&y=2#z", "https://a.example/?x=1&y=2%23z"),
        ("https://a.example/files/{}", "a/b?c#d%2e", "https://a.example/files/a/b%3Fc%23d%252e"),
        ("https://a.example/files/{}", "v1..2", "https://a.example/files/v1..2"),
        ("https://{}/x", "a.example:8080", "https://a.example:8080/x"),
        ("https://a.example{}", "@b.example", "https://a.example%40b.example"),
    ],
)
def test_a_value_is_escaped_for_its_part_of_a_url(template, value, url):
    before, after = template.split("{}")
    assert urls.fill([(before, False), (value, True), (after, False)]) == url


@pytest.mark.parametrize(("before", "value"), [("/files/", ".."), ("/files/", "a/../../admin"), ("/files/.", ".")])
def test_a_value_cannot_climb_out_of_its_path(before, value):
    with pytest.raises(Fault, match=r"'\.\.'"):
        urls.fill([(f"https://a.example{before}", False), (value, True), ("/x", False)])


@pytest.mark.parametrize(
    "address",
    [
        "169.254.169.254",
        "fe80::1%eth0",
        "::ffff:169.254.169.254",
        "64:ff9b::a9fe:a9fe",
        "fd00:ec2::254",
        "100.100.100.200",
    ],
)
def test_a_link_local_address_is_refused_unless_allowed(address, setting):
    with pytest.raises(Fault, match="ORCHESTRATOR_ALLOW_LINK_LOCAL"):
        addresses.guard("host", address)
    setting("allow_link_local", True)
    addresses.guard("host", address)


def test_ordinary_addresses_are_allowed():
    assert not any(map(addresses.is_forbidden, ["127.0.0.1", "10.0.0.1", "::1", "192.0.2.1"]))


def test_the_guard_sees_where_a_redirect_leads(web, monkeypatch):
    """With another loopback address standing in for a forbidden one."""
    monkeypatch.setattr(addresses, "is_forbidden", lambda address: address == "127.0.0.2")
    web.routes["/away"] = lambda request: (302, {}, {"Location": f"http://127.0.0.2:{web.server_port}/"})
    web.routes["/home"] = lambda request: (302, {}, {"Location": "/users/1"})
    assert http.send(http.Request(url=f"{web.url}/home")).body["id"] == 1
    with pytest.raises(Fault, match=r"127\.0\.0\.2 is a link-local"):
        http.send(http.Request(url=f"{web.url}/away"))


def test_a_redirect_to_another_host_leaves_credentials_behind(web):
    headers = {"authorization": "Bearer a", "x-api-key": "b", "private-token": "c", "idempotency-key": "d"}
    with serving() as other:
        for target, kept in [(web.url, set(headers)), (other.url, {"idempotency-key"})]:
            web.routes["/old"] = lambda request, target=target: (307, {}, {"Location": f"{target}/new"})
            received = http.send(http.Request(url=f"{web.url}/old", headers=headers)).body["headers"]
            assert received.keys() & headers.keys() == kept


def test_a_redirect_that_is_not_followed_keeps_its_body(web):
    web.routes["/old"] = lambda request: (302, {"moved": True}, {"Location": "/users/1"})
    response = http.send(http.Request(url=f"{web.url}/old", follow_redirects=False))
    assert (response.status, response.body, len(web.requests)) == (302, {"moved": True}, 1)


def test_a_redirects_body_is_within_the_size_limit_or_is_not_read(web, setting):
    setting("max_value_bytes", 1000)
    web.routes["/old"] = lambda request: (302, "x" * 2000, {"Location": "/users/1"})
    assert http.send(http.Request(url=f"{web.url}/old")).body["id"] == 1
    with pytest.raises(Fault, match="MAX_VALUE_BYTES"):
        http.send(http.Request(url=f"{web.url}/old", follow_redirects=False))


def test_the_proxy_is_chosen_for_each_hop_and_alone_sees_its_credentials(web, monkeypatch):
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//ann:pw@"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        web.routes["/first"] = lambda request: (302, {}, {"Location": f"http://localhost:{web.server_port}/second"})
        proxy.routes["/second"] = lambda request: (302, {}, {"Location": f"{web.url}/third"})
        http.send(http.Request(url=f"{web.url}/first"))

    def seen_by(server):
        return [(one["path"], one["headers"].get("proxy-authorization")) for one in server.requests]

    assert seen_by(web) == [("/first", None), ("/third", None)]
    assert seen_by(proxy) == [("/second", "Basic YW5uOnB3")]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (" 120 ", 120),
        ("1.5", 1.5),
        ("9" * 5000, 86400),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 86400),
        (f"Fri, 31 Dec {'9' * 30} 23:59:59 GMT", 0),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        *((odd, 0) for odd in ("-5", "nan", "inf", "²", "soon", "")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_retry_after_is_between_nothing_and_a_day(header, seconds):
    assert http.Response(headers={"Retry-After": [header]}).retry_after == seconds


def test_a_value_stays_a_value_in_the_url_of_a_forked_request(workflows):
    shop = workflows.http("*", {})
    workflows.run(workflow(fan_out("HTTP", [{"uri": "http://shop.test/?q=${workflow.input.q}"}])), {"q": "a&b=1"})
    assert [request.url for request in shop.calls] == ["http://shop.test/?q=a%26b%3D1"]
