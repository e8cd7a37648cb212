"""One node as it is being built, and the reading of its config."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from orchestrator.dialects.dialect import Problems, Reporter, cause_of, within
from orchestrator.dialects.keys import refuse_unknown
from orchestrator.dialects.parallelfork import memory
from orchestrator.dialects.parallelfork.expressions import Reader
from orchestrator.dialects.parallelfork.graph import CAPTIONS, GraphNode
from orchestrator.dialects.parallelfork.templates import Filler, Templates, has_expression
from orchestrator.errors import did_you_mean
from orchestrator.plan import Expr, Fault
from orchestrator.values import Json, as_text


def folded(key: str) -> str:
    """The format's pages write one key as `FailFast`, `failFast` and `fail_fast`."""
    return key.replace("_", "").lower()


def _cause(error: Any) -> str:
    cause = cause_of(error).removeprefix("Input ")
    return cause if error["type"] == "missing" else f"{cause}, and is {as_text(error['input'])[:80]}"


class Config(BaseModel):
    """The settings of a built-in node. Literal ones are checked at load, and all of them when the node runs."""

    @classmethod
    def of(cls, given: Json) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise Fault("; ".join(f"{within('', one['loc'])} {_cause(one)}" for one in error.errors())) from None

    @classmethod
    def spelt(cls, config: Mapping[str, Json]) -> dict[str, str]:
        """The config's key for each setting that it has."""
        names = {folded(name): name for name in cls.model_fields}
        return {names[folded(key)]: key for key in config if folded(key) in names}


@dataclass
class NodeBuilder(Reporter):
    node: GraphNode
    reader: Reader
    problems: Problems

    def __post_init__(self) -> None:
        self.location, self.before = f"{self.node.location}.config", f"in {self.node}, "

    def step(self) -> dict[str, Any]:
        """What every step of the plan takes from its node."""
        id, type = self.node.id, self.node.type
        fields = {"name": id, "kind": type, "title": type, "origin": self.node.location}
        return fields | {"after": lambda scope, output: memory.ran(scope, id)}

    def input(self, config: dict[str, Json], fillers: Mapping[str, Filler] = {}) -> Expr[Json]:
        return Templates(partial(self.reader.compile, self.node), self.problems).compile(config, self.location, fillers)

    def settings(self, model: type[Config]) -> dict[str, Json]:
        """The node's config under the model's own names, checked as far as it is literal. Null is absent."""
        config, keys = self.node.config, model.spelt(self.node.config)
        for key in config:
            if key not in keys.values():
                self._stray(key, model, keys)
        settings = {name: config[key] for name, key in keys.items() if config[key] is not None}
        try:
            model.model_validate(settings)
        except ValidationError as error:
            for one in error.errors():
                if not has_expression(one["input"]):
                    name = str(one["loc"][0])
                    key = keys.get(name, name)
                    self.problem(f"{key} {_cause(one)}", key)
        return settings

    def _stray(self, key: str, model: type[Config], keys: Mapping[str, str]) -> None:
        config = self.node.config
        if twin := next((other for other in keys.values() if folded(other) == folded(key)), None):
            if config[twin] != config[key]:
                self.problem(f"{key} and {twin} are one setting, with two values", key)
        elif close := did_you_mean(key, model.model_fields.keys() - keys.keys()):
            self.problem(f"{key} is unknown{close}", key)
        else:
            refuse_unknown(self.problems, self.location, {key: config[key]}, CAPTIONS, ())
