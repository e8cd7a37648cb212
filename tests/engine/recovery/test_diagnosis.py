"""What `doctor` finds, and what `show` says that a run waits for."""

import json

from tests.support.conductor import defined, fork, wait, work, workflow
from tests.support.waiting import until


def examine(fleet):
    """The exit status, and each finding's text by its level and subject."""
    doctor = fleet.cli("doctor", "--json")
    return doctor.returncode, {(one["level"], one["subject"]): one["text"] for one in json.loads(doctor.stdout)}


def troubles(findings):
    return {subject: text for (level, subject), text in findings.items() if level == "trouble"}


def test_doctor_passes_a_sound_fleet_and_names_each_unsafe_setting(bare_fleet):
    worker = bare_fleet.start_worker("threads", 5)
    sound = bare_fleet.cli("doctor")
    assert sound.returncode == 0
    for text in ("AOF is on", "noeviction", f"{worker.name}: slots 5", "none is waiting"):
        assert text in sound.stdout

    bare_fleet.kill(worker)
    bare_fleet.client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")
    status, findings = examine(bare_fleet)
    assert status == 1
    assert "appendonly yes" in troubles(findings)["persistence"]
    assert "allkeys-lru lets Redis drop runs" in troubles(findings)["eviction"]


def test_doctor_says_when_redis_is_full_or_away(bare_fleet):
    bare_fleet.client.config_set("maxmemory", 1024)
    status, findings = examine(bare_fleet)
    assert (status, troubles(findings).keys()) == (1, {"memory", "workers"})
    bare_fleet.kill(bare_fleet.redis)
    status, findings = examine(bare_fleet)
    assert status == 1
    assert f"cannot use Redis at 127.0.0.1:{bare_fleet.port}" in troubles(findings)["redis"]


def test_a_stalled_queue_shows_as_the_age_of_its_oldest_step(bare_fleet):
    fleet = bare_fleet
    fleet.start_worker()
    fleet.app.orchestrator.connection.skew = -10 * 60 * 1000
    run = fleet.start(workflow(work("a"), name="payout"), queue="payments")
    status, findings = examine(fleet)
    assert (status, troubles(findings).keys()) == (1, {"queue", "oldest step"})
    assert "no worker consumes it" in troubles(findings)["queue"]
    assert f"payout of run {run.id} has waited 10." in troubles(findings)["oldest step"]
    assert "queued on 'payments', which no live worker consumes" in fleet.cli("show", run.id).stderr


def test_show_says_what_each_branch_waits_for(bare_fleet):
    fleet, worker = bare_fleet.use(), bare_fleet.start_worker()
    limited = [defined(work(key, hold="go"), concurrentExecLimit=1) for key in "ab"]
    run = fleet.start(workflow(fork(*limited, wait("approval"), wait("cooling", "1h"))))
    causes = [
        f"running on {worker.name}",
        "held back by the limits of 'work'",
        "test.approval: waiting for a signal to 'approval'",
        "test.cooling: waiting until 20",
    ]
    until(lambda: (shown := fleet.cli("show", run.id).stderr) and all(cause in shown for cause in causes))
