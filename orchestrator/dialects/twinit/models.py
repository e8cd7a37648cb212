"""The shape of Twinit's definitions. Lists of tasks stay raw here, so that each task reports its own problems."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from orchestrator.values import Json

# The keys that cannot change a result: descriptions, and what the service notes on whatever it stores.
INERT = frozenset(
    {
        "_description",
        "_namespaces",
        "_id",
        "_irn",
        "_metadata",
        "_version",
        "_createdAt",
        "_createdBy",
        "_updatedAt",
        "_updatedBy",
    }
)


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: f"_{to_camel(name)}", extra="allow")


class Task(Model):
    name: Annotated[str, Field(min_length=1)]
    type: str
    sequenceno: Annotated[int, Field(ge=1)] | None = None
    input_params: dict[str, Json] | None = None
    fork_tasks: list[Json] | None = None


class Definition(Model):
    name: Annotated[str, Field(min_length=1)]
    user_type: str | None = None
    timeout_seconds: Annotated[float, Field(ge=0, le=10**10)] | None = None
    task_defs: Annotated[list[Json], Field(min_length=1)]

    @field_validator("name")
    @classmethod
    def _has_no_whitespace(cls, name: str) -> str:
        if name.split() != [name]:
            raise ValueError(f"may not hold whitespace; write {'_'.join(name.split())!r}")
        return name
