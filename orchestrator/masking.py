"""Keeping secrets and credentials out of what is stored, logged and shown."""

from urllib.parse import quote

from orchestrator.values import Json

MASK = "***"

_SECRET_KEYS = frozenset(
    {"authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "auth_credentials"}
)
_SHORTEST_SECRET = 4  # masking anything shorter would mangle ordinary text


def without_credentials(value: Json) -> Json:
    """The value with every header that carries a credential masked."""
    if isinstance(value, dict):
        return {key: MASK if key.lower() in _SECRET_KEYS else without_credentials(item) for key, item in value.items()}
    return [without_credentials(item) for item in value] if isinstance(value, list) else value


def without_secrets(value: Json, secrets: list[str]) -> Json:
    """A task may echo a secret in its result or its error, and neither may be stored or logged with it."""
    if not secrets:
        return value
    if isinstance(value, dict):
        return {without_secrets(key, secrets): without_secrets(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    masked = value
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            masked = masked.replace(secret, MASK).replace(quote(secret, safe=""), MASK)
            if "://" in secret:  # messages show a URL without its query
                masked = masked.replace(secret.partition("?")[0], MASK)
    return value if masked == value else masked  # which keeps its type
