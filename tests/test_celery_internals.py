"""Each of these fails when Celery or kombu changes something that orchestrator/celery_internals/ leans on."""

import inspect
import json
import pickle
import re

import click
import pytest
from celery import Celery, chord, current_task, group, signals
from celery.app import trace
from celery.bin.worker import worker as worker_command
from celery.exceptions import Retry
from celery.worker.control import Panel
from kombu import Exchange, Queue

from orchestrator import celery_internals, install, installation
from orchestrator.store.backend import WorkflowBackend


@pytest.fixture
def app():
    return Celery(broker="memory://", set_as_current=False)


def test_the_tracer_runs_in_place_with_signals_and_hands_a_retry_back(app):
    @app.task(bind=True, shared=False)
    def again(self, ask):
        if ask:
            raise self.retry(countdown=9)
        return self.request.id

    seen = []
    signals.task_prerun.connect(note := lambda **details: seen.append(details["task_id"]))
    run = celery_internals.tracer_for(app.tasks[again.name])
    assert run((), {"ask": False}, {"id": "step"}) == ("step", None)
    error = run((), {"ask": True}, {"id": "step"})[1]
    signals.task_prerun.disconnect(note)
    assert (type(error), error.when, seen) == (Retry, 9, ["step", "step"])


def test_a_task_fares_the_same_with_and_without_the_tracer(app, monkeypatch):
    failures = []

    class Watched(app.Task):
        def on_failure(self, error, task_id, *_):
            failures.append((str(error), task_id))

    @app.task(bind=True, base=Watched, shared=False)
    def look(self, fail):
        if fail:
            raise ValueError("declined")
        return current_task.name, dict(vars(self.request))

    run, listener = celery_internals.tracer_for(app.tasks[look.name]), lambda **_: None

    def outcomes():
        return run((), {"fail": False}, {"id": "step"}), repr(run((), {"fail": True}, {"id": "step"}))

    with monkeypatch.context() as nobody_listens:
        nobody_listens.setattr(celery_internals.tracing, "_SIGNALS", ())
        direct = outcomes()
    signals.task_prerun.connect(listener)
    traced = outcomes()
    signals.task_prerun.disconnect(listener)
    assert direct == traced and failures == [("declined", "step")] * 2
    hooks = set(re.findall(r"task_has_custom\(task, '(\w+)'\)", inspect.getsource(trace.build_tracer)))
    assert hooks == set(celery_internals.tracing._HOOKS)
    assert set(re.findall(r"= loader\.(\w+)", inspect.getsource(trace.build_tracer))) == set(
        celery_internals.tracing._LOADER_HOOKS
    )


def test_our_message_is_the_one_that_apply_async_sends(app):
    @app.task(shared=False, ignore_result=True)
    def link(*args):
        pass

    canvas = {"chain": [link.si(3)], "chord": link.si(4), "group_id": "g", "root_id": "r", "parent_id": "p"}
    options = {"task_id": "id", "shadow": "name", "queue": "lane", "priority": 3, **canvas}
    link.apply_async(("run", "0"), **options)
    with celery_internals.batch(app):
        celery_internals.publish_signature(link, ("run", "0"), options)
    with app.connection_for_read() as broker:
        stock, ours = (broker.default_channel.basic_get("lane", no_ack=True) for _ in range(2))
    assert (ours.headers, json.loads(ours.body)) == (stock.headers, json.loads(stock.body))
    assert (ours.delivery_info, ours.properties["priority"]) == (stock.delivery_info, 3)


def test_a_decorators_routing_options_can_be_read(app):
    @app.task(priority=4, shared=False)
    def urgent():
        pass

    assert celery_internals.routing_options(urgent) == {"priority": 4}


def test_the_backend_is_swapped_even_after_use_and_through_later_settings(app):
    app.conf.result_backend = "redis://127.0.0.1:1/0"
    assert not isinstance(app.backend, WorkflowBackend)
    celery_internals.use_result_backends(app, {"redis": WorkflowBackend})
    app.config_from_object({"result_backend": "redis://127.0.0.1:1/1"}, force=True)
    assert isinstance(app.backend, WorkflowBackend)


def test_revokes_arrive_through_the_panel(monkeypatch, app):
    heard = []
    for command in ("revoke", "terminate"):
        assert command in Panel.data
        monkeypatch.setitem(Panel.data, command, lambda state, **arguments: "stock")
    celery_internals.on_revoke(lambda app, ids: heard.append(ids))
    assert Panel.data["revoke"](type("State", (), {"app": app}), task_id="one") == "stock"
    assert heard == [["one"]]


def test_the_worker_command_has_the_options_whose_defaults_we_change():
    assert {"pool", "concurrency"} <= {parameter.name for parameter in worker_command.params}
    command = click.Command("worker", params=[click.Option(["--pool"], default="prefork")])
    for arguments, is_default in ([], True), (["--pool", "prefork"], False):
        with command.make_context("worker", arguments):
            assert celery_internals.was_left_default("pool") is is_default


def test_a_queue_comes_back_from_a_portable_route_as_it_was():
    queue = Queue("urgent", Exchange("shop", "topic"), "orders.#", queue_arguments={"x-max-priority": 5}, durable=False)
    route = json.loads(json.dumps(celery_internals.portable_route({"queue": queue})))
    assert celery_internals.route_options(route)["queue"].as_dict(recurse=True) == queue.as_dict(recurse=True)


def test_a_plain_queue_is_routed_by_its_name_alone(app):
    assert celery_internals.portable_route(app.amqp.router.route({}, "any")) == {"queue": "celery"}


def test_a_pickled_app_has_the_engine(app, monkeypatch):
    monkeypatch.setattr(installation, "installed", [])
    copy = pickle.loads(pickle.dumps(install(app)))
    assert copy.orchestrator is not app.orchestrator and "orchestrator.step" in copy.tasks


def test_a_task_can_stand_around_its_message_and_its_signals(app):
    seen = []

    class Wrapped(celery_internals.WrappedTask):
        def handle_message(self, handle, *message):
            seen.append("around")
            return handle(*message)

    @app.task(base=Wrapped, shared=False, ignore_result=True)
    def task():
        seen.append("run")

    signals.task_prerun.connect(note := lambda **_: seen.append("prerun"))
    trace.trace_task(app.tasks[task.name], "id", (), {}, app=app)
    signals.task_prerun.disconnect(note)
    assert seen == ["around", "prerun", "run"]
    assert "tasks[task].__trace__(" in inspect.getsource(trace.fast_trace_task)


def test_what_unwraps_a_group_takes_over_its_policies_and_no_other_option(app):
    members, body = [app.signature("pay"), app.signature("ship")], app.signature("total")
    header = group(members).set(queue="a", fail_fast=True)
    for made in (header | body, chord(header=header, body=body), group(header)):
        assert (list(made.clone().tasks), made.clone().options) == (members, {"fail_fast": True})


@pytest.mark.parametrize(
    ("function", "options", "own"),
    [
        (lambda task_id: None, {}, ()),
        (lambda request, exc, traceback: None, {}, ()),
        (lambda *given: None, {}, ()),
        (lambda task_id, order: None, {}, (7,)),
        (lambda request, exc, traceback, order: None, {}, (7,)),
        (lambda self, request, exc, traceback: None, {"bind": True}, ()),
    ],
)
def test_an_errback_is_called_in_the_form_that_celery_would_choose(app, monkeypatch, function, options, own):
    function.__name__ = "errback"
    errback, sent_by_id = app.task(function, name="errback", shared=False, **options), []
    monkeypatch.setattr(group, "apply_async", lambda *given, **_: sent_by_id.append(given))
    request = celery_internals.request_of({"id": "failed", "errbacks": [errback.s(*own)], "delivery_info": {}})
    app.backend._call_task_errbacks(request, ValueError(), None)
    assert celery_internals.takes_request(errback, own, {}) is not bool(sent_by_id)


def test_a_signatures_arguments_are_checked_unless_its_task_says_not_to(app):
    def pay(amount):
        return amount

    checked, unchecked = (app.task(pay, name=str(on), shared=False, typing=on) for on in (True, False))
    with pytest.raises(TypeError):
        celery_internals.argument_check(checked.s())(1, 2)
    assert [celery_internals.argument_check(one) for one in (unchecked.s(), app.signature("unknown"))] == [None, None]


def test_a_stored_exception_comes_back_as_its_class_or_a_stand_in():
    known = celery_internals.exception_from({"exc_type": "KeyError", "exc_module": "builtins", "exc_message": ["a"]})
    other = celery_internals.exception_from({"exc_type": "Declined", "exc_module": "gone", "exc_message": [402]})
    assert (type(known), known.args, repr(other)) == (KeyError, ("a",), "Declined(402)")
