"""Stands in for the banks, warehouses and providers that real tasks would call, so the examples need no network."""

import random
import time
from uuid import NAMESPACE_OID, uuid5


def remote_call(typical_seconds: float) -> None:
    time.sleep(typical_seconds * random.uniform(0.5, 1.5))


def receipt(prefix: str, idempotency_key: str) -> str:
    """A provider's id for a request. The same key gets the same id, as it would from a real one."""
    return f"{prefix}-{uuid5(NAMESPACE_OID, idempotency_key).hex[:10]}"
