"""`--auth`, with Flower's Okta handler and a stand-in for the provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import requests
from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.conductor import wait, workflow
from tests.support.dashboard import Dashboard
from tests.support.ports import free_port


class Provider(BaseHTTPRequestHandler):
    """Logs in whoever the test has put in `server.email`."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        if self.path.startswith("/v1/authorize"):
            back = urlencode({"code": self.server.email, "state": query["state"]})
            self.answer(302, Location=f"{query['redirect_uri']}?{back}")
        else:
            self.answer(200, {"email": self.headers["Authorization"].removeprefix("Bearer "), "email_verified": True})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(200 if form["client_secret"] == "shared" else 401, {"access_token": form["code"]})

    def answer(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def guarded(site, provider):
    port = free_port()
    options = [f"--port={port}", "--url-prefix=sso", "--auth=.*@shop.test", "--oauth2-key=id", "--oauth2-secret=shared"]
    options += [f"--oauth2-redirect-uri=http://127.0.0.1:{port}/sso/login"]
    options += ["--auth-provider=flower.views.auth.OktaLoginHandler"]
    guarded = Dashboard(site.fleet, *options, env={"FLOWER_OAUTH2_OKTA_BASE_URL": provider.url})
    yield guarded
    site.fleet.kill(guarded.process)


def test_a_user_logs_in_at_the_provider_and_can_act_until_logging_out(fleet, guarded, provider, open_tab):
    run, provider.email = fleet.start(workflow(wait("approval"))), "ada@shop.test"
    page, other = open_tab(guarded.url, provider.url), open_tab(guarded.url)
    page.visit("/runs")
    expect(page.locator("h1")).to_have_text("Runs")
    page.visit(f"/runs/{run.id}")
    press(page, "Cancel run")
    expect(page.locator("#status")).to_have_text("terminated")

    page.route("**/runs/*", lambda route: route.abort())  # its updates, which the logout would send to the provider
    other.visit("/logout")
    page.get_by_role("button", name="Retry run").click()
    expect(page.locator("output:visible")).to_contain_text("403")
    assert fleet.record(run)["status"] == "TERMINATED"


def test_whom_the_pattern_leaves_out_sees_only_metrics_and_the_health_check(guarded, provider):
    provider.email = "eve@elsewhere.test"
    with requests.Session() as session:
        session.trust_env = False
        paths = ("/runs", "/workflows", "/tasks", "/metrics", "/healthcheck")
        answers = [session.get(guarded.url + path, timeout=30) for path in paths]
    assert [answer.status_code for answer in answers] == [403, 403, 403, 200, 200]
    assert "Access denied" in answers[0].text
