"""YAML 1.2 as JSON values: dates and `no` stay text, and keys are text."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from orchestrator.dialects.refusals import refusal
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, exact_number

_TAG = "tag:yaml.org,2002:"


class _Constructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        if _expanded_size(node, {}) > settings().max_definition_bytes:
            raise refusal(past_limit("the file, with its aliases expanded,", "max_definition_bytes"))
        return super().construct_document(node)

    def construct_exact_float(self, node: ScalarNode) -> Any:
        try:
            return exact_number(node.value)
        except ValueError:
            raise refusal(f"{node.value} is not a JSON number; quote it", f"line {node.start_mark.line + 1}") from None


_Constructor.add_constructor(f"{_TAG}float", _Constructor.construct_exact_float)
for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"{_TAG}{_tag}", SafeConstructor.construct_yaml_str)


def _expanded_size(node: Node, sizes: dict[int, float]) -> float:
    """Each node is measured once, so an alias bomb costs no more than its text. Duplicate keys are refused here."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        sizes[id(node)] = float("inf")  # what an alias to a node from inside it expands to
        inside = node.value
        if isinstance(node, MappingNode):
            _refuse_duplicates([key for key, _ in inside])
            node.value = [(_as_written(key), value) for key, value in inside]
            inside = [part for pair in inside for part in pair]
        sizes[id(node)] = 2 + sum(_expanded_size(part, sizes) for part in inside)
    return sizes[id(node)]


def _as_written(key: ScalarNode) -> ScalarNode:
    """Read as numbers, the keys `007` and `1.10` would change, and `1` and `true` would be one."""
    return key if key.tag == f"{_TAG}merge" else ScalarNode(f"{_TAG}str", key.value, key.start_mark, key.end_mark)


def _refuse_duplicates(keys: list[Node]) -> None:
    seen = set()
    for key in keys:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, ScalarNode):
            raise refusal("a key must be plain text; quote a value that starts with '{' or '['", line)
        if key.value in seen:
            raise refusal(f"duplicate key {key.value!r}", line)
        seen.add(key.value)


def _hint(lines: list[str]) -> str:
    """A likely cause of an error on the last of these lines."""
    if "${" in lines[-1]:
        return "; quote an expression that holds ': ' or ' #', or that is inside { } or [ ]"
    pasted = next((number for number, line in enumerate(lines, 1) if "\N{NO-BREAK SPACE}" in line), None)
    return f"; line {pasted} has a no-break space, which YAML does not take for a space" if pasted else ""


def parse_yaml(text: str) -> Json:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        documents = [document for document in yaml.load_all(text) if document is not None]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        location = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        hint = _hint(text.split("\n")[: mark.line + 1]) if mark else ""
        raise refusal(f"not valid YAML: {error.problem or error.context}{hint}", location) from None
    except (YAMLError, ValueError) as error:
        raise refusal(f"not valid YAML: {error}") from None
    except RecursionError:
        raise refusal(past_limit("the nesting", "max_nesting")) from None
    if len(documents) != 1:
        raise refusal("it holds several YAML documents; save each as a file" if documents else "it is empty")
    return documents[0]
