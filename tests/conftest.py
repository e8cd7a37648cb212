import pytest

from orchestrator.settings import settings
from tests.support import canvas
from tests.support.fleet import QUICK, Fleet
from tests.support.web import serving

# What workflows may read of a worker's environment, and one variable that they may not.
WORKER_ENV = {
    "CONDUCTOR_ENV_REGION": "eu-west",
    "CONDUCTOR_SECRET_API_KEY": "s3cr3t-marker",
    "ZIGGY_REGION": "eu-west",
    "PRIVATE": "private-marker",
}


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("shared"), env=WORKER_ENV) as fleet:
        modules = "workers,tests.support.canvas,tests.support.celery_features,tests.support.typed"
        fleet.start_worker("threads", 64, include=modules)
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    """A running fleet, shared by the tests that do it no harm. Each must leave no run under way."""
    shared_fleet.forget_calls()
    yield shared_fleet.use()
    left = shared_fleet.use().cancel_all()  # so that one failure does not fail every later test
    shared_fleet.assert_no_leaks()
    assert not left


@pytest.fixture
def bare_fleet(tmp_path):
    """A Redis of its own with AOF and no workers yet, set to recover quickly."""
    with Fleet(tmp_path, durable=True, env=QUICK) as fleet:
        yield fleet


@pytest.fixture
def web():
    with serving() as server:
        yield server


@pytest.fixture
def setting(monkeypatch):
    """Change a setting in this process alone."""
    return lambda name, value: monkeypatch.setattr(settings(), name, value)


@pytest.fixture
def noted():
    """The arguments of each call of the `note` task under the `workflows` fixture."""
    canvas.noted.clear()
    return canvas.noted
