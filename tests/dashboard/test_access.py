"""Who may look and who may act. No worker runs here, so a run stays as a request leaves it."""

import re
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
from celery import Celery
from playwright.sync_api import expect

import orchestrator
from orchestrator.dashboard.actions import Action
from orchestrator.dashboard.flower_api import Metrics
from orchestrator.dashboard.pages import Prefix, WithoutSlash
from orchestrator.dashboard.server import ROUTES
from orchestrator.sites import is_loopback
from tests.support.conductor import simple, workflow
from tests.support.dashboard import WITH_LOGIN, Dashboard
from tests.support.fleet import Fleet

PATHS = {
    route: re.sub(r"\(.*?\)", "first", re.sub(r"/assets/.*", "/assets/runs.css", route.regex.pattern)).rstrip("$")
    for route in ROUTES
    if route.handler_class not in (WithoutSlash, Prefix, Metrics)
}
ACTIONS = [path for route, path in PATHS.items() if issubclass(route.handler_class, Action)]
OWN_APP = """
import os, celery, orchestrator
url = os.environ["REDIS_URL"]
app = orchestrator.install(celery.Celery("shop", broker=url, backend=url.replace("/0", "/1")))
stock = celery.Celery("stock")
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("access")) as fleet:
        (fleet.folder / "shop.py").write_text(OWN_APP)
        fleet.open = Dashboard(fleet)
        fleet.locked = Dashboard(fleet, env={"FLOWER_BASIC_AUTH": WITH_LOGIN.partition("=")[2] + ",zoë:pässwört"})
        fleet.read_only = Dashboard(fleet, "--read-only", "-A", "shop")
        fleet.use()
        orchestrator.register(workflow(simple("echo"), name="hello"))
        fleet.start("hello", task_id="first")
        yield fleet


@pytest.fixture
def unchanged(fleet):
    """The test must leave every run as it found it."""

    def stored():
        client = fleet.client  # the dump of a hash changes order as Redis rehashes it
        keys = client.scan_iter("orchestrator:run*")
        return {key: client.hgetall(key) if client.type(key) == b"hash" else client.dump(key) for key in keys}

    before = stored()
    yield
    assert stored() == before


@pytest.mark.parametrize("route", PATHS, ids=PATHS.get)
def test_every_route_needs_the_login(fleet, unchanged, route):
    path = PATHS[route]
    assert route.regex.match(path)
    for method in ("GET", "POST"):
        for login in (lambda request: request, ("ada", "guess")):
            answer = fleet.locked.session.request(method, fleet.locked.url + path, auth=login, timeout=30)
            assert answer.status_code == 401 and answer.text in ("Access denied", "")
    assert fleet.locked.get(path).status_code in (200, 404, 405)


@pytest.mark.parametrize("path", ACTIONS)
@pytest.mark.parametrize("dashboard", ["open", "locked"])
def test_another_site_cannot_act(fleet, unchanged, dashboard, path):
    site = getattr(fleet, dashboard)
    forgeries = [
        {"headers": {"Sec-Fetch-Site": "cross-site"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
        {"_xsrf": None},
        {"_xsrf": "00" * 16},
    ]
    assert [site.post(path, workflow="hello", **forged).status_code for forged in forgeries] == [403] * len(forgeries)
    assert site.get(path, params={"workflow": "hello"}).status_code == 405
    assert "frame-ancestors 'none'" in site.get("/runs/first").headers["Content-Security-Policy"]


@pytest.mark.parametrize("dashboard", ["open", "locked"])
def test_its_own_pages_can_act(fleet, dashboard):
    site = getattr(fleet, dashboard)
    answer = site.post("/start", {"Origin": site.url}, workflow="hello", id=dashboard, input="{n: 1}")
    assert (answer.status_code, answer.headers["Location"]) == (303, f"/runs/{dashboard}")
    assert fleet.record(dashboard)["input"] == {"n": 1}
    assert "which no live worker consumes" in site.get(f"/runs/{dashboard}").text
    assert "did you mean 'hello'" in site.post("/start", workflow="helo").text
    assert "exists already" in site.post("/start", workflow="hello", id=dashboard).text


def test_flowers_terminate_is_guarded_as_cancel_is_and_a_script_with_the_login_needs_no_token(fleet):
    path = "/api/task/revoke/nothing"
    assert fleet.open.post(path).status_code == 200
    forgeries = [{"_xsrf": None}, {"headers": {"Sec-Fetch-Site": "cross-site"}}, {"headers": {"Host": "rebound.test"}}]
    assert [fleet.open.post(path, **forged).status_code for forged in forgeries] == [403] * 3
    assert fleet.read_only.post(path).status_code == 403
    assert fleet.locked.post(path, _xsrf=None).status_code == 200
    assert fleet.open.post("/api/worker/shutdown/nobody").status_code == 401


def test_a_password_need_not_be_ascii(fleet):
    def status(password):
        return fleet.locked.get("/runs", auth=(b"zo\xc3\xab", password)).status_code

    assert status("pässwört".encode()) == 200
    assert status("päss".encode()) == status("pässwört".encode("latin-1")) == 401


def test_metrics_and_the_health_check_need_no_login_and_have_no_runs_data(fleet):
    health, metrics = (fleet.locked.get(path, auth=lambda request: request) for path in ("/healthcheck", "/metrics"))
    assert (health.status_code, health.text, metrics.status_code) == (200, "OK", 200)
    assert 'orchestrator_runs_under_way{status="RUNNING",workflow="hello"}' in metrics.text
    assert "flower_events_total" in metrics.text and '"first"' not in metrics.text


def test_an_id_of_dots_has_a_url_that_a_browser_leaves_alone(fleet):
    location = fleet.open.post("/start", workflow="hello", id="..").headers["Location"]
    assert '<span class="code">..</span>' in fleet.open.get(location).text


def test_read_only_shows_a_teams_own_app_and_changes_nothing(fleet):
    orchestrator.install(Celery(broker=fleet.url, backend=fleet.url.replace("/0", "/1"), set_as_current=False))
    orchestrator.register(workflow(simple("echo"), name="invoices"))
    orchestrator.start_workflow.apply_async(["invoices"], task_id="first")
    fleet.use()
    for path in ("/runs/first", "/workflows/{}"):
        page = fleet.read_only.get(path.format("invoices")).text
        assert "invoices" in page and "hello" not in page
        assert 'method="post"' not in page
        assert 'method="post"' in fleet.open.get(path.format("hello")).text
    for path in ACTIONS:
        answer = fleet.read_only.post(path, workflow="invoices")
        assert (answer.status_code, answer.text) == (403, "This dashboard is read-only.")


def test_by_default_it_is_on_loopback_and_answers_to_no_other_name(fleet):
    rebound = {"Host": "rebound.test"}
    assert fleet.open.get("/runs/first", headers=rebound).status_code == 403
    assert fleet.open.get("/runs/first", headers={"Host": "localhost:5555"}).status_code == 200
    assert fleet.locked.get("/runs/first", headers=rebound).status_code == 200


def test_only_loopback_counts_as_loopback():
    addresses = ["127.0.0.1", "127.0.0.2", "::1", "[::1]", "localhost", "0.0.0.0", "::", "", "192.0.2.1", "web"]
    assert list(filter(is_loopback, addresses)) == addresses[:5]


@pytest.mark.parametrize(
    ("options", "env"),
    [
        (["--address=0.0.0.0"], {}),
        (["--address=", "--read-only"], {"FLOWER_UNAUTHENTICATED_API": "false"}),
        ([], {"FLOWER_ADDRESS": "0.0.0.0", "FLOWER_BASIC_AUTH": ""}),
        (["--unix-socket={folder}/open.sock"], {}),
    ],
)
def test_beyond_loopback_it_does_not_start_without_a_login(fleet, options, env):
    # The port is taken, so a broken guard would still leave nothing open.
    site = Dashboard(fleet, *(one.format(folder=fleet.folder) for one in options), f"--port={fleet.port}", env=env)
    assert site.process.wait(60) == 2
    assert "set FLOWER_BASIC_AUTH=user:password" in " ".join(site.process.log.read_text().split())
    assert not (fleet.folder / "open.sock").exists()


@pytest.mark.parametrize(
    ("variable", "value", "status"), [("FLOWER_BASIC_AUTH", "a:b", 401), ("FLOWER_UNAUTHENTICATED_API", "true", 200)]
)
def test_beyond_loopback_it_starts_with_a_login_or_the_opt_out(fleet, variable, value, status):
    path = str(fleet.folder / f"{status}.sock")
    Dashboard(fleet, f"--unix-socket={path}", env={variable: value}).logged("Visit me via")
    for page in ("/runs/first", "/", "/tasks", "/api/tasks"):
        with closing(HTTPConnection("proxy.test")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(path)
            connection.request("GET", page)
            assert connection.getresponse().status == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--basic-auht=a:b"], "did you mean '--basic-auth'?"),
        (["--port", "{taken}"], "Address already in use"),
        (["-A", "shop:stock"], "add `orchestrator.install(app)`"),
    ],
)
def test_a_wrong_command_line_gets_its_cause(fleet, options, message):
    done = fleet.cli("dashboard", *(option.format(taken=fleet.port) for option in options), cwd=fleet.folder)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_page_that_is_opened_while_redis_is_down_says_so_and_recovers(fleet, open_tab):
    tabs = {path: open_tab(fleet.open.url) for path in ("/runs", "/runs/first", "/workflows", "/workflows/hello")}
    fleet.client.save()
    fleet.kill(fleet.redis)
    try:
        for path, tab in tabs.items():
            assert tab.visit(path).status == 503
            expect(tab.locator("#refusal")).to_contain_text("cannot use Redis")
    finally:
        fleet.start_redis()
    for tab in tabs.values():
        expect(tab.locator("#content")).to_contain_text("hello")
        expect(tab.locator("#refusal, #offline:visible")).to_have_count(0)
