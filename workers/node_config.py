"""The config of a ParallelFork node, as a worker task reads it."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from orchestrator.errors import in_one_line
from orchestrator.values import Typed, as_text, from_python


def _written(value: Any) -> Any:
    """A message is text, so an amount, a date or an id stands in it as it is written in JSON, and bytes as base64."""
    if isinstance(value, dict):
        return {key: _written(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_written, value))
    return as_text(value) if isinstance(value, Typed) else value


class NodeConfig(BaseModel):
    """Takes `html_body`, `htmlBody` and `HtmlBody` alike. A null is absent, and an unknown key is refused."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _one_spelling(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = {name.replace("_", ""): name for name in cls.model_fields}
        folded = {key: key.replace("_", "").lower() for key, value in given.items() if value is not None}
        # The worker's environment holds the credentials, so a reference to a stored one selects nothing.
        return {names.get(short, key): given[key] for key, short in folded.items() if short != "credentialid"}

    @classmethod
    def read(cls, config: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(_written(from_python(config, "the config")))
        except ValidationError as error:
            raise ValueError(in_one_line(error.errors())) from None
