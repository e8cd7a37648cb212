"""Running a compiled path, and the paths and comparisons inside its filters."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from jsonpath import CompoundJSONPath, JSONPath, JSONPathMatch, NodeList
from jsonpath.filter import BaseExpression, InfixExpression, ListLiteral, RelativeFilterQuery, RootFilterQuery
from jsonpath.segments import JSONPathChildSegment
from jsonpath.selectors import FilterContext
from jsonpath.token import Token

from orchestrator.dialects.paths.functions import Function
from orchestrator.dialects.paths.operators import OPERATORS, Members, plain
from orchestrator.dialects.paths.segments import Segment
from orchestrator.values import NOTHING, Json

_READ_ROOT = "read root"  # in the library's filter context


class Query(NamedTuple):
    compiled: JSONPath | CompoundJSONPath
    roots: tuple[str, ...]  # the text of each `$...` in it
    has_bare_key: bool

    @property
    def starts_with_arguments(self) -> bool:
        first = self.compiled.segments[0] if isinstance(self.compiled, JSONPath) and self.compiled.segments else None
        return isinstance(first, Call) and bool(first.arguments)

    def run(self, value: Json, read_root: Callable[[str], Json]) -> Json:
        @cache
        def read(text: str) -> Json:
            found = read_root(text)
            return Members(found) if isinstance(found, list) else found

        if isinstance(self.compiled, JSONPath):
            return _Found.of(self.compiled, value, {_READ_ROOT: read}).value()
        return self.compiled.findall(value, filter_context={_READ_ROOT: read}) if isinstance(value, dict | list) else []


class _Found(NamedTuple):
    nodes: list[JSONPathMatch]
    is_definite: bool

    @classmethod
    def of(cls, path: JSONPath, value: Json, extra: Mapping[str, Any]) -> "_Found":
        start = _node(value, extra)
        found = cls([] if value is NOTHING else [start], True)
        for segment in path.segments:
            if isinstance(segment, Call):
                found = segment.apply(found, start)
            else:
                assert isinstance(segment, Segment)
                found = cls(list(segment.resolve(found.nodes)), found.is_definite and segment.is_definite)
        return found

    def value(self) -> Json:
        if self.is_definite:
            return self.nodes[0].obj if self.nodes else NOTHING
        return [node.obj for node in self.nodes]


def _node(value: Json, extra: Mapping[str, Any]) -> JSONPathMatch:
    return JSONPathMatch(filter_context=extra, obj=value, parent=None, path="", parts=(), root=value)


class Call(JSONPathChildSegment):
    def __init__(self, env: Any, token: Token, function: Function, arguments: list[BaseExpression]) -> None:
        super().__init__(env=env, token=token, selectors=())
        self.function, self.arguments = function, arguments

    def apply(self, found: _Found, start: JSONPathMatch) -> _Found:
        """To each match, unless none is of a kind that the function takes; then to the list of them."""
        context = FilterContext(env=self.env, current=start.obj, root=start.root, extra_context=start.filter_context())
        arguments = [_operand(argument, context) for argument in self.arguments]
        values = [plain(node.obj) for node in found.nodes]
        is_for_each = (
            any(isinstance(one, self.function.takes) for one in values) if values else not self.function.summarises
        )
        if not (found.is_definite or is_for_each):
            values = [[node.obj for node in found.nodes]]
        is_definite = found.is_definite or not is_for_each
        results = [self.function.apply(value, arguments) for value in values]
        kept = [None if one is NOTHING else one for one in results if not (is_definite and one is NOTHING)]
        return _Found([start.new_child(one, "") for one in kept], is_definite)

    def resolve(self, nodes: Iterable[JSONPathMatch]) -> Iterable[JSONPathMatch]:
        return [result for node in nodes for result in self.apply(_Found([node], True), node).nodes]


class Relative(RelativeFilterQuery):
    """`@...`"""

    def find(self, context: FilterContext) -> _Found:
        return _Found.of(self.path, context.current, context.extra_context)

    def evaluate(self, context: FilterContext) -> object:
        return NodeList(self.find(context).nodes)


class Absolute(RootFilterQuery):
    """`$...`, which the dialect looks up by its text."""

    def __init__(self, path: JSONPath, text: str) -> None:
        super().__init__(path)
        self.text = text
        self._is_definite = all(isinstance(one, Segment) and one.is_definite for one in path.segments)

    def value(self, context: FilterContext) -> Json:
        return context.extra_context[_READ_ROOT](self.text)

    def evaluate(self, context: FilterContext) -> object:
        value = self.value(context)
        values = value if isinstance(value, list) and not self._is_definite else [] if value is NOTHING else [value]
        return NodeList(_node(one, context.extra_context) for one in values)


class Listed(ListLiteral):
    _members: Members | None = None

    def evaluate(self, context: FilterContext) -> object:
        self._members = self._members or Members(item.evaluate(context) for item in self.items)
        return self._members


class Comparison(InfixExpression):
    def evaluate(self, context: FilterContext) -> bool:
        return OPERATORS[self.operator](plain(_operand(self.left, context)), plain(_operand(self.right, context)))


def _operand(expression: BaseExpression, context: FilterContext) -> Json:
    if isinstance(expression, Relative):
        return expression.find(context).value()
    return expression.value(context) if isinstance(expression, Absolute) else expression.evaluate(context)
