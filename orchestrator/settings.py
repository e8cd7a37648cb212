"""The engine's settings, read once from ORCHESTRATOR_* environment variables."""

from functools import cache

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

MB = 1024 * 1024


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ORCHESTRATOR_")

    max_definition_bytes: PositiveInt = 5 * MB
    max_nesting: PositiveInt = 64
    max_value_bytes: PositiveInt = 64 * MB
    max_branches: PositiveInt = 1_000_000
    max_steps: PositiveInt = 5_000_000
    max_script_seconds: PositiveFloat = 5
    max_script_bytes: PositiveInt = 256 * MB
    max_deaths: PositiveInt = 3
    allow_link_local: bool = False
    cache_bytes: PositiveInt = 128 * MB
    retention_seconds: PositiveFloat = 30 * 24 * 3600
    lease_seconds: PositiveFloat = 8
    resend_seconds: PositiveFloat = 3
    replica_wait_seconds: NonNegativeFloat = 5
    max_replicas: NonNegativeInt = 0


@cache
def settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"ORCHESTRATOR_{str(entry['loc'][0]).upper()}: {entry['msg']}" for entry in error.errors())
        raise SystemExit("; ".join(causes)) from None


def past_limit(what: str, setting: str) -> str:
    """The one wording for every refusal at a limit."""
    value = getattr(settings(), setting)
    shown = f"{value // MB} MB" if setting.endswith("bytes") and value % MB == 0 else f"{value:,.10g}"
    unit = " s" if setting.endswith("seconds") else ""
    return f"{what} is past the limit of {shown}{unit} (ORCHESTRATOR_{setting.upper()})"
