"""What is refused, and what is pointed out, before a ParallelFork graph runs."""

import pytest

from orchestrator import InvalidDefinition, dialects
from tests.support.graphs import assign, echo, fork, graph, join, loop, node

LANES = [echo("a", "all"), echo("b", "all"), join("all")]


def problems(definition):
    with pytest.raises(InvalidDefinition) as refused:
        dialects.load([definition])
    return [str(problem) for problem in refused.value.problems]


def plan(*nodes):
    return dialects.load([graph(*nodes)])[0].plan


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([fork("f", "a b"), echo("a"), echo("b")], "nodes[0]: the ParallelFork 'f' has no ParallelJoin"),
        ([echo("a", "all"), join("all")], "'all' is reached from the top level, which is no lane"),
        ([join("all")], "'all' has no ParallelFork"),
        ([fork("f", "a b c"), *LANES, echo("c", "d"), echo("d")], "the lane 'c' of 'f' ends at 'd' and never reaches"),
        ([fork("f", "a b c"), *LANES, node("c", "echo", "all", {"error": "d"}), echo("d")], "ends at 'd'"),
        ([fork("f", "a b c"), *LANES, loop("c", "d"), echo("d")], "ends at the Loop 'c'"),
        ([fork("f", "g b"), fork("g", "a"), *LANES], "'all' is shared by the forks"),
        ([fork("f", "a b c"), *LANES, echo("c", "j"), join("j")], "end at both"),
        ([fork("f", "a b c"), *LANES, echo("c", "a")], "'a' is reached both from the lane 'a' of 'f' and from"),
        ([fork("f", None)], "has no lanes"),
        ([fork("f", "a b all"), *LANES], "wired straight to the ParallelJoin"),
        ([fork("f", "a b a"), *LANES], "the same node twice"),
        ([fork("f", "a b", MaxParallelism=-1), *LANES], "MaxParallelism should be greater than or equal to 0"),
        ([fork("f", "a b", max_parallelism=1.5), *LANES], "'f', max_parallelism should be a valid integer"),
        ([fork("f", "a b", MaxParallelism=True), *LANES], "should be a whole number"),
        ([fork("f", "a b", MaxParalelism=1), *LANES], "did you mean 'max_parallelism'?"),
        ([fork("f", "a b", FailFast=True, fail_fast=False), *LANES], "one setting, with two values"),
        ([echo("s", "a b"), echo("a"), echo("b")], "leads to 'a', 'b'; put a ParallelFork before them"),
        ([node("f", "ParalelFork", "a b"), echo("a"), echo("b")], "did you mean 'ParallelFork'?"),
        ([echo("a"), echo("a")], "the id 'a' is also that of nodes[0]"),
        ([echo("a", "colect"), echo("collect")], "there is no node 'colect'; did you mean 'collect'?"),
        ([echo("s", "a"), echo("a", "b"), echo("b", "a")], "from 'b' back to 'a' makes a cycle"),
        ([echo("a", "a")], "makes a cycle"),
        ([echo("s", "l"), loop("l", "a", "b"), echo("a"), echo("b", "l")], "makes a cycle"),
        ([echo("a"), echo("b")], "nothing leads to 'a', 'b'"),
        ([loop("l", "a", "b"), echo("a", "b"), echo("b")], "'b' is reached both from"),
        ([node("l", "Loop", items="x")], "needs a node on its body port"),
        ([node("stop", "Break")], "belongs in the body of a Loop"),
        ([loop("l", "f"), fork("f", "c"), node("c", "Continue", "j"), join("j")], "is in the lane 'c' of 'f'"),
        ([echo("a", "t"), node("t", "FormTrigger")], "nothing may lead to it"),
        ([node("if", "IfCondition", None, {"true": "a"}), echo("a")], "we do not run the node type 'IfCondition'"),
        ([node("d", "Delay", None, {"waiting": "a"}, duration_ms=1), echo("a")], "we do not run the port 'waiting'"),
        ([node("d", "Delay", delay_type="until")], "until_utc is required"),
        ([node("d", "Delay", until_utc="tomorrow")], "should be a time such as"),
        ([node("h", "HttpRequest")], "url is required"),
        ([node("h", "HttpRequest", url="x", ssl_verify=False)], "ssl_verify must be true"),
        (
            [node("h", "HttpRequest", url="x", auth_type="bearer", auth_credentials={"credential_id": "c"})],
            "needs token",
        ),
        ([assign("v", "two words", 1)], "letters, digits and underscores"),
        ([echo("a", x="{{ $var.n + 1 }}")], "nodes[0].config.x: we do not run the expression '$var.n + 1'"),
        ([echo("a", x=["{{ $jsn.n }}"])], "did you mean '$json'?"),
        ([echo("a", x="{{ env.HOME }}")], "we cannot read 'env.HOME'"),
        ([echo("a", x="{{ $json.n }")], "is never closed"),
        ([echo("first", "a"), echo("a", x="{{ $output.frist }}")], "did you mean 'first'?"),
        ([{"node_id": "a", "node_type": "echo", "confg": {}}], "did you mean 'config'?"),
        ([loop("l", "a", "a__1"), echo("a"), echo("a__1")], "use another id"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(nodes, words):
    (problem,) = problems(graph(*nodes))
    assert words in problem


def test_two_lanes_may_not_write_one_variable_however_deep():
    nodes = [fork("f", "set l"), assign("set", "total", 1, "all"), loop("l", "deep", "all"), join("all")]
    (problem,) = problems(graph(*nodes, assign("deep", "total", 2)))
    assert "'set' and 'deep' write the variable 'total' from two lanes of the ParallelFork 'f'" in problem
    assert "deep" in plan(*nodes, assign("deep", "other", 2, "again"), assign("again", "other", 3)).named


def test_the_layout_of_the_designer_is_refused_by_name():
    assert "designer" in problems(graph(echo("a")) | {"edges": []})[0]


def test_what_is_allowed_but_doubtful_is_pointed_out():
    nodes = [fork("f", "l b"), loop("l", "set", "all"), assign("set", "total", 1), join("all")]
    causes = [cause for _, cause in plan(*nodes, echo("b", "all", x="{{ $var.totl }} {{ $output.set }}")).warnings]
    assert causes == [
        "the Loop 'l' runs its passes one by one, and holds the lane 'l' of 'f' open until the last",
        "no VariableAssignment sets 'totl', so it is null; did you mean 'total'?",
        "the VariableAssignment 'set' is in another lane, so its output is null here",
    ]


def test_a_long_chain_loads():
    chain = [node(f"n{index}", "echo", f"n{index + 1}", {"error": "n5000"}) for index in range(5000)]
    assert len(plan(*chain, echo("n5000")).named) == 5001


def test_nesting_has_a_limit():
    (problem,) = problems(graph(*(loop(f"n{index}", f"n{index + 1}") for index in range(500)), echo("n500")))
    assert "limit" in problem
