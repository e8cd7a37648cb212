"""Running a task in place."""

import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any

from billiard.common import terminate_handler_fired
from billiard.process import current_process
from celery import Signature, Task, signals, states
from celery._state import _task_stack
from celery.app import trace as tracing
from celery.app.task import Context
from celery.exceptions import Ignore, ImproperlyConfigured, Reject, Retry, WorkerShutdown, WorkerTerminate
from celery.loaders.base import BaseLoader
from celery.utils.threads import USE_FAST_LOCALS, get_ident

from orchestrator.celery_internals.instrumentation import without_sentrys_span
from orchestrator.celery_internals.results import spare_steps

Tracer = Callable[[tuple[Any, ...], Mapping[str, Any], dict[str, Any]], tuple[Any, BaseException | None]]
_HOOKS = ("__call__", "before_start", "on_success", "after_return")
_LOADER_HOOKS = ("on_task_init", "on_process_cleanup")
_SIGNALS = (signals.task_prerun, signals.task_postrun, signals.task_success)
_receivers = attrgetter("receivers")


class UnsentRetry(Exception):
    """A Retry that the task's own `retry()` did not raise. Celery would send nothing, and nothing counts it."""


class Replaced(Ignore):
    """The task called `self.replace()`. Nothing has been sent."""

    def __init__(self, canvas: Any) -> None:
        super().__init__("Replaced by new task")
        self.canvas = canvas


class ChainCleared(Exception):
    """The task emptied `self.request.chain`, which is how some stop a chain early."""


class _RestOfChain(Signature):
    """Stands in `self.request.chain` for the steps that follow. Celery's tracer takes it out and sends it."""

    was_sent = False

    def clone(self, *_: Any, **__: Any) -> Signature:
        return self

    def apply_async(self, *_: Any, **__: Any) -> None:
        self.was_sent = True


def tracer_for(task: Any) -> Tracer:
    """Run a task in place as a worker would, with its hooks, signals and clean-up, but hand a retry back to us."""
    trace = without_sentrys_span(tracing.build_tracer(task.name, task, app=task.app))
    has_hooks = any(hook in vars(task) or getattr(type(task), hook) is not getattr(Task, hook) for hook in _HOOKS)
    has_hooks |= any(getattr(type(task.app.loader), hook) is not getattr(BaseLoader, hook) for hook in _LOADER_HOOKS)
    has_hooks |= bool(USE_FAST_LOCALS)  # whose stacks `_run_bare` does not know
    _keep_canvases()
    _keep_retries(task)

    def run(args: tuple[Any, ...], kwargs: Mapping[str, Any], request: dict[str, Any]) -> tuple[Any, Any]:
        retries: list[Retry] = []
        request["ignore_result"], request["workflow_retries"] = request.get("ignore_result", True), retries
        if (rest := _RestOfChain("orchestrator.step") if "workflow_goes_on" in request else None) is not None:
            request["chain"] = [rest]
        if not request["ignore_result"] or task.store_errors_even_if_ignored:
            spare_steps(task.backend)
        try:
            if has_hooks or not request["ignore_result"] or any(map(_receivers, _SIGNALS)):
                result, info, _, _ = trace(request["id"], args, kwargs, request)
                error, goes_on = info and info.retval, rest is None or rest.was_sent
            else:
                context = _context(request, args, kwargs)
                (result, error), goes_on = _run_bare(task, context), rest is None or bool(context.chain)
        except BaseException as raised:
            if _ends_process(raised):
                raise
            error = raised
        if isinstance(error, Retry) and not any(error.sig is own.sig for own in retries):
            error = retries[-1] if retries else UnsentRetry(str(error))
        elif error is None and retries:  # `retry(throw=False)`
            error = retries[-1]
        elif error is None and not goes_on:
            error = ChainCleared()
        return (result, None) if error is None else (None, error)

    return run


def _context(request: dict[str, Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Takes over the request, where Celery would only copy it."""
    request["args"], request["kwargs"], request["called_directly"] = args, kwargs, False
    if "timelimit" in request or request.get("headers") is None:
        return Context(request)
    context = Context.__new__(Context)
    context.__dict__ = request
    return context


def _run_bare(task: Any, context: Any) -> tuple[Any, BaseException | None]:
    """With nobody to tell of a success, this is all that the tracer does, in a third of the time."""
    requests, thread = task.request_stack._local.__storage__, get_ident()
    requests[thread] = {"stack": [context]}  # to push on an empty stack raises and catches an error, which is slow
    tasks = _task_stack._local.__storage__.setdefault(thread, {"stack": []})["stack"]
    tasks.append(task)
    try:
        return task.run(*context.args, **context.kwargs), None
    except (Ignore, Reject) as raised:
        return None, raised
    except Exception as raised:
        state = states.RETRY if isinstance(raised, Retry) else states.FAILURE
        tracing.TraceInfo(state, raised).handle_error_state(task, context)
        return None, raised
    finally:
        requests.pop(thread, None)
        tasks.pop()
        if not tasks:
            _task_stack._local.__storage__.pop(thread, None)


def _ends_process(error: BaseException) -> bool:
    """Whether the pool raised it to stop the task, rather than the task itself, as by `sys.exit()`."""
    greenlet = sys.modules.get("greenlet")  # only a green pool runs tasks outside a thread's main greenlet
    if greenlet and isinstance(error, greenlet.GreenletExit) and greenlet.getcurrent().parent is not None:
        return True
    return terminate_handler_fired() or isinstance(error, WorkerShutdown | WorkerTerminate)


def _keep_retries(task: Any) -> None:
    """`retry()` sends the signature that this makes. In a step the engine does the retry, so nothing may be sent."""
    stock = task.signature_from_request

    def signature_from_request(*args: Any, **options: Any) -> Any:
        made, retries = stock(*args, **options), task.request.get("workflow_retries")
        if retries is not None:
            made.apply_async = lambda *_, **__: retries.append(Retry(sig=made))
        return made

    task.signature_from_request = signature_from_request


@cache
def _keep_canvases() -> None:
    """In a step the engine runs what a task gives to `replace` or `add_to_chord`, so nothing may be sent. These go on
    the base class, so that a task's own overrides still run."""
    stock_replace, stock_on_replace, stock_add = Task.replace, Task.on_replace, Task.add_to_chord

    def replace(task: Any, sig: Any) -> Any:
        if not task.request.get("workflow_step"):
            return stock_replace(task, sig)
        if sig.subtask_type == "chain" and not sig.tasks:
            raise ImproperlyConfigured("Cannot replace with an empty chain")
        return task.on_replace(sig)

    def on_replace(task: Any, sig: Any) -> Any:
        if task.request.get("workflow_step"):
            raise Replaced(sig)
        return stock_on_replace(task, sig)

    def add_to_chord(task: Any, sig: Any, lazy: bool = False) -> Any:
        if (added := task.request.get("workflow_added")) is None or lazy:
            return stock_add(task, sig, lazy)
        added.append(sig)
        return None

    Task.replace, Task.on_replace, Task.add_to_chord = replace, on_replace, add_to_chord


def run_message(app: Any, message: Any) -> None:
    """Run a task message on this thread, canvas and all, as a worker's pool would."""
    args, kwargs, canvas = message.payload
    request = {**message.headers, **canvas, "hostname": "test", "delivery_info": message.delivery_info}
    tracing.trace_task(app.tasks[request["task"]], request["id"], args, kwargs, request, app=app)


def owns_process(thread: threading.Thread) -> bool:
    """Whether this is a prefork child's only thread, where a signal interrupts the task and nothing else."""
    return thread is threading.main_thread() and getattr(current_process(), "index", None) is not None
