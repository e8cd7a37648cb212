"""The pytest fixture `workflows`. pytest loads this module in every project, so it imports the engine late."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from orchestrator.testing.bench import Workflows


@pytest.fixture(scope="session")
def _workflows_redis() -> Iterator[str]:
    from orchestrator.private_redis import PrivateRedis

    with PrivateRedis() as redis:
        yield redis.url


@pytest.fixture
def workflows(_workflows_redis: str) -> Iterator["Workflows"]:
    """Runs definitions on the real engine and a private Redis, with stand-ins for tasks and HTTP calls."""
    from orchestrator.testing.bench import Workflows

    with Workflows(_workflows_redis) as bench:
        yield bench
