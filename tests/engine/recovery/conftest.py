import pytest

from tests.support.fleet import QUICK, Fleet


@pytest.fixture(scope="module")
def module_fleet(tmp_path_factory):
    """A `bare_fleet` that the tests of one file share, since starting a worker costs more than most of them."""
    with Fleet(tmp_path_factory.mktemp("recovery"), durable=True, env=QUICK) as fleet:
        yield fleet


@pytest.fixture
def fleet(staffed_fleet):
    """The file's own `staffed_fleet`. Each test leaves it whole, with no run under way."""
    staffed_fleet.forget_calls()
    yield staffed_fleet.use()
    staffed_fleet.release("go")  # so that one failure does not hold up the tests after it
    staffed_fleet.assert_no_leaks()
