"""The sandbox of JavaScript and jq."""

import pytest

from orchestrator.actions import javascript, jq
from orchestrator.plan import Fault


def test_javascript_reaches_nothing_outside_and_keeps_nothing():
    javascript.evaluate(["globalThis.left = 1"], {})
    names = ["std", "os", "require", "process", "fetch", "left"]
    assert javascript.evaluate([f"[{', '.join(f'typeof {name}' for name in names)}]"], {}) == ["undefined"] * 6


@pytest.mark.parametrize(
    ("program", "result"),
    [("undefined", None), ("4 / 2", 2), ("let s = ''; for (let i = 0; i < 3000; i++) s += 'ab'; s", "ab" * 3000)],
)
def test_javascript_results(program, result):
    assert javascript.evaluate([program], {}) == result


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("throw new Error('bad sum')", "Error: bad sum"),
        ("throw new Error('out of memory')", "Error: out of memory"),
        ("(function f() { f() })()", "stack"),
        ("new Promise(() => {})", "nothing can settle"),
    ],
)
def test_javascript_errors(program, cause):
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


def test_jq_variables_comments_and_quotes():
    assert jq.evaluate("""[.a, $b, 'single', "it's"] # isn't code""", {"a": 1}, {"b": 2}) == [[1, 2, "single", "it's"]]
