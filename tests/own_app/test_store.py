"""`install(app, store=URL)`, for an app whose own result backend is not where runs are to be kept."""

import pytest
from celery import chord, signature

import orchestrator
from tests.own_app.apps import shop
from tests.own_app.team import Team
from tests.support.conductor import fork, work, workflow
from tests.support.ports import free_port


class Apart(Team):
    def __init__(self, folder, backend):
        super().__init__(folder)
        self.store = self.env["SHOP_STORE"] = self.url
        self.configure(worker_pool_start_method="spawn")  # so that a child has only what was pickled
        self.configure(result_backend=backend.format(folder=folder, redis=self.database(3)))


@pytest.mark.parametrize(
    ("backend", "kind", "pool"),
    [
        ("rpc://", "RPCBackend", "threads"),
        ("", "DisabledBackend", "prefork"),
        ("file://{folder}", "FilesystemBackend", "threads"),
        ("{redis}", "RedisBackend", "threads"),
    ],
)
def test_runs_are_kept_in_the_store_and_the_apps_backend_is_left_alone(tmp_path, backend, kind, pool):
    with Apart(tmp_path, backend) as team:
        team.hire(pool=pool, slots=2)
        forked = team.start(workflow(fork(work("a"), work("b"))))
        assert forked.get(timeout=30) == {"a": {"key": "a"}, "b": {"key": "b"}}
        assert (type(team.app.backend).__name__, "db3" in team.client.info("keyspace")) == (kind, False)
        assert team.client.exists(f"orchestrator:run:{forked.id}")

        members = [signature("echo", kwargs={"n": n}, task_id=f"member-{n}") for n in (1, 2)]
        assert orchestrator.start_workflow.delay(chord(members, signature("count"))).get(timeout=30) == {"count": 2}
        failing = signature("boom", task_id="failing") | signature("echo", task_id="unreached")
        with pytest.raises(orchestrator.WorkflowFailed, match="boom"):
            orchestrator.start_workflow.delay(failing).get(timeout=30)
        by_name = team.app.send_task("orchestrator.start_workflow", ("unknown",))
        with pytest.raises(orchestrator.NotFound):
            orchestrator.start_workflow.AsyncResult(by_name.id).get(timeout=30)
        if backend:
            assert team.app.send_task("shop.add", (1, 2)).get(timeout=30, interval=0.02) == 3
        if kind in ("FilesystemBackend", "RedisBackend"):
            assert team.app.AsyncResult("member-2").get(timeout=30, interval=0.02) == {"n": 2}
            assert "boom" in str(team.app.AsyncResult("unreached").get(timeout=30, interval=0.02, propagate=False))


def test_the_store_takes_no_login_from_the_apps_own_redis_backend(bare_fleet):
    app = orchestrator.install(shop.create(), store=bare_fleet.url)
    app.conf.update(result_backend=f"redis://127.0.0.1:{free_port()}", redis_username="shop", redis_password="theirs")
    assert orchestrator.list_runs() == []


def test_a_store_that_is_not_redis_or_is_a_second_one_is_refused():
    with pytest.raises(orchestrator.Refused, match="store should be a URL"):
        orchestrator.install(shop.create(), store="django-db")
    app = orchestrator.install(shop.create(), store="redis://127.0.0.1:1/0")
    with pytest.raises(orchestrator.Refused, match="another store"):
        orchestrator.install(app, store="redis://127.0.0.1:1/1")
