"""The sandbox of JavaScript and jq."""

import pytest

from orchestrator.actions import javascript, jq
from orchestrator.plan import Fault
from orchestrator.values import NOTHING, find_key


def test_javascript_reaches_nothing_outside_and_keeps_nothing():
    javascript.evaluate(["globalThis.left = 1"], {})
    names = ["std", "os", "require", "process", "fetch", "left"]
    assert javascript.evaluate([f"[{', '.join(f'typeof {name}' for name in names)}]"], {}) == ["undefined"] * 6


@pytest.mark.parametrize(
    ("program", "result"),
    [("undefined", None), ("4 / 2", 2), ("let s = ''; for (let i = 0; i < 3000; i++) s += 'ab'; s", "ab" * 3000)],
)
def test_javascript_returns_its_result_as_json(program, result):
    assert javascript.evaluate([program], {}) == result


@pytest.mark.parametrize(
    ("program", "result"),
    [
        ("new Map([['a', new Map([[1, new Set([2n ** 70n])]])]])", {"a": {"1": [2**70]}}),
        ("new Map([['a', 1]]).keys()", ["a"]),
        ("[new Uint8Array([1, 2]), new Uint8Array([3]).buffer]", [[1, 2], [3]]),
        ("[new Date(0), /a+/g, new String('text')]", ["1970-01-01T00:00:00.000Z", "/a+/g", "text"]),
        ("new TypeError('bad')", {"name": "TypeError", "message": "bad"}),
    ],
)
def test_what_json_lacks_keeps_its_content(program, result):
    assert javascript.evaluate([program], {}) == result


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("0 / 0", "is NaN"),
        ("({fee: 1 / 0})", "has at 'fee' Infinity"),
        ("({due: new Date('x')})", "'due' Invalid Date"),
    ],
)
def test_an_exact_result_cannot_lose_a_number_or_a_date(program, cause):
    with pytest.raises(Fault, match=cause):
        javascript.evaluate([program], {}, exact=True)


def test_undefined_in_an_exact_result_stands_for_nothing():
    result = javascript.evaluate(["({a: undefined, b: null, c: [undefined]})"], {}, exact=True)
    assert result == {"a": None, "b": None, "c": [None]}
    assert (find_key(result, "a"), find_key(result, "b")) == (NOTHING, None)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("throw new Error('bad sum')", "Error: bad sum"),
        ("throw new Error('out of memory')", "Error: out of memory"),
        ("(function f() { f() })()", "stack"),
        ("new Promise(() => {})", "nothing can settle"),
    ],
)
def test_a_javascript_error_names_its_cause(program, cause):
    with pytest.raises(Fault, match=cause):
        javascript.evaluate([program], {})


def test_checking_syntax_runs_nothing():
    assert javascript.syntax_error("while (true) {}") is None
    assert "SyntaxError" in javascript.syntax_error("while (true) {} }")


def test_jq_sees_no_environment_and_no_file(tmp_path):
    (tmp_path / "private.json").write_text("1")
    assert jq.evaluate("[$ENV, env]", None) == [[{}, {}]]
    with pytest.raises(Fault, match="syntax error"):
        jq.evaluate(f'import "private" as $found {{search: "{tmp_path}"}}; $found', None)


def test_jq_takes_variables_comments_and_single_quotes():
    assert jq.evaluate("""[.a, $b, 'single', "it's"] # isn't code""", {"a": 1}, {"b": 2}) == [[1, 2, "single", "it's"]]
