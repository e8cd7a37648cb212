"""The shape of Conductor's definitions. Lists of tasks stay raw here, so that each task reports its own problems.
So do the keys that a stored definition may have in any shape."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator
from pydantic.alias_generators import to_camel

from orchestrator.values import Json

Name = Annotated[str, Field(min_length=1)]
Seconds = Annotated[float, Field(ge=0, le=10**10)]
Values = dict[Any, Json]  # validating the keys as text would take the mark off a MissingKey


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any) -> Any:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class TaskDefinition(Model):
    name: str | None = None
    retry_count: NonNegativeInt = 3
    retry_delay_seconds: Seconds = 60
    retry_logic: Literal["FIXED", "LINEAR_BACKOFF", "EXPONENTIAL_BACKOFF"] = "FIXED"
    backoff_scale_factor: Seconds = 1
    max_retry_delay_seconds: Seconds = 0
    backoff_jitter_ms: Seconds = 0
    timeout_seconds: Seconds = 0
    poll_timeout_seconds: Seconds = 0
    total_timeout_seconds: Seconds = 0
    response_timeout_seconds: Json = None
    timeout_policy: Literal["TIME_OUT_WF", "RETRY", "ALERT_ONLY"] = "TIME_OUT_WF"
    concurrent_exec_limit: NonNegativeInt = 0
    rate_limit_per_frequency: NonNegativeInt = 0
    rate_limit_frequency_in_seconds: Seconds = 1
    input_template: Values = {}
    enforce_schema: Json = False
    input_schema: Json = None
    output_schema: Json = None


class RateLimit(Model):
    rate_limit_key: str = ""
    concurrent_exec_limit: NonNegativeInt = 0
    policy: str = "QUEUE"


class InputExpression(Model):
    expression: str = ""
    type: Literal["JSON_PATH"] = "JSON_PATH"


class SubWorkflowParam(Model):
    name: str = ""
    version: NonNegativeInt | str | None = None
    workflow_definition: Values | str | None = None
    task_to_domain: Json = None


class Task(Model):
    name: Name
    task_reference_name: Name
    type: str = "SIMPLE"
    input_parameters: Values = {}
    input_expression: Json = None
    optional: bool = False
    permissive: bool = False
    start_delay: Seconds = 0
    async_complete: bool = False
    retry_count: NonNegativeInt | None = None
    task_definition: TaskDefinition | None = None

    fork_tasks: list[list[Json]] = []
    dynamic_fork_tasks_param: str = ""
    dynamic_fork_tasks_input_param_name: str = ""
    dynamic_fork_join_tasks_param: str = ""
    join_on: list[str] = []
    default_exclusive_join_task: list[str] = []
    max_parallelism: Json = None
    compete: Json = None
    fail_fast: Json = None
    max_failures: Json = None

    evaluator_type: str = ""
    expression: str = ""
    case_value_param: str = ""
    case_expression: str = ""
    decision_cases: dict[str, list[Json]] = {}
    default_case: list[Json] = []

    loop_condition: str | None = None
    loop_over: list[Json] = []
    items: Json = None

    dynamic_task_name_param: str = ""
    sub_workflow_param: SubWorkflowParam | None = None


class Definition(Model):
    name: Name
    version: NonNegativeInt = 1
    schema_version: Literal[2, "2"] = 2
    tasks: Annotated[list[Json], Field(min_length=1)]
    input_parameters: Json = None
    output_parameters: Values = {}
    input_template: Values = {}
    variables: Values = {}
    failure_workflow: str = ""
    failure_workflow_version: NonNegativeInt | None = None
    timeout_seconds: Seconds = 0
    timeout_policy: Literal["TIME_OUT_WF", "ALERT_ONLY"] = "ALERT_ONLY"
    rate_limit_config: Json = None
    masked_fields: Json = None
    restartable: Json = True
    enforce_schema: Json = True
    input_schema: Json = None
    output_schema: Json = None
