import http.client
import json
import time
from urllib.parse import urlsplit

import pytest
from conductor.client.configuration.configuration import Configuration
from conductor.client.configuration.settings.authentication_settings import AuthenticationSettings
from conductor.client.orkes_clients import OrkesClients

from orchestrator.errors import Refused
from orchestrator.server import tokens
from orchestrator.server.listening import listen
from tests.support.conductor import simple, workflow
from tests.support.fleet import Fleet
from tests.support.server import Server

KEYS = tokens.Keys("billing", "correct horse battery staple")
LOGIN = {"keyId": KEYS.key, "keySecret": KEYS.secret}
LIMIT = 100_000


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server with a key and secret, and a low limit on values."""
    env = {tokens.KEY: KEYS.key, tokens.SECRET: KEYS.secret, "ORCHESTRATOR_MAX_VALUE_BYTES": str(LIMIT)}
    with Fleet(tmp_path_factory.mktemp("locked"), env=env) as fleet:
        yield Server(fleet)


def token_header():
    """Made in this process, as another server would make it."""
    return {"X-Authorization": KEYS.exchange(KEYS.key, KEYS.secret)}


def sdk_with_keys(server):
    keys = AuthenticationSettings(key_id=KEYS.key, key_secret=KEYS.secret)
    return OrkesClients(Configuration(server_api_url=server.url, authentication_settings=keys)).get_metadata_client()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example:8080"}, 403),
        ({"Host": "evil.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "LOCALHOST:8080", "Sec-Fetch-Site": "none"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "[::1]"}, 200),
    ],
)
def test_other_sites_and_foreign_host_names_are_refused(server, headers, status):
    assert server.call("GET", "/metadata/taskdefs", headers=headers).status_code == status


def test_a_server_with_no_keys_lets_an_sdk_that_has_some_go_on(server):
    server.register(workflow(simple("echo"), name="open"))
    assert sdk_with_keys(server).get_workflow_def("open").name == "open"


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({}, "it needs ORCHESTRATOR_API_KEY and ORCHESTRATOR_API_SECRET"),
        ({tokens.KEY: " ", tokens.SECRET: ""}, "it needs"),
        ({tokens.KEY: "billing"}, "ORCHESTRATOR_API_SECRET is not set"),
        ({tokens.KEY: "billing", tokens.SECRET: "short"}, "at least 16 characters"),
    ],
)
def test_it_does_not_listen_beyond_loopback_without_a_key_and_a_good_secret(monkeypatch, env, cause):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    for name in (tokens.KEY, tokens.SECRET):
        monkeypatch.setenv(name, env.get(name, ""))
    with pytest.raises(Refused, match=cause):
        listen("0.0.0.0", 0)


def test_a_port_that_is_taken_is_one_line(server):
    done = server.fleet.cli("serve", "--port", urlsplit(server.url).port)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot listen on 127.0.0.1" in done.stderr


def test_the_sdk_exchanges_its_keys_and_renews_a_token_that_has_expired(locked, monkeypatch):
    metadata = sdk_with_keys(locked)
    assert metadata.get_all_task_defs() == []
    monkeypatch.setattr(tokens, "LIFETIME_SECONDS", -1)
    assert locked.call("GET", "/version", headers=token_header()).json()["error"] == "EXPIRED_TOKEN"
    metadata.api_client.configuration.update_token(token_header()["X-Authorization"])
    assert metadata.get_all_task_defs() == []


def test_a_token_from_any_server_with_the_keys_is_good_under_any_host_name_but_not_from_another_site(locked):
    assert locked.call("GET", "/version", headers=token_header() | {"Host": "api.example"}).text == "0.1.0"
    assert locked.call("GET", "/version", headers=token_header() | {"Origin": "null"}).status_code == 403


def test_nothing_but_health_is_open_without_a_good_token(locked):
    expiry, signature = token_header()["X-Authorization"].split(".")
    others = tokens.Keys(KEYS.key, "another secret altogether")
    for token in ("", "é", ".", f"{int(expiry) + 1}.{signature}", others.exchange(others.key, others.secret)):
        for path in ("/version", "/metadata/workflow", "/no/such/path", "/health/../version", "/health%2F"):
            answer = locked.call("GET", path, headers={"X-Authorization": token})
            assert (answer.status_code, answer.json()["error"]) == (401, "INVALID_TOKEN")
    assert locked.call("GET", "/health").json() == {"healthy": True}
    assert locked.session.get(locked.url.replace("/api", "/health"), timeout=60).ok


@pytest.mark.parametrize(
    "wrong", [{"keyId": "other"}, {"keySecret": "é" * 20}, {"keySecret": KEYS.secret + "\0"}, {"keySecret": None}]
)
def test_a_wrong_key_or_secret_gets_no_token(locked, wrong):
    assert locked.call("POST", "/token", LOGIN | wrong).status_code == 401


def test_a_token_lasts_an_hour_and_its_request_must_be_small(locked):
    token = locked.call("POST", "/token", LOGIN).json()["token"]
    assert int(token.partition(".")[0]) == pytest.approx(time.time() + 3600, abs=120)
    assert locked.call("POST", "/token", LOGIN | {"padding": "x" * 5000}).status_code == 413


@pytest.mark.parametrize(
    ("header", "sent"),
    [
        ({"Content-Length": str(10**12)}, b""),
        ({"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n" % (LIMIT + 1, b" " * (LIMIT + 1))),
    ],
    ids=["declared", "chunked"],
)
def test_a_body_past_the_limit_is_refused_before_it_has_ended(locked, header, sent):
    connection = http.client.HTTPConnection(urlsplit(locked.url).netloc, timeout=60)
    connection.putrequest("POST", "/api/workflow")
    for name, value in (token_header() | header).items():
        connection.putheader(name, value)
    connection.endheaders(sent)
    answer = connection.getresponse()
    assert (answer.status, "ORCHESTRATOR_MAX_VALUE_BYTES" in json.load(answer)["message"]) == (413, True)
    connection.close()
