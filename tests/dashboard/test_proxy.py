"""The dashboard behind nginx, set up as the manual says."""

import os
import re
import shutil
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import orchestrator
from tests.support.browser import line, press, shown
from tests.support.conductor import simple, wait, workflow
from tests.support.fleet import ROOT
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.waiting import until

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:PORT; LOCATION location / { return 404; } }
}
"""


@pytest.fixture(scope="module")
def proxy(site, tmp_path_factory):
    """The URL of the dashboard at the proxy."""
    nginx = require(shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"), "nginx")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.DOTALL)
    location = location.replace("127.0.0.1:5555", urlsplit(site.url).netloc)
    (folder / "nginx.conf").write_text(CONFIGURATION.replace("PORT", str(port)).replace("LOCATION", location))
    process = site.fleet.spawn([nginx, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"])

    def is_listening():
        assert process.poll() is None, process.log.read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    until(is_listening)
    yield f"http://127.0.0.1:{port}/ops"
    site.fleet.kill(process)


def test_a_run_is_started_watched_and_signalled_through_the_proxy(fleet, proxy, open_tab):
    orchestrator.register(workflow(wait("approval"), simple("echo", n="${approval.output.n}"), name="proxied"))
    page = open_tab(proxy)
    page.visit("/workflows/")
    page.visit("/workflows/proxied")
    page.get_by_label("Run id").fill("2027/01 #1?")
    press(page, "Start run")
    page.locator("#waiting a").click()
    page.get_by_label("Complete it now").fill('{"n": 7}')
    press(page, "Complete step")
    line(page, "echo").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert shown(page, "output") == {"n": 7}
    with page.expect_download() as download:
        page.locator("#drawer").get_by_text("Download").last.click()
    assert download.value.path().read_text() == '{"n":7}'
    assert page.url == f"{proxy}/runs/2027%2F01%20%231%3F"


def test_through_the_proxy_the_login_and_the_check_of_a_forms_origin_still_hold(fleet, site, proxy):
    def status(origin):
        form = {"_xsrf": site.token(), "workflow": "unknown"}
        return site.session.post(f"{proxy}/start", form, headers={"Origin": origin}, timeout=30).status_code

    assert (status(proxy.removesuffix("/ops")), status("http://127.0.0.1:1")) == (404, 403)
    paths = ("/runs", "/tasks", "/healthcheck", "/metrics")
    answers = [site.session.get(proxy + path, auth=lambda request: request, timeout=30) for path in paths]
    assert [answer.status_code for answer in answers] == [401, 401, 200, 200]
    assert site.session.get(proxy, timeout=30).url == f"{proxy}/runs"
