"""Retries, timeouts and fleet-wide limits of one step. Times are in seconds, and 0 means none."""

import random
from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

_MAX_DOUBLINGS = 64


class OnTimeout(StrEnum):
    FAIL_STEP = auto()
    END_RUN = auto()
    ALERT = auto()  # an error is logged, and the step goes on


class Rules(Struct, frozen=True, kw_only=True, omit_defaults=True):
    retries: int = 0
    delay: float = 0
    backoff: Literal["fixed", "linear", "exponential"] = "fixed"
    factor: float = 1  # the slope of a linear back-off, or the base of an exponential one
    max_delay: float = 0
    jitter: float = 0
    final_types: tuple[str, ...] = ()  # a failure whose `detail` has one of these as its "type" is not retried

    timeout: float = 0  # for one attempt, from its start
    queue_timeout: float = 0
    total_timeout: float = 0  # for all attempts and the delays between them
    response_timeout: float = 0  # of a poller's silence, which fails the attempt whatever `on_timeout` is
    on_timeout: OnTimeout = OnTimeout.FAIL_STEP

    limit_name: str = ""  # steps that share this name share the two limits below
    concurrency: int = 0
    rate: int = 0
    rate_period: float = 1

    def delay_before(self, retry: int, asked: float = 0) -> float:
        """The pause before a retry, counted from 1. What a server `asked` for counts up to `max_delay`."""
        delay = self.delay
        if self.backoff == "linear":
            delay *= self.factor * retry
        elif self.backoff == "exponential":
            delay *= self.factor ** min(retry - 1, _MAX_DOUBLINGS)
        delay = max(delay, asked)
        return min(delay, self.max_delay or delay) + random.uniform(0, self.jitter)


NO_RULES = Rules()
