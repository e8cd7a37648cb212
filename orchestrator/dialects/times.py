"""Moments as text."""

from datetime import UTC, datetime


def rfc3339(epoch_seconds: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
