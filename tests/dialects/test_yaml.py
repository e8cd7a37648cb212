"""YAML as people save it."""

from decimal import Decimal

import pytest

from orchestrator import InvalidDefinition, dialects
from orchestrator.dialects.files import read_document
from tests.support.fleet import ROOT

EXAMPLE = ROOT / "examples/zigflow/race.yaml"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "workflow.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(path)

    return read


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"\ufeff{text}",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.rstrip(),
        lambda text: f"---\n{text}...\n",
        lambda text: f"{text}---\n",
    ],
)
def test_the_way_it_is_saved_changes_nothing(read, save):
    assert read(save(EXAMPLE.read_text())) == read_document(EXAMPLE)


def test_dates_and_no_stay_text(read):
    words = ["no", "NO", "yes", "on", "off", "2030-01-31", "2030-01-31T09:00:00Z", "12:30:00", "1.0.0", "="]
    assert read("".join(f"- {word}\n" for word in words)) == words


def test_numbers_keep_their_digits(read):
    numbers = [True, None, 1.5, 1000.0, 2**70, Decimal("0.1234567890123456789012")]
    assert read(f"[true, ~, 1.5, 1e3, {2**70}, 0.1234567890123456789012]") == numbers


def test_keys_are_text_as_written(read):
    keys = ["404", "007", "7", "1.10", "1", "true", "null", "2030-01-31"]
    assert list(read("".join(f"{key}: x\n" for key in keys))) == keys


def test_aliases_and_merge_keys_are_expanded(read):
    document = read("base: &base {a: &one 1, b: 2}\ncopy: *base\nmerged:\n  <<: *base\n  b: 3\n  *one : *one\n")
    assert (document["copy"], document["merged"]) == ({"a": 1, "b": 2}, {"a": 1, "b": 3, "1": 1})


def bomb(holder):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {holder % ', '.join([f'*a{n}'] * 9)}\n" for n in range(30)
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2\n", "line 4: duplicate key 'c'"),
        ("1: a\n'1': b\n", "line 2: duplicate key '1'"),
        ("<<: {a: 1}\nb: 1\nb: 2\n", "line 3: duplicate key 'b'"),
        (bomb("[%s]"), "with its aliases expanded, is past the limit"),
        (bomb("{<<: [%s]}"), "with its aliases expanded, is past the limit"),
        ("a: &a [*a]", "with its aliases expanded, is past the limit"),
        ("- " * 2000, "the nesting is past the limit"),
        ("a:\n\tb: 1\n", "line 2, column 1: not valid YAML"),
        ("a: ${ {b: 1} }\n", "line 1, column 9: not valid YAML: mapping values are not allowed here; quote"),
        ("a: {b: ${ .c }}\n", "quote"),
        ("a:\N{NO-BREAK SPACE}1\nb: 2\n", "line 1 has a no-break space"),
        ("a: {{ b }}\n", "line 1: a key must be plain text"),
        ("a: .inf\n", "line 1: .inf is not a JSON number"),
        ("a: !!python/name:len ''\n", "could not determine a constructor"),
        ("a: 1\n---\na: 2\n", "several YAML documents"),
        ("# nothing\n", "it is empty"),
        ("a: é".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals_name_the_cause(read, content, expected):
    with pytest.raises(InvalidDefinition) as caught:
        read(content)
    assert expected in str(caught.value)


def test_a_value_that_json_lacks_is_refused(tmp_path):
    path = tmp_path / "workflow.yml"
    path.write_text(f"{EXAMPLE.read_text()}extra: !!set {{a}}\n")
    with pytest.raises(InvalidDefinition, match="not JSON"):
        dialects.load([path])
