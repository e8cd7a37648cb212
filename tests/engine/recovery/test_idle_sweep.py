"""A sweep with no timer near sleeps, and is woken for one."""

import pytest

from orchestrator.engine.worker import sweep
from orchestrator.store import scripts
from tests.support.conductor import wait, work, workflow
from tests.support.waiting import until


@pytest.mark.parametrize(("countdown", "is_near"), [(0.001, True), (3600, False)])
def test_only_a_near_timer_raises_the_alarm(bare_fleet, countdown, is_near):
    store = bare_fleet.app.orchestrator.store
    assert store.tick().is_idle
    with bare_fleet.client.monitor() as monitor:
        bare_fleet.start(workflow(work("a")), countdown=countdown)
        bare_fleet.client.echo("the end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the end"))
    assert any(command.startswith("ZADD orchestrator:alarm") for command in commands) == is_near
    assert store.tick().is_idle != is_near


def test_a_sweep_wakes_before_any_timer_that_raised_no_alarm():
    soon = int(scripts.source("lib/context").partition("SOON = ")[2].partition(",")[0])
    assert soon > (sweep._SLEEP_SECONDS + sweep._TICK_SECONDS) * 1000


def test_a_sleeping_sweep_is_woken_for_a_timer(bare_fleet):
    (bare_fleet.folder / "long_sleep.py").write_text(f"import {sweep.__name__} as sweep\nsweep._SLEEP_SECONDS = 600\n")
    bare_fleet.start_worker(include="long_sleep")
    until(lambda: any(one["cmd"] == "bzpopmin" for one in bare_fleet.client.client_list()))
    assert bare_fleet.run(workflow(wait("pause", "1s"), work("after")))["status"] == "COMPLETED"
