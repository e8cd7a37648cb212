"""The syntax that both flavours share. Lists of tasks stay raw here, so that each task reports its own problems."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, field_validator, model_validator
from pydantic.alias_generators import to_camel

from orchestrator.dialects.serverless.inert import INERT
from orchestrator.errors import did_you_mean
from orchestrator.values import Json

Name = Annotated[str, Field(min_length=1)]
Tasks = Annotated[list[Json], Field(min_length=1)]

_DRAFTS = {
    **{number: f"http://json-schema.org/draft-0{number}/schema#" for number in "467"},
    **{month: f"https://json-schema.org/draft/{month}/schema" for month in ("2019-09", "2020-12")},
}


def unsupported(what: str) -> str:
    return f"{what} is not supported"


def _one_key(item: dict[str, Any]) -> dict[str, Any]:
    if len(item) != 1:
        raise ValueError("should have one key, its name, with the rest indented under that")
    return item


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)
    REFUSED: ClassVar[tuple[str, ...]] = ()  # keys of the DSL for things that we do not run
    PART: ClassVar[str] = ""  # in INERT
    IS_OPEN: ClassVar[bool] = False  # it may have other keys, unless they look like misspellings

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = [*(field.alias or name for name, field in cls.model_fields.items()), *INERT.get(cls.PART, ())]
        causes = [
            unsupported(repr(key)) if key in cls.REFUSED else f"unknown key {key!r}{did_you_mean(key, known)}"
            for key in value
            if key not in known and (not cls.IS_OPEN or did_you_mean(key, known))
        ]
        if causes:
            raise ValueError("; ".join(causes))
        return {key: item for key, item in value.items() if item is not None}


class Schema(Model):
    REFUSED = ("resource",)
    format: str = Field("json", pattern="^json(:.*)?$")
    document: Json

    @property
    def draft(self) -> str | None:
        """The version of JSON Schema that `format` names, as in json:draft-07, if there is such a one."""
        named = self.format.partition(":")[2].removeprefix("draft").lstrip("-/0")
        return _DRAFTS.get("2020-12" if self.format == "json" else named)

    def versioned(self) -> Json:
        """The document, which says its version. Raises ValueError."""
        if not isinstance(self.document, dict) or "$schema" in self.document:
            return self.document
        if self.draft is None:
            raise ValueError(f"{unsupported(self.format)}; there are draft-04, draft-06, draft-07, 2019-09 and 2020-12")
        return {"$schema": self.draft, **self.document}


class Input(Model):
    schema_: Schema | None = Field(default=None, alias="schema")
    from_: Json = Field(default=None, alias="from")


class Output(Model):
    schema_: Schema | None = Field(default=None, alias="schema")
    as_: Json = Field(default=None, alias="as")


class Timeout(Model):
    after: Json


class Task(Model):
    PART = "task"
    if_: Json = Field(default=None, alias="if")
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)
    export: Output = Field(default_factory=Output)
    timeout: Json = None
    then: Name = "continue"
    metadata: dict[str, Json] = Field(default_factory=dict)


class Do(Task):
    do: Tasks


class Set(Task):
    set: Json


class Wait(Task):
    wait: Json


class Call(Task):
    call: Name
    with_: Json = Field(default=None, alias="with")


class Endpoint(Model):
    uri: Name
    authentication: Json = None


class Http(Model):
    method: Name
    endpoint: Endpoint
    headers: Json = None
    query: Json = None
    body: Json = None
    output: Literal["content", "raw", "response"] = "content"
    redirect: bool = False

    @field_validator("endpoint", mode="before")
    @classmethod
    def _text_is_the_uri(cls, endpoint: Json) -> Json:
        return {"uri": endpoint} if isinstance(endpoint, str) else endpoint


class Branches(Model):
    branches: Tasks
    compete: bool = False


class Fork(Task):
    fork: Branches


class Iteration(Model):
    each: Name = "item"
    at: Name = "index"
    in_: Json = Field(alias="in")


class For(Task):
    for_: Iteration = Field(alias="for")
    while_: Json = Field(default=None, alias="while")
    do: Tasks


class Case(Model):
    when: Json = None
    then: Name


class Switch(Task):
    switch: list[Annotated[dict[str, Case], AfterValidator(_one_key)]] = Field(min_length=1)

    @property
    def cases(self) -> list[tuple[str, Case]]:
        return [pair for item in self.switch for pair in item.items()]

    @model_validator(mode="after")
    def _one_default(self) -> "Switch":
        if len(defaults := [name for name, case in self.cases if case.when is None]) > 1:
            raise ValueError(f"only one case may have no 'when', and these have none: {', '.join(defaults)}")
        return self


class Error(Model):
    type: Name
    status: int
    title: str | None = None
    detail: str | None = None
    instance: str | None = None


class Raised(Model):
    error: Json


class Raise(Task):
    raise_: Raised = Field(alias="raise")


class ErrorFilter(Model):
    type: str | None = None
    status: int | None = None
    title: str | None = None
    detail: str | None = None
    details: str | None = None  # how the DSL's schema spells `detail` here
    instance: str | None = None


class Errors(Model):
    with_: ErrorFilter = Field(default_factory=ErrorFilter, alias="with")


class Attempts(Model):
    count: NonNegativeInt | None = None
    duration: Json = None


class RetryLimit(Model):
    attempt: Attempts = Field(default_factory=Attempts)
    duration: Json = None


class Jitter(Model):
    from_: Json = Field(alias="from")
    to: Json


class Conditional(Model):
    when: Json = None
    except_when: Json = None


class Retry(Conditional):
    delay: Json = None
    backoff: dict[Literal["constant", "linear", "exponential"], Json] = Field(default_factory=dict, max_length=1)
    limit: RetryLimit = Field(default_factory=RetryLimit)
    jitter: Jitter | None = None


class Catch(Conditional):
    errors: Errors = Field(default_factory=Errors)
    as_: Name = Field("error", alias="as")
    retry: Json = None
    do: Tasks | None = None
    then: Name | None = None


class Try(Task):
    try_: Tasks = Field(alias="try")
    catch: Catch


class Process(Model):
    REFUSED = ("container", "script", "shell")
    workflow: Json
    await_: bool = Field(True, alias="await")
    return_: str | None = Field(default=None, alias="return")


class Run(Task):
    run: Process


# By the key that marks each. `for` comes before `do`, which it also has.
KINDS: dict[str, type[Task]] = {
    "for": For,
    "do": Do,
    "set": Set,
    "wait": Wait,
    "call": Call,
    "fork": Fork,
    "switch": Switch,
    "raise": Raise,
    "try": Try,
    "run": Run,
}
REFUSED_KINDS = ("listen", "emit")
REFUSED_CALLS = ("grpc", "openapi", "asyncapi", "a2a", "mcp")


def kind_of(task: Json) -> str | None:
    return next((kind for kind in (*REFUSED_KINDS, *KINDS) if kind in task), None) if isinstance(task, dict) else None


class Header(Model):
    PART = "document"
    dsl: str
    namespace: str | None = None
    name: Name | None = None
    task_queue: str | None = None
    workflow_type: Name | None = None
    version: Name
    metadata: dict[str, Json] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_named_and_current(self) -> "Header":
        if self.dsl.partition(".")[0] != "1":
            raise ValueError(f"{unsupported(f'dsl {self.dsl}')}; only 1.0 is")
        if not (self.name or self.workflow_type):
            raise ValueError(f"{'workflowType' if self.task_queue else 'name'} is required")
        return self


class Components(Model):
    PART = "use"
    REFUSED = ("extensions",)
    authentications: dict[str, Json] = Field(default_factory=dict)
    errors: dict[str, Json] = Field(default_factory=dict)
    functions: dict[str, Json] = Field(default_factory=dict)
    retries: dict[str, Json] = Field(default_factory=dict)
    timeouts: dict[str, Json] = Field(default_factory=dict)


class Evaluation(Model):
    language: Literal["jq"] = "jq"
    mode: Literal["strict"] = "strict"


class Definition(Model):
    PART = "workflow"
    IS_OPEN = True  # people keep their YAML anchors under a key of their own
    document: Header
    do: Tasks
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)
    use: Components = Field(default_factory=Components)
    timeout: Json = None
    schedule: Json = None
    evaluate: Evaluation | None = None

    @property
    def name(self) -> str:
        return self.document.workflow_type or self.document.name or ""
