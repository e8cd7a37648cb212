"""An HTTP step that is no longer wanted gives its slot back, but not before a late answer has had its chance."""

import ssl
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import trustme

import orchestrator
from orchestrator.actions import cancellation, http, watchdog
from orchestrator.plan import Fault
from tests.support.conductor import task, workflow
from tests.support.waiting import until
from tests.support.web import dripping

BODY = b"HTTP/1.1 200 OK\r\n\r\n"
TLS_RECORD = b"\x16\x03\x03\x3f\xff"


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(watchdog, "_TICK_SECONDS", 0.05)
    watchdog._watchdog.cache_clear()


@contextmanager
def step(is_cancelled):
    token = cancellation.current.set(SimpleNamespace(run_id="run", step="call", secrets=[], is_cancelled=is_cancelled))
    try:
        yield
    finally:
        cancellation.current.reset(token)


def assert_given_up(url, **options):
    with step(lambda: True), pytest.raises(Fault, match="was given up"):
        http.send(http.Request(url=url, connect_timeout=0, read_timeout=0, **options))


@pytest.mark.parametrize(
    ("scheme", "opening"),
    [
        ("http", b"HTTP/1.1 200 "),
        ("http", b"HTTP/1.1 200 OK\r\nX-Slow: "),
        ("http", BODY),
        ("http", b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n"),
        ("http", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        ("https", TLS_RECORD),
    ],
)
def test_an_endless_answer_is_given_up(scheme, opening):
    with dripping(opening) as server:
        assert_given_up(f"{scheme}://{server.address}/")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_endless_answer_from_a_proxy_is_given_up(monkeypatch, scheme):
    with dripping(b"HTTP/1.1 200 ") as proxy:
        monkeypatch.setenv(f"{scheme}_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("no_proxy", "")
        assert_given_up(f"{scheme}://{proxy.address}/")


def test_an_endless_body_over_tls_is_given_up(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with dripping(BODY) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        assert_given_up(f"https://{server.address}/")
        assert server.asked.is_set()


def test_a_silent_server_on_a_reused_connection_is_given_up_if_there_is_no_read_timeout(web, monkeypatch):
    monkeypatch.setattr(watchdog, "_DEFAULT_SILENCE_SECONDS", 0.1)
    done = threading.Event()
    web.routes["/never"] = lambda request: (200, done.wait(20))
    http.send(http.Request(url=web.url))
    assert_given_up(f"{web.url}/never")
    done.set()
    assert len({request["port"] for request in web.requests}) == 1


def test_a_silent_server_has_its_read_timeout_to_answer(web, monkeypatch):
    ticks, tick = [], watchdog.Exchange.tick
    monkeypatch.setattr(watchdog.Exchange, "tick", lambda self: ticks.append(tick(self)))
    web.routes["/pay"] = lambda request: (200, until(lambda: len(ticks) > 2 * watchdog._GRACE_TICKS))
    with step(lambda: True):
        assert http.send(http.Request(url=f"{web.url}/pay")).body is True


def test_a_total_timeout_ends_an_answer_that_is_still_wanted():
    with dripping(BODY) as server, pytest.raises(Fault, match=r"/ timed out$"):
        http.send(http.Request(url=f"http://{server.address}/", total_timeout=0.1))


def test_a_quick_request_asks_nothing(web, monkeypatch):
    monkeypatch.setattr(watchdog, "_TICK_SECONDS", 30)
    asked = []
    with step(lambda: asked.append(1)):
        assert http.send(http.Request(url=web.url)).status == 200
    assert not asked


def test_a_wanted_answer_may_take_its_time_even_while_redis_is_away():
    answers = [ConnectionError(), *[False] * 10]

    def is_cancelled():
        if not answers:
            server.closing.set()
        elif error := answers.pop(0):
            raise error
        return False

    with dripping(BODY) as server, step(is_cancelled):
        assert http.send(http.Request(url=f"http://{server.address}/")).content.startswith(b"000")


@pytest.mark.parametrize("pool", ["prefork", "threads", "gevent"])
def test_a_cancelled_step_frees_its_slot(bare_fleet, web, pool):
    fleet = bare_fleet.use()
    fleet.start_worker(pool, 1)
    with dripping(BODY) as server:
        run = fleet.start(workflow(task("HTTP", "get", {"uri": f"http://{server.address}/"})))
        assert server.asked.wait(20)
        orchestrator.cancel(run.id)
        following = fleet.start(workflow(task("HTTP", "next", {"uri": web.url})))
        assert fleet.finish(following, 20)["status"] == "COMPLETED"


def test_a_late_answer_is_kept_so_that_a_retry_does_not_pay_again(fleet, web):
    late = threading.Event()
    web.routes["/pay"] = lambda request: (200, {"paid": late.wait(20)})
    call = task("HTTP", "pay", {"uri": f"{web.url}/pay", "method": "POST", "readTimeOut": 30000})
    run = fleet.start(workflow(call | {"taskDefinition": {"name": "pay", "retryCount": 0, "timeoutSeconds": 3}}))
    assert fleet.finish(run)["status"] == "TIMED_OUT"
    threading.Timer(2.5, late.set).start()  # by when the worker's watchdog has asked
    until(lambda: "paid" in str(fleet.record(run)))
    orchestrator.retry(run.id)
    assert (fleet.finish(run)["status"], len(web.requests)) == ("COMPLETED", 1)


@pytest.mark.parametrize(("method", "status"), [("POST", 307), ("PUT", 308), ("GET", 302)])
def test_a_cancelled_step_follows_no_redirect(web, method, status):
    web.routes["/old"] = lambda request: (status, {}, {"Location": "/pay"})
    assert_given_up(f"{web.url}/old", method=method)
    assert [request["path"] for request in web.requests] == ["/old"]


def test_but_it_fetches_the_outcome_of_a_post_that_has_done_its_work(web):
    web.routes["/pay"] = lambda request: (303, {}, {"Location": "/receipt"})
    with step(lambda: True):
        answer = http.send(http.Request(url=f"{web.url}/pay", method="POST")).body
    assert (answer["method"], answer["path"]) == ("GET", "/receipt")
