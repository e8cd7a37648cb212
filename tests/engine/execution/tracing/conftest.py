import pytest

from tests.conftest import WORKER_ENV
from tests.engine.execution.tracing.traces import TracedFleet
from tests.support.fleet import QUICK


@pytest.fixture(scope="module")
def fleets(tmp_path_factory):
    """Gives the fleet for some libraries, with one worker."""
    started = {}

    def fleet_for(libraries, pool):
        if libraries not in started:
            recovery = QUICK if "," in libraries else {}  # the one whose processes are killed
            env = WORKER_ENV | recovery | {"TEST_TRACING": libraries, "TEST_POOL": pool}
            fleet = started[libraries] = TracedFleet(tmp_path_factory.mktemp("traced"), env=env).__enter__()
            fleet.start_worker(pool, 2, app=f"{__package__}.app")
        started[libraries].forget_calls()
        return started[libraries].use()

    yield fleet_for
    for fleet in started.values():
        fleet.__exit__()
