import gc
import os
import sys

import pytest
from xdist.scheduler import LoadFileScheduling

from orchestrator.settings import settings
from tests.support import canvas
from tests.support.fleet import COMMAND, QUICK, ROOT, Fleet
from tests.support.forks import Forks
from tests.support.web import serving

pytest.register_assert_rewrite("tests.engine.recovery.runs")

# What workflows may read of a worker's environment, and one variable that they may not.
WORKER_ENV = {
    "CONDUCTOR_ENV_REGION": "eu-west",
    "CONDUCTOR_SECRET_API_KEY": "s3cr3t-marker",
    "ZIGGY_REGION": "eu-west",
    "PRIVATE": "private-marker",
}
DASHBOARD = "tests/dashboard/"
# They go first, so that none is left running alone at the end.
SLOWEST = (
    DASHBOARD,
    "tests/engine/test_",
    "tests/store/test_state_machine.py",
    "tests/engine/client/test_odd_arguments.py",
    "tests/engine/recovery/",
    "tests/engine/failover/",
    "tests/own_app/",
    "tests/store/test_packing.py",
    "tests/test_",
)


class ByFile(LoadFileScheduling):
    """The dashboard's files stay together, so that they start one browser."""

    def _split_scope(self, nodeid):
        return DASHBOARD if nodeid.startswith(DASHBOARD) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_configure(config):
    Fleet.fsync = "no"  # Redis still writes before it answers, and a killed process loses no write
    if "COVERAGE_PROCESS_CONFIG" not in os.environ:  # which measures a process from its start
        Fleet.forks = Forks([[sys.executable, "-m", "celery"], [COMMAND]], os.environ | {"PYTHONPATH": str(ROOT)})
        config.add_cleanup(Fleet.forks.close)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests stay to the end, so the garbage collector need not go through them again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in SLOWEST])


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
