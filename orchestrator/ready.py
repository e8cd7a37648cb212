"""The ready app, for teams that have none of their own."""

import gc
import os
from functools import cache
from typing import Any

from celery import Celery, signals

from orchestrator import celery_internals
from orchestrator.actions.standins import standins
from orchestrator.engine.runtime.engine import refusing_bad_url
from orchestrator.engine.runtime.routing import JOIN_TASK, START_TASK, STEP_TASK
from orchestrator.errors import StoreUnavailable
from orchestrator.installation import install, installed
from orchestrator.store import sentinels
from orchestrator.store.backend import SCHEMES

DEFAULT_URL = "redis://localhost:6379/0"
THREADS = 64
_GREEN_PREFETCH = 4  # with less, a gevent worker that is full idles for seconds between messages


def create_app(url: str) -> Any:
    if url.startswith("rediss:") and "ssl_cert_reqs" not in url:  # as providers give it; kombu would not verify
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    is_sentinel = url.startswith(sentinels.SCHEME)
    app = Celery("orchestrator", broker=None if is_sentinel else url, backend=url, set_as_current=not installed)
    if is_sentinel:
        with refusing_bad_url():
            address = sentinels.read_url(url, {})
        app.conf.update(
            broker_url=address.url, broker_transport_options=address.transport_options, broker_use_ssl=address.tls
        )
    app.conf.update(
        # A step stays in the queue until a slot is free, rather than behind a slow one on a busy worker.
        worker_prefetch_multiplier=1,
        task_annotations={name: {"acks_late": True} for name in (START_TASK, STEP_TASK, JOIN_TASK)},
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        result_backend_thread_safe=True,
        redis_socket_timeout=celery_internals.SILENCE_SECONDS,
        redis_retry_on_timeout=True,
    )

    def suit_io(sender: Any, **_: Any) -> None:
        if sender.app is not app:
            return
        gc.freeze()  # or each wide fork makes the collector go through every module
        if celery_internals.was_left_default("pool"):
            sender.pool_cls = "threads"
        pool = getattr(sender.pool_cls, "__module__", "thread")
        if celery_internals.was_left_default("concurrency") and not pool.endswith(("prefork", "solo")):
            sender.concurrency = THREADS
        if getattr(sender.pool_cls, "is_green", False) and sender.prefetch_multiplier == 1:
            sender.prefetch_multiplier = _GREEN_PREFETCH

    signals.worker_init.connect(suit_io, weak=False)
    return install(app)


@cache
def ready_app() -> Any:
    url = os.environ.get("REDIS_URL", "").strip() or DEFAULT_URL
    if not url.startswith(SCHEMES):
        raise StoreUnavailable(f"REDIS_URL should begin with redis://, rediss:// or sentinel://, as in {DEFAULT_URL}")
    return create_app(url)


def current_engine_app() -> Any:
    """Never Celery's `current_app`, which differs between threads."""
    return standins.app or (installed[-1] if installed else ready_app())
