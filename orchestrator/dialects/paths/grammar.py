"""Jayway's grammar, as additions to the library's."""

import re
from collections.abc import Iterator
from typing import ClassVar

import pyjson5
from jsonpath import JSONPath, JSONPathEnvironment, JSONPathError, JSONPathSyntaxError, Lexer, Parser
from jsonpath import token as tokens
from jsonpath.filter import BaseExpression, FilterExpressionLiteral, RegexLiteral
from jsonpath.segments import JSONPathSegment
from jsonpath.selectors import SingularQuerySelector
from jsonpath.stream import TokenStream
from jsonpath.token import Token

from orchestrator.dialects.paths.functions import FUNCTIONS
from orchestrator.dialects.paths.operators import OPERATORS
from orchestrator.dialects.paths.queries import Absolute, Call, Comparison, Listed, Query, Relative
from orchestrator.dialects.paths.segments import Segment
from orchestrator.dialects.paths.text import BadPath, unescape
from orchestrator.values import exact_number

_WORDS = "|".join(name for name in OPERATORS if name.isalpha())
_RULES = {
    "CALL": r"\.\w+\(",
    "SCAN": r"\.{2,3}",
    "DOT_BEFORE_BRACKET": r"\.(?=\[)",
    "DOT_BEFORE_KEY": r"\.(?!~)",
    "KEY_AFTER_DOT": r"""(?<=\.)[^\s.\[\]()<>=!~&|,*'"]+""",
    "OPERATOR": rf"""[=!]==|(?<=[\s)\]'"])(?i:{_WORDS})\b(?=\s*[^\s\],.(])""",
    "NUMBER_AFTER_COLON": r":(?=-?\d+\.\d)",  # the library's pattern for a float would take the colon
    "OPEN_BRACE": r"\{",
    "CLOSE_BRACE": r"\}",
}
_KINDS = {"SCAN": tokens.TOKEN_DDOT, "DOT_BEFORE_KEY": tokens.TOKEN_DOT, "KEY_AFTER_DOT": tokens.TOKEN_NAME}
_STRINGS = (tokens.TOKEN_SINGLE_QUOTE_STRING, tokens.TOKEN_DOUBLE_QUOTE_STRING)
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class _Lexer(Lexer):
    def compile_rules(self) -> re.Pattern[str]:
        self.re_pattern = r"/(?P<G_RE>(?:(?!(?<!\\)/).)*)/(?P<G_RE_FLAGS>[aimsxduU]*)"
        own = "".join(f"(?P<{kind}>{pattern})|" for kind, pattern in _RULES.items())
        return re.compile(own + super().compile_rules().pattern, re.DOTALL)

    def tokenize(self, path: str) -> Iterator[Token]:
        for token in super().tokenize(path):
            token.kind = token.value.lower() if token.kind == "OPERATOR" else _KINDS.get(token.kind, token.kind)
            if token.kind in _STRINGS:
                token.value = unescape(token.value)
            if token.kind != "DOT_BEFORE_BRACKET":
                yield token


class _Parser(Parser):
    """For one path, of which it notes what the dialect must know."""

    BINARY_OPERATORS: ClassVar = Parser.BINARY_OPERATORS | {name: name for name in OPERATORS}  # type: ignore[misc]
    PRECEDENCES: ClassVar = Parser.PRECEDENCES | dict.fromkeys(OPERATORS, Parser.PRECEDENCE_RELATIONAL)  # type: ignore[misc]

    def __init__(self, *, env: JSONPathEnvironment) -> None:
        super().__init__(env=env)
        self.roots: list[str] = []
        self.has_bare_key = False
        collections = {tokens.TOKEN_LBRACKET: self.parse_list_literal, "OPEN_BRACE": self._parse_object}
        self.token_map |= collections
        self.list_item_map |= collections

    def parse_query(self, stream: TokenStream) -> Iterator[JSONPathSegment]:
        while True:
            parsed = list(super().parse_query(stream))
            is_called = stream.current().kind == "CALL"
            yield from (Segment(one, is_last=one is parsed[-1] and not is_called) for one in parsed)
            if not is_called:
                return
            yield self._parse_call(stream)

    def _parse_call(self, stream: TokenStream) -> Call:
        token = stream.next()
        name = token.value[1:-1]
        if name not in FUNCTIONS:
            raise JSONPathSyntaxError(f"{name}() is not one of {', '.join(FUNCTIONS)}", token=token)
        arguments: list[BaseExpression] = []
        stream.skip_whitespace()
        while stream.current().kind != tokens.TOKEN_RPAREN:
            if arguments:
                stream.eat(tokens.TOKEN_COMMA, f"{name}( is not closed")
            arguments.append(self.parse_filter_expression(stream))
        stream.next()
        return Call(self.env, token, FUNCTIONS[name], arguments)

    def parse_relative_query(self, stream: TokenStream) -> BaseExpression:
        stream.next()
        return Relative(JSONPath(env=self.env, segments=self.parse_query(stream)))

    def parse_absolute_query(self, stream: TokenStream) -> BaseExpression:
        first, outer_roots = stream.next(), self.roots.copy()
        path = JSONPath(env=self.env, segments=self.parse_query(stream))
        text = "$" + first.path[first.index + 1 : stream.current().index].strip()
        self.roots = [*outer_roots, text]
        return Absolute(path, text)

    def parse_singular_query_selector(self, stream: TokenStream) -> SingularQuerySelector:
        self.has_bare_key = True
        return super().parse_singular_query_selector(stream)

    def parse_infix_expression(self, stream: TokenStream, left: BaseExpression) -> BaseExpression:
        token = stream.current()
        if token.kind not in self.BINARY_OPERATORS:
            raise JSONPathSyntaxError(f"{token.value!r} is not an operator", token=token)
        operator = self.BINARY_OPERATORS[token.kind]
        if operator not in OPERATORS:
            return super().parse_infix_expression(stream, left)
        stream.next()
        return Comparison(left, operator, self.parse_filter_expression(stream, self.PRECEDENCES[token.kind]))

    def parse_integer_literal(self, stream: TokenStream) -> BaseExpression:
        text = stream.next().value
        return FilterExpressionLiteral(value=int(text) if text.lstrip("-").isdecimal() else exact_number(text))

    parse_float_literal = parse_integer_literal

    def parse_list_literal(self, stream: TokenStream) -> BaseExpression:
        return Listed(super().parse_list_literal(stream).children())

    def _parse_object(self, stream: TokenStream) -> BaseExpression:
        first = last = stream.next()
        depth = 1
        while depth and last.kind != tokens.TOKEN_EOF:
            last = stream.next()
            depth += (last.kind == "OPEN_BRACE") - (last.kind == "CLOSE_BRACE")
        try:
            return FilterExpressionLiteral(value=pyjson5.decode(first.path[first.index : last.index + 1]))
        except pyjson5.Json5Exception:
            raise JSONPathSyntaxError("an object in it is not JSON", token=first) from None

    def parse_regex(self, stream: TokenStream) -> BaseExpression:
        pattern, letters = stream.next().value, stream.next().value
        flags = sum(_FLAGS.get(letter, 0) for letter in set(letters))
        knows_unicode = "u" in letters.lower() or re.match(r"\(\?\w*u", pattern)  # Java's default is ASCII
        return RegexLiteral(value=re.compile(pattern, flags if knows_unicode else flags | re.ASCII))


class _Environment(JSONPathEnvironment):
    lexer_class = _Lexer
    parser_class = _Parser


def compile_query(text: str, query: str) -> Query:
    """`query` is the part of the path `text` that follows its plain beginning."""
    environment = _Environment(filter_caching=False, unicode_escape=False)
    try:
        compiled = environment.compile(f"${query}")
    except (JSONPathError, re.error, ValueError, OverflowError) as error:
        raise BadPath(f"{text!r} is not a valid path: {error.args[0]}") from None
    parser = environment.parser
    assert isinstance(parser, _Parser)
    return Query(compiled, tuple(parser.roots), parser.has_bare_key)
