"""A plugin for coverage.py and for pytest. Most workers end by SIGKILL, so every process saves its data as it goes.

coverage.py imports it first, hence PYTEST_DONT_REWRITE.
"""

import atexit
import os
from _thread import allocate_lock, start_new_thread  # taken before gevent can patch them, like `sleep`
from time import sleep

import coverage

_INTERVAL_SECONDS = 0.2

_saving = allocate_lock()
# A child that is forked in the middle of a save would inherit SQLite's locks, with no thread to release them.
os.register_at_fork(before=_saving.acquire, after_in_parent=_saving.release, after_in_child=_saving.release)


def coverage_init(registry, options):
    """Called in every measured process, and again in the child of a fork."""
    start_new_thread(_keep_saving, ())


def _stop_saving():
    _saving.acquire()


def _keep_saving():
    while True:
        sleep(_INTERVAL_SECONDS)
        atexit.unregister(_stop_saving)
        atexit.register(_stop_saving)  # last, so that it runs before coverage.py's own last save
        if measuring := coverage.Coverage.current():
            with _saving:
                measuring.save()


def pytest_configure(config):
    """Give a fleet's workers time for a last save before the fleet is torn down."""
    from tests.support.fleet import Fleet

    tear_down = Fleet.__exit__

    def after_a_save(fleet, *error):
        sleep(3 * _INTERVAL_SECONDS)
        tear_down(fleet, *error)

    Fleet.__exit__ = after_a_save
