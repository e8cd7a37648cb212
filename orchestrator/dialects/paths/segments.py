"""The steps of a path, where Jayway's differ from the library's."""

from collections.abc import Iterable, Iterator

from jsonpath import JSONPathMatch
from jsonpath.segments import JSONPathChildSegment, JSONPathRecursiveDescentSegment, JSONPathSegment
from jsonpath.selectors import Filter, FilterContext, IndexSelector, JSONPathSelector, NameSelector, SliceSelector

from orchestrator.dialects.paths.operators import plain
from orchestrator.values import TypedObject, find_key, with_missing_keys


class Segment(JSONPathChildSegment):
    def __init__(self, parsed: JSONPathSegment, *, is_last: bool) -> None:
        super().__init__(env=parsed.env, token=parsed.token, selectors=parsed.selectors)
        self._is_scan = isinstance(parsed, JSONPathRecursiveDescentSegment)
        names = [one.name for one in self.selectors if isinstance(one, NameSelector)]
        self._merged = names if is_last and len(names) == len(self.selectors) > 1 else []
        is_single = len(self.selectors) == 1 and isinstance(self.selectors[0], NameSelector | IndexSelector)
        self.is_definite = not self._is_scan and (is_single or bool(self._merged))

    def resolve(self, nodes: Iterable[JSONPathMatch]) -> Iterator[JSONPathMatch]:
        for node in _descend(nodes) if self._is_scan else map(_opened, nodes):
            if self._merged:
                yield from self._merge(node)
            else:
                for selector in self.selectors:
                    yield from self._select(selector, node)

    def _merge(self, node: JSONPathMatch) -> Iterator[JSONPathMatch]:
        """Several keys at the end of a path give one object. A scan wants all of them."""
        if isinstance(node.obj, dict):
            found = {name: find_key(node.obj, name) for name in self._merged if name in node.obj}
            if not self._is_scan or found.keys() == set(self._merged):
                yield node.new_child(with_missing_keys(found), "")

    def _select(self, selector: JSONPathSelector, node: JSONPathMatch) -> Iterable[JSONPathMatch]:
        is_list = isinstance(node.obj, list)
        if isinstance(selector, IndexSelector | SliceSelector) and not is_list:
            return ()
        if not isinstance(selector, Filter):
            return selector.resolve(node)
        if is_list:
            return () if self._is_scan else selector.resolve(node)  # a scan comes to each item by itself
        context = FilterContext(env=self.env, current=node.obj, root=node.root, extra_context=node.filter_context())
        return [node] if isinstance(node.obj, dict) and selector.expression.evaluate(context) else ()


def _opened(node: JSONPathMatch) -> JSONPathMatch:
    return node.new_child(node.obj.content, "") if isinstance(node.obj, TypedObject) else node


def _descend(nodes: Iterable[JSONPathMatch]) -> Iterator[JSONPathMatch]:
    """Every object and list, each before those inside it, at any depth."""
    for node in nodes:
        pending = [node.obj]
        while pending:
            value = plain(pending.pop())
            if isinstance(value, dict | list):
                yield node.new_child(value, "")
                pending += reversed(value.values() if isinstance(value, dict) else value)
