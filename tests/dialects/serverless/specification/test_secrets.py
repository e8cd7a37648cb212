"""Secrets that are JSON, under the specification."""

import json
from base64 import b64decode, b64encode

import pytest

from tests.support.serverless import call, do, get, specification, tasks

LOGIN = {"username": "ada-byron", "password": "hunter22", "token": "t0ken", "hosts": [{"port": 5432}], "a b": None}
URL = "http://127.0.0.1/"


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_login", json.dumps(LOGIN))
    monkeypatch.setenv("CONDUCTOR_SECRET_plain", "ada:plain-text")


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("$secrets.login.username", "ada-byron"),
        ("""$secrets["login"]['username']""", "ada-byron"),
        ("$secrets.login.hosts[0].port", 5432),
        ('$secrets.login."a b"', None),
        ('"\\($secrets.login.username) is $secrets.login.password"', "ada-byron is $secrets.login.password"),
        ("[$secrets.login.hosts, $secrets.login]", [LOGIN["hosts"], json.dumps(LOGIN)]),
    ],
)
def test_a_path_picks_its_field(workflows, program, expected):
    connect = workflows.task("connect", lambda given: {"echo": given})
    record = workflows.run(specification(connect=call("connect", given=f"${{ {program} }}")))
    assert connect.calls == [{"given": expected}]
    assert record["status"] == "COMPLETED"
    assert "ada-byron" not in json.dumps(record)
    assert "hunter22" not in json.dumps(record)


@pytest.mark.parametrize("path", ["login.nobody", "login.username.first", "plain.username", "unset"])
def test_what_a_secret_lacks_is_an_authorization_error(workflows, path):
    connect = workflows.task("connect", {})
    risky = call("connect", given=f"${{ $secrets.{path} }}")
    guard = {"try": tasks(risky=risky), "catch": do(report={"set": "${ $error }"})}
    error = workflows.run(specification(guard=guard))["output"]
    assert (error["type"].rpartition("/")[2], error["status"], connect.calls) == ("authorization", 403, [])
    assert f"the secret {path.partition('.')[0]!r}" in error["detail"]


@pytest.mark.parametrize(
    ("authentication", "header"),
    [
        ({"basic": {"use": "login"}}, f"Basic {b64encode(b'ada-byron:hunter22').decode()}"),
        ({"basic": {"use": "plain"}}, f"Basic {b64encode(b'ada:plain-text').decode()}"),
        ({"bearer": {"use": "login"}}, "Bearer t0ken"),
        ({"bearer": {"token": "${ $secrets.login.token }"}}, "Bearer t0ken"),
    ],
)
def test_authentication_sends_only_its_own_fields(workflows, authentication, header):
    server = workflows.http(URL, {})
    workflows.run(specification(read=get({"uri": URL, "authentication": authentication})))
    assert [request.headers["Authorization"] for request in server.calls] == [header]


def test_a_secret_that_comes_back_is_masked_before_it_becomes_base64(workflows):
    workflows.http(URL, lambda request: {"key": request.query["key"]})
    record = workflows.run(specification(read=get(URL, query={"key": "${ $secrets.login.token }"}, output="raw")))
    assert json.loads(b64decode(record["output"])) == {"key": "***"}


def test_the_uri_of_a_response_has_the_query_but_no_secret(workflows):
    workflows.http(URL, {})
    query = {"q": "a b", "n": [1, 2], "none": None, "token": "${ $secrets.login.token }"}
    record = workflows.run(specification(read=get(f"{URL}?first=1", query=query, output="response")))
    assert record["output"]["request"]["uri"] == f"{URL}?first=1&q=a+b&n=1&n=2&token=***"
