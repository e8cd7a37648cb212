"""Redis Sentinel, for the ready app and for a team's."""

import asyncio
import json
from urllib.parse import quote

import pytest
import trustme

import orchestrator
from orchestrator import ready
from orchestrator.store import sentinels
from tests.engine.recovery.runs import await_count, finish_batch, start_batch
from tests.own_app.apps import shop
from tests.own_app.team import SHOP
from tests.support.conductor import simple, workflow
from tests.support.ports import free_port
from tests.support.replicas import NAME, Watched, add_replica

PASSWORD, SENTINEL_PASSWORD = "p@ss;marker", "s&ntinel-marker"


class Secured(Watched):
    """With TLS throughout and two passwords. The first sentinel of its URL is down."""

    def __init__(self, folder):
        authority, self.certificate, self.authority = trustme.CA(), folder / "server.pem", folder / "ca.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.certificate)
        self.tls = {"cert-file": self.certificate, "key-file": self.certificate, "ca-cert-file": self.authority}
        self.tls |= {"auth-clients": "no", "replication": "yes"}
        trust = {"ssl": True, "ssl_ca_certs": str(self.authority)}
        self.login, self.sentinel_login = trust | {"password": PASSWORD}, trust | {"password": SENTINEL_PASSWORD}
        self.server_options = ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
        self.sentinel_lines = [f'sentinel auth-pass {NAME} "{PASSWORD}"', f'requirepass "{SENTINEL_PASSWORD}"']
        super().__init__(folder)
        down = f"sentinel://:{quote(PASSWORD)}@127.0.0.1:{free_port()}"
        options = f"master_name={NAME}&sentinel_password={quote(SENTINEL_PASSWORD)}&ssl_ca_certs={self.authority}"
        self.url = self.env["REDIS_URL"] = f"{down};{self.url}?{options}"

    def listening(self, port):
        return ["port 0", f"tls-port {port}", *(f"tls-{name} {value}" for name, value in self.tls.items())]

    def start_server(self, port, *options):
        return super().start_server(
            port, *(word for line in self.listening(port) for word in f"--{line}".split()), *options
        )


def test_the_ready_app_and_the_commands_follow_a_failover_with_passwords_and_tls(tmp_path):
    async def awaited():
        return await asyncio.wait_for(run, 120)

    with Secured(tmp_path) as fleet:
        worker = fleet.start_worker("prefork", 2)
        run = start_batch(fleet, 20, {"hold": "go"})
        await_count(fleet, 2)
        fleet.fail_over()
        fleet.release("go")
        assert asyncio.run(awaited()) == {"count": 20}
        assert finish_batch(fleet, run, 20) == {}
        shown, doctor = fleet.cli("show", run.id), fleet.cli("doctor")
        assert json.loads(shown.stdout) == {"count": 20}
        assert "noeviction" in doctor.stdout
        assert "marker" not in doctor.stdout + doctor.stderr + worker.log.read_text()


def test_a_teams_app_leaves_an_old_primary_that_still_takes_writes(tmp_path):
    with Watched(tmp_path, env={"ORCHESTRATOR_REPLICA_WAIT_SECONDS": "600"}) as fleet:
        options = {"master_name": NAME}
        settings = {"broker_url": fleet.url, "result_backend": fleet.url}
        settings |= {"broker_transport_options": options, "result_backend_transport_options": options}
        fleet.app = orchestrator.install(shop.create())
        fleet.app.config_from_object(settings)
        fleet.start_worker("threads", 4, app=SHOP, env={"SHOP_SETTINGS": json.dumps(settings)})
        run = start_batch(fleet, 120, {"hold": "go"})
        await_count(fleet, 4)
        old = fleet.promote()
        fleet.release("go")
        add_replica(fleet)
        await_count(fleet, 5)
        fleet.kill(old)
        assert finish_batch(fleet, run, 120) == {}


def test_the_name_may_be_left_out_only_while_the_sentinels_watch_one_primary(tmp_path):
    with Watched(tmp_path) as fleet:
        fleet.start(workflow(simple("echo")))
        assert (len(orchestrator.list_runs()), fleet.client.llen("celery")) == (1, 1)
        fleet.watcher.sentinel_monitor("other", "127.0.0.1", fleet.replica.port, 1)
        ready.create_app(fleet.url)
        with pytest.raises(
            orchestrator.StoreUnavailable, match="give master_name, since a sentinel watches main, other"
        ):
            orchestrator.list_runs()


def test_a_url_gives_every_sentinel_the_login_and_database_that_one_has():
    address = sentinels.read_url("sentinel://a;sentinel://ops:p%40@b:1/3?master_name=pay", {"master_name": "main"})
    assert address.url == "sentinel://ops:p%40@a:26379/3;sentinel://ops:p%40@b:1/3"
    assert (address.transport_options["master_name"], address.tls) == ("pay", {})


@pytest.mark.parametrize("url", ["sentinel://:mar/ker@127.0.0.1/0", "sentinel://127.0.0.1/0?pasword=marker"])
def test_a_bad_url_is_refused_without_showing_it(url):
    with pytest.raises(orchestrator.StoreUnavailable, match="URL") as refusal:
        ready.create_app(url)
    assert "mar" not in str(refusal.value)
