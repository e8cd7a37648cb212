"""What a definition says of itself for people to read. Nothing here can refuse it."""

from orchestrator.values import Json


def description(part: Json, *keys: str) -> str:
    """The first text that a part of a document has under one of some keys."""
    found = map(part.get, keys) if isinstance(part, dict) else ()
    return next((text.strip() for text in found if text and isinstance(text, str)), "")


def properties(schema: Json) -> dict[str, dict[str, Json]]:
    """The schema of each key of an object."""
    listed = schema.get("properties") if isinstance(schema, dict) else None
    return {key: one for key, one in listed.items() if isinstance(one, dict)} if isinstance(listed, dict) else {}
