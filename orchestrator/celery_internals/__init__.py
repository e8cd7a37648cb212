"""Every place where we reach past Celery's and kombu's public interfaces. A test pins each, most of them in
tests/test_celery_internals.py.

One more, ../header_policies.py, must load without Celery.
"""

from orchestrator.celery_internals.canvas import (
    ACCUMULATE_TASK,
    argument_check,
    exception_from,
    request_of,
    take_arguments_as,
    takes_request,
)
from orchestrator.celery_internals.consuming import Intake
from orchestrator.celery_internals.events import LONGEST_REPR, StepEnd, StepRequest, Unsuccessful
from orchestrator.celery_internals.instrumentation import WrappedTask, has_opentelemetry, has_sentry
from orchestrator.celery_internals.publishing import (
    batch,
    custom_headers,
    intercepted,
    publish_signature,
    without_custom_headers,
)
from orchestrator.celery_internals.results import (
    UncachedResult,
    keeps_results,
    registered_decoder,
    use_result_backends,
)
from orchestrator.celery_internals.routes import (
    ROUTING_OPTIONS,
    has_router_function,
    portable_route,
    route_options,
    routing_options,
)
from orchestrator.celery_internals.silence import (
    SILENCE_SECONDS,
    CheckedResultConsumer,
    bound_broker_waits,
    drop_idle_broker_links,
    on_broker_sentinel,
)
from orchestrator.celery_internals.tracing import (
    ChainCleared,
    Replaced,
    UnsentRetry,
    owns_process,
    run_message,
    tracer_for,
)
from orchestrator.celery_internals.workers import (
    call_in_spawned_children,
    on_new_limits,
    on_revoke,
    pace_reconnects,
    reserve_of,
    survive_reconnects,
    was_left_default,
)

__all__ = [
    "ACCUMULATE_TASK",
    "LONGEST_REPR",
    "ROUTING_OPTIONS",
    "SILENCE_SECONDS",
    "ChainCleared",
    "CheckedResultConsumer",
    "Intake",
    "Replaced",
    "StepEnd",
    "StepRequest",
    "UncachedResult",
    "UnsentRetry",
    "Unsuccessful",
    "WrappedTask",
    "argument_check",
    "batch",
    "bound_broker_waits",
    "call_in_spawned_children",
    "custom_headers",
    "drop_idle_broker_links",
    "exception_from",
    "has_opentelemetry",
    "has_router_function",
    "has_sentry",
    "intercepted",
    "keeps_results",
    "on_broker_sentinel",
    "on_new_limits",
    "on_revoke",
    "owns_process",
    "pace_reconnects",
    "portable_route",
    "publish_signature",
    "registered_decoder",
    "request_of",
    "reserve_of",
    "route_options",
    "routing_options",
    "run_message",
    "survive_reconnects",
    "take_arguments_as",
    "takes_request",
    "tracer_for",
    "use_result_backends",
    "was_left_default",
    "without_custom_headers",
]
