"""JSONPath, with the values that Jayway's library gives or documents."""

import time
from datetime import date
from decimal import Decimal

import pytest

from orchestrator.dialects import paths
from orchestrator.values import NOTHING, dumps, from_python, to_python, with_missing_keys
from orchestrator.values.typed import typed

DATA = {
    "items": [
        {"id": 1, "s": "NEW", "tags": ["a"], "n": "7", "ok": True, "o": {"k": 1.5}, "@href": "u"},
        {"id": 2, "s": "OLD", "tags": [], "n": "10", "ok": False, "x": None, "size": 9},
        {"id": 3, "s": "", "tags": ["a", "b"], "n": "é", "x": 0},
    ],
    "order": {"total": 50, "cur": "EUR"},
    "nums": [3, 1, 2],
    "big": [2**63, 2**63 + 1],
    "text": "hello",
    "keys": {"0": "zero", "it's": 1, "a b": 2},
    "limit": 2,
}


def read(text, data=DATA):
    return paths.parse(text).resolve(lambda path: path.find(data))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$", DATA),
        ("items.[0].id", 1),
        ("items[*].@href", ["u"]),
        ("items[*].tags.[0]", ["a", "a"]),
        ("keys.0", "zero"),
        ("keys['it\\'s']", 1),
        ("keys[0,1]", []),
        ("text[0:2]", []),
        ("nums[-2:]", [1, 2]),
        ("nums[2,0]", [2, 3]),
        ("order['cur','total','none']", {"cur": "EUR", "total": 50}),
        ("items[:2]['id','x']", [{"id": 1}, {"id": 2, "x": None}]),
        ("items[0]['o','tags'].k", [1.5]),
        ("items..['id','size']", [{"id": 2, "size": 9}]),
        ("items..size", [9]),
        ("items...k", [1.5]),
        ("$..[?(@.k > 1)]", [{"k": 1.5}]),
        ("order[?(@.total > 10)].cur", ["EUR"]),
        ("order[?(@.total > 99)]", []),
        ("nums[?(@ >= $.limit)]", [3, 2]),
        ("big[?(@ == 9223372036854775809)]", [2**63 + 1]),
        ("absent[*]", []),
        ("order.length()", 2),
        ("order.keys()", ["total", "cur"]),
        ("nums.avg()", 2.0),
        ("nums.stddev()", 0.8164965809277263),
        ("nums.max(7, $.order.total)", 50),
        ("nums.index(-2)", 1),
        ("nums.append(4)", [3, 1, 2, 4]),
        ("items.last().id", 3),
        ("items[*].tags.length()", [1, 0, 2]),
        ("items[*].id.sum()", 6),
        ("items[?(@.id > 1)].id.length()", 2),
        ("items[?(@.id > 1)].first().id", 2),
        ("$.sum($.items[*].id, 4)", 10),
        ('$.concat($.text, "-", $.limit)', "hello-2"),
    ],
)
def test_a_path_gives_what_jayway_gives(path, value):
    assert dumps(read(path)) == dumps(value)


@pytest.mark.parametrize("path", ["absent.length()", "text.length()", "nums.index(3)", "absent['a','b']", "keys[0]"])
def test_a_plain_path_that_finds_nothing_gives_nothing(path):
    assert read(path) is NOTHING


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("@.id == '1'", [1]),
        ("@.id === '1'", []),
        ("@.n == 7", [1]),
        ("@.n > 5", []),
        ("@.ok == 1", []),
        ("@.id == true", []),
        ("@.x == null", [2]),
        ("@.x != null", [1, 3]),
        ("@.none == @.neither", []),
        ("@.ok", [1, 2]),
        ("!@.x", [1]),
        ("@.ok <= true", []),
        ("@.tags == ['a']", [1]),
        ('@.o == {"k":1.5}', [1]),
        ("@.s in ['NEW', \"OLD\"]", [1, 2]),
        ("@.id in ['1', true]", [1]),
        ("@.s NIN ['NEW']", [2, 3]),
        ("'E' in @.s", []),
        ("@.s contains 'E'", [1]),
        ("@.tags subsetof ['a']", [1, 2]),
        ("@.tags anyof ['b', 'c']", [3]),
        ("@.tags noneof ['b']", [1, 2]),
        ("@.tags size 2", [3]),
        ("@.size == 9", [2]),
        ("@.s empty true", [3]),
        ("@.tags empty false", [1, 3]),
        ("@.tags.length() > 1", [3]),
        ("@.tags[?(@ == 'b')] empty false", [3]),
        ("@.s =~ /new/i", [1]),
        ("@.s =~ /E/", []),
        ("@.id =~ /[12]/", [1, 2]),
        ("@.n =~ /\\w+/", [1, 2]),
        ("@.n =~ /\\w+/U", [1, 2, 3]),
        ("@.id==1 || @.id>1 && @.x==0", [1, 3]),
        ("!(@.id == 1 || @.id == 2)", [3]),
        ("@.id < $.nums.length()", [1, 2]),
        ("@.id in $.nums[?(@ < $.limit)]", [1]),
        ("length(@.s) == 3 and not @.size", [1]),
    ],
)
def test_a_filter_keeps_the_items_that_match(condition, ids):
    assert read(f"items[?({condition})].id") == ids


@pytest.mark.parametrize("path", ["a[", "a[?(@.b near 1)]", "a[?(@.b =~ /(/)]", "a.total()", "a.sum(1", "a[?(@ == {)]"])
def test_a_malformed_path_is_refused(path):
    with pytest.raises(paths.BadPath, match="is not a valid path"):
        paths.parse(path)


def test_a_key_without_quotes_is_objected_to():
    assert "without quotes" in paths.parse("items[name]").objection
    assert not paths.parse("items[*]['name']").objection


def test_inner_paths_are_known_at_load_and_looked_up_once_when_needed():
    path = paths.parse("items[?(@.id in $.nums[?(@ < $.limit)])].id")
    assert [(one.steps, one.is_inner) for one in path.inner] == [(("nums",), True), (("limit",), True)]
    asked = []

    def lookup(data):
        return lambda one: asked.append(one.step(0)) or one.find(data[one.step(0)], 1)

    assert (path.resolve(lookup(DATA)), asked) == ([1], ["items", "nums", "limit"])
    asked.clear()
    assert (path.resolve(lookup({"items": []})), asked) == ([], ["items"])


def test_typed_values_compare_as_json_and_keep_their_types():
    rows = [{"due": date(2030, 1, day), "amount": Decimal(f"0.{day}0")} for day in (1, 2, 3)]
    data = from_python({"rows": rows}, "rows")
    assert to_python(read("rows[?(@.due > '2030-01-01' && @.amount <= 0.2)]", data)) == [rows[1]]
    assert to_python(read("rows[?(@.amount in [0.1])].due", data)) == [date(2030, 1, 1)]
    assert repr(to_python(read("rows[:2].amount.sum()", data))) == "Decimal('0.30')"
    assert repr(to_python(read("rows..amount.max()", data))) == "Decimal('0.30')"


def test_a_typed_object_is_read_as_its_json_form():
    price = typed("money", {"cents": 5})
    assert read("all[?(@.cents == 5)]", {"all": [price]})[0] is price
    assert read("$..cents", {"all": [price]}) == [5]


def test_several_keys_keep_what_stands_for_nothing():
    picked = read("$['a','b']", with_missing_keys({"a": NOTHING, "b": None}))
    assert (read("a", picked), read("b", picked)) == (NOTHING, None)


def test_text_is_never_read_as_json():
    assert read("text[*]", {"text": "[1, 2]"}) == []


def test_a_scan_goes_to_any_depth():
    data = {"id": 1}
    for _ in range(500):
        data = {"in": data}
    assert read("$..id", data) == [1]


def test_matching_one_long_list_against_another_is_not_quadratic():
    began = time.process_time()
    assert len(read("a[?(@ in $.b)]", {"a": list(range(20_000)), "b": list(range(0, 40_000, 2))})) == 10_000
    assert time.process_time() - began < 5
