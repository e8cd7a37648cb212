"""Definition files as people save them."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec
import pyjson5

from orchestrator.dialects.refusals import refusal
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, loads

YAML_SUFFIXES = (".yaml", ".yml")
SCRIPT_SUFFIXES = (".js", ".mjs")
SUFFIXES = (".json", ".json5", ".jsonc", *YAML_SUFFIXES, *SCRIPT_SUFFIXES)

_JSON_DEPTH = 400  # well within Python's stack, and more than the deepest nesting that is allowed needs


def read_text(path: Path, limit: str = "max_definition_bytes") -> str:
    try:
        if path.stat().st_size > getattr(settings(), limit):
            raise refusal(past_limit("the file", limit))
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise refusal("the file is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError) as error:
        raise refusal(getattr(error, "strerror", None) or str(error)) from None


def parse_json(text: str) -> Json:
    """JSON, or a JavaScript literal with comments, bare keys and trailing commas."""
    if not text.strip():
        raise refusal("it is empty")
    with suppress(msgspec.DecodeError, RecursionError):
        return loads(text)  # which alone keeps every digit of a long decimal
    try:
        return pyjson5.decode(text, maxdepth=_JSON_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise refusal(past_limit("the nesting", "max_nesting")) from None
    except pyjson5.Json5Exception as error:
        position = re.search(r"near (\d+)", error.message or "")
        offset = len(text) if isinstance(error, pyjson5.Json5EOF) or not position else max(0, int(position[1]) - 1)
        location = f"line {text.count(chr(10), 0, offset) + 1}, column {offset - text.rfind(chr(10), 0, offset)}"
        cause = (
            f"unexpected {text[offset]!r}" if offset < len(text) else "it ends before a bracket or a quote is closed"
        )
        raise refusal(f"not valid JSON: {cause}", location) from None


def read_document(path: Path, limit: str = "max_definition_bytes") -> Json:
    text = read_text(path, limit)
    if path.suffix.lower() in YAML_SUFFIXES:
        from orchestrator.dialects.yaml_text import parse_yaml

        return parse_yaml(text)
    return parse_json(text)
