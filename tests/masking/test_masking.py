"""What is taken for a credential, and what is left alone."""

import json
from base64 import b64encode
from datetime import date
from decimal import Decimal

import pytest

from orchestrator.masking import Masker, Secrets, credentials_in, without_credentials, without_secrets
from orchestrator.values import from_python, serialize
from orchestrator.values.typed import typed

OAUTH = 'OAuth realm="Bank", oauth_token="SECRET", oauth_signature_method="HMAC-SHA1", oauth_signature="a%2Bb%3D"'


def shown(text, given, *keys):
    return Masker([Secrets(credentials_in(given, frozenset(keys)))]).value(text)


@pytest.mark.parametrize(
    "text",
    [
        "Declined at authorization: insufficient funds",
        "Authorization: Token expired.",
        "authorization: Basic checks failed",
        "Authorization: Bearer token is missing",
        "Declined at authorization: Code reason=51",
        "fortune cookie: you will be paid",
        "Missing X-Api-Key: please send one",
        '{"authorization": "declined"}',
        "authorization failed for https://bank.test:8443/pay?to=ada@bank.test",
        "https://bank.test:8443?to=ada@bank.test",
        '{"url":"https://bank.test:8443","to":"ada@bank.test"}',
        ["authorization", "capture"],
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert without_credentials(text) is text
    assert credentials_in(text) == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"a": [{"AUTHORIZATION": "x", "Accept": "y"}]}, {"a": [{"AUTHORIZATION": "***", "Accept": "y"}]}),
        ([["Cookie", "x"], ["Accept", "y"]], [["Cookie", "***"], ["Accept", "y"]]),
        ({"name": "X-Api-Key", "value": "x"}, {"name": "X-Api-Key", "value": "***"}),
        ({"_masked": {"a": 1}, "_secrets": [2]}, {"_masked": "***", "_secrets": "***"}),
        ({"basic": {"username": "a", "password": "b"}}, {"basic": {"username": "a", "password": "***"}}),
        ("cannot reach redis://:hush@cache:6379", "cannot reach redis://:***@cache:6379"),
        ("https://ada:hu@sh@bank.test/", "https://ada:***@bank.test/"),
        ("Authorization: Bearer hush", "Authorization: ***"),
        ("sent Authorization: Bearer a.b-c to the bank", "sent Authorization: *** to the bank"),
        (f"Authorization: {OAUTH} was refused", "Authorization: *** was refused"),
        ('Authorization: OAuth oauth_token="SECRET"', "Authorization: ***"),
        (repr({"Proxy-Authorization": OAUTH, "a": "b"}), "{'Proxy-Authorization': '***', 'a': 'b'}"),
        (json.dumps({"Authorization": OAUTH, "a": "b"}), '{"Authorization": "***", "a": "b"}'),
        (json.dumps(json.dumps({"Cookie": OAUTH, "a": "b"})), json.dumps('{"Cookie": "***", "a": "b"}')),
        ("[('Cookie', b'id=hush; other=hush')]", "[('Cookie', b'***')]"),
        ("Cookie: id=hush; other=hush\r\nHost: a", "Cookie: ***\r\nHost: a"),
    ],
)
def test_a_credential_is_masked_where_it_stands(given, expected):
    assert without_credentials(given) == Masker().stored(serialize(given)) == expected


@pytest.mark.parametrize(
    ("given", "text", "expected"),
    [
        ({"Authorization": "Bearer t0ken"}, "Bearer t0ken, or t0ken, is no Bearer", "***, or ***, is no Bearer"),
        ({"Authorization": OAUTH}, "Bank: SECRET a+b= by HMAC-SHA1", "Bank: *** *** by HMAC-SHA1"),
        ({"Authorization": f"Basic {b64encode(b'ada:sesame').decode()}"}, "ada has sesame", "ada has ***"),
        ({"Set-Cookie": ["sid=abcd; Domain=web1.bank.test"]}, "abcd web1.bank.test", "*** web1.bank.test"),
        ({"Cookie": "theme=dark; a=f00dfeed42"}, "dark f00dfeed42", "dark ***"),
        ("amqp://ada:p%40ss@broker", "p@ss is wrong for ada", "*** is wrong for ada"),
        ({"x-api-key": 'a/b "c"'}, r"?k=a%2Fb+%22c%22 a/b \"c\"", "?k=*** ***"),
        ({"_masked": {"pin": 4711}}, ["pin 4711", 4711, 147110, "147110"], ["pin ***", "***", 147110, "147110"]),
        ({"_secrets": "test"}, r"latest test\ntest", r"latest ***\n***"),
        ({"authorization": "approved"}, "approved", "approved"),
        ({"authorization": {"amount": 1000, "state": "approved"}}, [1000, "approved"], [1000, "approved"]),
        ({"Authorization": "Bearer ${workflow.secrets.KEY}"}, "${workflow.secrets.KEY}", "${workflow.secrets.KEY}"),
    ],
)
def test_the_telling_parts_of_a_credential_are_masked_where_they_recur(given, text, expected):
    assert shown(text, given) == expected


def test_a_workflows_own_keys_hide_their_values():
    assert shown("card 4242-4242 of Ada", {"a": [{"card": {"number": "4242-4242"}}]}, "card") == "card *** of Ada"
    assert Masker(masked_keys=frozenset({"né"})).stored(serialize({"né": 1, "Né": 2})) == {"né": "***", "Né": 2}


@pytest.mark.parametrize("after", ["", "…", "; and 3 more"])
def test_the_start_of_a_credential_is_masked_where_a_text_was_cut(after):
    start = "word " * 30
    assert shown(f"{start}0123456789ab{after}", {"Cookie": "0123456789abcdef"}) == f"{start}***{after}"


def test_thousands_of_credentials_are_all_found():
    tokens = [f"{n:x}-token-{n}" for n in range(5000)]
    assert shown([f"bad {token}!" for token in tokens], [{"Cookie": token} for token in tokens]) == ["bad ***!"] * 5000


def test_a_value_too_deep_to_look_through_is_hidden_whole():
    deep = {"Cookie": "s3cr3t"}
    for _ in range(2000):
        deep = [deep]
    assert credentials_in(deep) == credentials_in({"_masked": deep}) == ["s3cr3t"]
    assert without_credentials(deep) == "***"


def test_a_secret_that_comes_back_as_a_number_is_masked():
    numbers = from_python([123456, 123456.0, Decimal("123456.00"), 12.75, 1234567, 7, True], "it")
    assert without_secrets(numbers, ["123456", "12.75", "0007"]) == ["***"] * 4 + [1234567, 7, True]


def test_a_secret_is_found_in_typed_values_and_keys():
    value = [from_python(b"key=s3cr3t", "it"), typed("kombu:login", {"key": "s3cr3t"}), {"s3cr3t": 1, "0th3r": 2}]
    assert without_secrets(value, ["s3cr3t", "0th3r"]) == ["***", {"key": "***"}, {"***": 1, "*** (2)": 2}]


def test_masking_secrets_changes_nothing_else_that_a_later_step_gets():
    value = {"Authorization": "Bearer other", "url": "redis://:other@cache"}
    assert without_secrets(value, ["s3cr3t"]) is value


def test_typed_values_that_need_no_masking_stay_the_same_objects():
    kept = [*from_python([Decimal("0.10"), date(2027, 1, 31), b"\xff"], "it"), typed("kombu:point", {"x": 1})]
    masked = shown(["s3cr3t", *kept], {"Cookie": "s3cr3t"})
    assert masked[0] == "***"
    assert list(map(id, masked[1:])) == list(map(id, kept))


@pytest.mark.parametrize("secret", ["-----BEGIN-----\nMIIEvQ\n-----END-----", 'p"äss\\w0rd', "it's-a-secret"])
def test_a_secret_is_masked_however_deeply_a_log_has_quoted_it(secret):
    def printed(value):
        return [repr(ValueError(f"bad {form}")) for form in ({"p": value}, [json.dumps(value)], repr(value))]

    for text in [*printed(secret), repr(ValueError(secret.encode()))]:
        assert "***" in (masked := without_secrets(text, [secret]))
        assert not any(part in masked for part in ("MIIEvQ", "w0rd", "a-secret"))


def test_so_is_one_that_an_error_has_cut_short():
    assert without_secrets("x" * 200 + " sk_live_0123", ["sk_live_0123456789"]) == "x" * 200 + " ***"
