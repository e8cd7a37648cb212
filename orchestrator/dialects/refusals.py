"""Refusing a file for one reason."""

from orchestrator.errors import InvalidDefinition


def refusal(cause: str, location: str = "") -> InvalidDefinition:
    return InvalidDefinition([(location, cause)])
