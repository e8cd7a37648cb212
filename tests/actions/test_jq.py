"""What jq makes of single quotes and of typed values."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import jq as library
import pytest
from kombu.utils import json as kombu_json

from orchestrator.actions import jq
from orchestrator.values import from_python, to_python

DUE, ID = date(2027, 1, 31), UUID(int=7)
TEXTS = {"ids": ["a", "b"], "name": "(12)"}


@pytest.mark.parametrize(
    "program",
    [
        r'''"IN ('\(.ids | join("', '"))')"''',
        r'''"\("\("'") '") '"''',
        r"""["\\", "'", "\"'", "'"]""",
        r'''"# '\((1 + 2) | "'\(.)'")'"''',
        "1 # it's \"\n+ 2 # isn't",
        "[1 # it's \\\n, 'continued'\n, \"'\"]",
        "\"\\(1 # it's )\n)'\"",
        r'''@sh "echo '\(.name)'"''',
    ],
)
def test_valid_jq_runs_as_written(program):
    assert jq.syntax_error(program) is None
    assert jq.evaluate(program, TEXTS) == library.compile(program).input_value(TEXTS).all()


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (r"""'say "#1"' + "'" # it's""", 'say "#1"\''),
        (r'''"IN ('\(.ids | join(', '))')"''', "IN ('a, b')"),
        (r"""'\(.ids | join('-')) \("'")\n'""", "a-b '\n"),
        (r"'it\'s'", "it's"),
        ("# don't\n'a' # won't \\", "a"),
        (r".name | test('^\(\d+\)$')", True),
        (r""".name | "'\(test('\('))'" """, "'true'"),
    ],
)
def test_single_quotes_make_a_string(program, expected):
    assert jq.evaluate(program, TEXTS) == [expected]


def test_an_unclosed_quote_is_a_syntax_error():
    assert "syntax error" in jq.syntax_error("'open")


def through(program, data, **variables):
    """Each result as Python prints it, so that types and digits are compared too."""
    return repr(to_python(jq.evaluate(program, from_python(data, "data"), from_python(variables, "variables"))))


@pytest.mark.parametrize(
    "value",
    [
        *map(Decimal, ("0.10", "100", "1E+2", "-0.00", "1E-400", "12345678901234567890.123456789")),
        *(DUE, datetime(2027, 1, 31, 9, tzinfo=UTC), time(9, 30), ID, b"\xff\x00", b""),
    ],
)
def test_a_value_that_passes_through_keeps_its_type(value):
    program = ".a, $context + {a}, ([.a, $context.b] | sort | map({c: (. // 0)}) | .[1] | with_entries(.))"
    assert through(program, {"a": value}, context={"b": value}) == repr([value, {"b": value, "a": value}, {"c": value}])


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("[.amount, .same, .short, 0.10]", [Decimal("0.10"), 0.1, Decimal("0.1"), 0.1]),
        ('[.due, .text, "2027-01-31"]', [DUE, "2027-01-31", "2027-01-31"]),
        ("[.amount + 0, .amount * 1, -.amount, .refund]", [0.1, 0.1, -0.1, Decimal("-0.10")]),
        ('.due | [tostring, "\\(.)", . + "", .[:10], (tojson | fromjson)]', ["2027-01-31"] * 5),
        ("if .due == .text then .text else .due end", "2027-01-31"),
        ('select(.due == "2027-01-31" and .amount == 0.1) | [.due, .amount]', [DUE, Decimal("0.10")]),
        ('{year: (.due | strptime("%Y-%m-%d")[0]), due}', {"year": 2027, "due": DUE}),
        (".prices[.id]", Decimal("5.00")),
        ('.amount | "\\(.) EUR"', "0.10 EUR"),
    ],
)
def test_only_the_value_itself_has_the_type(program, expected):
    amounts = {"amount": Decimal("0.10"), "same": 0.1, "short": Decimal("0.1"), "refund": Decimal("-0.10")}
    others = {"due": DUE, "text": "2027-01-31", "id": ID, "prices": {str(ID): Decimal("5.00")}}
    assert through(program, amounts | others) == repr([expected])


@dataclass
class Money:
    amount: Decimal
    currency: str


def test_a_registered_type_is_kept_whole_and_can_be_read_into(monkeypatch):
    for registry in ("_encoders", "_decoders"):
        monkeypatch.setattr(kombu_json, registry, dict(getattr(kombu_json, registry)))
    kombu_json.register_type(Money, "money", vars, lambda fields: Money(**fields))
    price = Money(Decimal("1.50"), "EUR")
    found = through('.[0], .[2], .[2].amount, (.[2] | .currency = "USD"), .[1]', [price, price.amount, price])
    assert found == repr([price, price, price.amount, {"amount": price.amount, "currency": "USD"}, price.amount])


def test_many_typed_values_fit_in_a_scripts_time():
    rows = [{"amount": Decimal(number) / 100, "due": DUE} for number in range(10_000)]
    assert through("map({amount, due})", rows) == repr([rows])
