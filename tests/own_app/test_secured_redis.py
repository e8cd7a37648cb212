"""A Redis that asks for a password, with and without TLS."""

import json
from urllib.parse import quote

import pytest
import trustme

import orchestrator
from tests.own_app.team import Team
from tests.support.conductor import fork, work, workflow
from tests.support.fleet import Fleet

PASSWORD = "p@ss/w:rd#marker"
FORK = workflow(fork(work("a"), work("b")))
OUTPUT = {"a": {"key": "a"}, "b": {"key": "b"}}


class Secured(Fleet):
    def __init__(self, folder, scheme):
        super().__init__(folder)
        self.options = ["--requirepass", PASSWORD]
        self.url = self.bare_url = f"{scheme}://:{quote(PASSWORD, safe='')}@localhost:{self.port}/0"
        if scheme == "rediss":
            self.authority, key, authority = folder / "ca.pem", folder / "server.pem", trustme.CA()
            authority.cert_pem.write_to_path(self.authority)
            authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(key)
            self.options += ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            self.options += ["--tls-cert-file", key, "--tls-key-file", key]
            self.url += f"?ssl_cert_reqs=required&ssl_ca_certs={self.authority}"
        self.env["REDIS_URL"] = self.url

    def start_redis(self):
        super().start_redis(*self.options)


@pytest.fixture(params=["redis", "rediss"])
def secured(request, tmp_path):
    with Secured(tmp_path, request.param) as fleet:
        yield fleet


def test_the_ready_app_runs_on_a_secured_redis_and_hides_its_password(secured, tmp_path):
    worker = secured.start_worker()
    (tmp_path / "flow.json").write_text(json.dumps(FORK))
    done = secured.cli("start", tmp_path / "flow.json", "--wait")
    assert json.loads(done.stdout) == OUTPUT, done.stderr
    assert "marker" not in done.stderr + secured.cli("doctor").stdout + worker.log.read_text()


def test_a_teams_own_app_keeps_its_runs_on_a_secured_redis(secured, tmp_path_factory):
    with Team(tmp_path_factory.mktemp("team"), {"broker_url": secured.url, "result_backend": secured.url}) as team:
        team.hire(pool="prefork", slots=2)
        assert team.start(FORK).get(timeout=30) == OUTPUT
        assert len(orchestrator.list_runs()) == 1
        assert team.client.info("keyspace") == {}


def test_a_wrong_password_is_named_and_not_shown(tmp_path):
    with Secured(tmp_path, "redis") as fleet:
        fleet.env["REDIS_URL"] = fleet.url.replace("marker", "marker2")
        done = fleet.cli("list")
    assert done.returncode == 2
    assert "password" in done.stderr
    assert "marker" not in done.stderr


def test_a_tls_url_as_providers_give_it_verifies_the_certificate(tmp_path):
    with Secured(tmp_path, "rediss") as fleet:
        fleet.env["REDIS_URL"] = fleet.bare_url
        refused = fleet.cli("list")
        assert (refused.returncode, "certificate verify failed" in refused.stderr) == (2, True), refused.stderr
        fleet.env["SSL_CERT_FILE"] = str(fleet.authority)
        worker = fleet.start_worker()
        assert fleet.start(FORK).get(timeout=30) == OUTPUT
        assert "insecure" not in worker.log.read_text()
        fleet.env["REDIS_URL"] = fleet.bare_url.replace("localhost", "127.0.0.1")
        assert "mismatch" in fleet.cli("list").stderr
