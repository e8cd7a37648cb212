"""Every place where we touch Flower, which has no plugin interface. tests/dashboard/test_flower.py pins each."""

import hmac
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from celery.bin.celery import celery
from flower import urls, views
from flower.api.control import TaskRevoke
from flower.api.tasks import BaseTaskHandler
from flower.app import Flower
from flower.command import flower
from flower.events import EventsState
from flower.inspector import Inspector
from flower.options import options
from flower.utils import strtobool
from flower.views import BaseHandler
from flower.views.monitor import Metrics
from tornado import template, web
from tornado.options import Error as OptionError

from orchestrator.engine.records import is_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import START_TASK
from orchestrator.errors import Refused, did_you_mean
from orchestrator.masking import MASK
from orchestrator.sites import is_loopback

LOOPBACK = "127.0.0.1"
FIRST_TAB = '<li class="nav-item">'

_OUR_TEMPLATES = Path(__file__).with_name("templates")
_LEAN_BASE = "lean_base.html"  # Flower's frame, without the megabyte of scripts that its own tables need
_TABLE_ASSETS = re.compile(r"^.*(?:jquery|datatables|moment|flower\.js).*$", re.MULTILINE)
_RECORDED = {"is_recorded": True}  # the keywords of a start message that holds no input


def has_login() -> bool:
    """Flower's own, or one in front of it, which FLOWER_UNAUTHENTICATED_API vouches for."""
    is_waived = strtobool(os.environ.get("FLOWER_UNAUTHENTICATED_API") or "false")
    return bool(any(options.basic_auth or ()) or options.auth or is_waived)


class FlowerPage(BaseHandler):
    """A handler with Flower's login, and what our pages need to know of Flower."""

    SUPPORTED_METHODS: ClassVar = ("GET", "POST")

    @property
    def engine(self) -> Engine:
        engine: Engine = self.capp.orchestrator
        return engine

    @property
    def is_read_only(self) -> bool:
        return bool(options.read_only)

    def remembers(self, task_id: str) -> bool:
        return task_id in self.application.events.state.tasks

    def messages_to(self, prefixes: tuple[str, ...]) -> list[str]:
        """The ids of the messages that Flower has seen, of those that begin in some way."""
        return [id for id in self.application.events.state.tasks.data if id.startswith(prefixes)]


class FlowerRevoke(TaskRevoke):
    """Flower's handler for revoking a task."""


class FlowerMetrics(Metrics):
    """Flower's handler for /metrics, which needs no login."""


class Templates(template.Loader):
    """Ours beside Flower's, some of which lack the slots that we need."""

    def _create_template(self, name: str) -> template.Template:
        ours = _OUR_TEMPLATES / name
        theirs = Path(self.root, "base.html" if name == _LEAN_BASE else name)
        text = (ours if ours.is_file() else theirs).read_text(encoding="utf-8")
        if name == "navbar.html":
            text = text.replace(FIRST_TAB, '{% include "tabs.html" %}' + FIRST_TAB, 1)
        elif name in ("tasks.html", "task.html"):
            text += '{% block extra_scripts %}{% include "run_links.html" %}{% end %}'
        elif name == _LEAN_BASE:
            text = _TABLE_ASSETS.sub("", text).replace("</head>", "{% block head %}{% end %}</head>")
        return template.Template(text, name=name, loader=self)


def run(app_name: str, arguments: Sequence[str], routes: Sequence[web.url]) -> None:
    """Run Flower's own command, so that all its ways of being configured apply."""
    options.address = LOOPBACK  # Flower's own default is every interface
    urls.handlers[:0] = routes  # in place, and ahead of its catch-all
    urls.settings["template_loader"] = Templates(urls.settings["template_path"])
    _guard_address()
    _accept_any_password()
    _hide_inputs()
    _hide_outputs()
    celery.add_command(flower)
    try:
        celery.main(["--app", app_name, "flower", *_checked(arguments)], "orchestrator dashboard")
    except (OptionError, ValueError) as error:
        raise Refused(f"one of Flower's options is wrong: {error}") from None
    except OSError as error:
        place = error.filename or options.unix_socket or f"{options.address}:{options.port}"
        raise Refused(f"cannot use {place}: {error.strerror or error}") from None


def _checked(arguments: Sequence[str]) -> Iterator[str]:
    """Flower skips what it does not know, so a misspelt --basic-auth would leave it without a login."""
    known = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    remaining = iter(arguments)
    for argument in remaining:
        written, has_value, _ = argument.partition("=")
        name = written.replace("_", "-")
        if name not in known:
            raise Refused(f"Flower has no option {written!r}{did_you_mean(name, known)}")
        is_whole = has_value or isinstance(known[name], bool)
        value = None if is_whole else next(remaining, None)
        yield argument if value is None else f"{name}={value}"


def _guard_address() -> None:
    """Checked as Flower is about to listen, when it has read its options from everywhere. So no page is left open."""
    listen = Flower.start_http_server

    def listen_if_guarded(app: Any) -> Any:
        if not has_login() and (options.unix_socket or not is_loopback(options.address or "")):
            raise Refused(
                f"on {options.unix_socket or options.address or 'every address'} with no login, the dashboard would "
                "show every run's data to whoever reaches it; set FLOWER_BASIC_AUTH=user:password, --basic-auth or "
                "--auth, or FLOWER_UNAUTHENTICATED_API=true if a proxy in front of it does the login"
            )
        return listen(app)

    Flower.start_http_server = listen_if_guarded


def _accept_any_password() -> None:
    """Flower compares logins as text, which raises unless both are ASCII."""

    def compare_digest(*logins: str) -> bool:
        known, given = (login.encode(errors="surrogateescape") for login in logins)
        return hmac.compare_digest(known, given)

    views.hmac = SimpleNamespace(compare_digest=compare_digest)


def _hide_inputs() -> None:
    """A start from beat or `send_task` has the input among its arguments, which reach Flower in events, in workers'
    lists of tasks and in their `beat_schedule`. They are dropped on arrival, so no page, search or file has them."""
    take_event, take_reply = EventsState.event, Inspector._on_update
    EventsState.event = lambda state, event: take_event(state, _without_input(event) if "args" in event else event)
    Inspector._on_update = lambda self, worker, method, reply: take_reply(self, worker, method, _without_input(reply))


def _without_input(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_input(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if START_TASK in (value.get("name"), value.get("task")) and value.get("kwargs") not in (_RECORDED, repr(_RECORDED)):
        return {**value, "args": MASK, "kwargs": MASK}
    return {key: _without_input(item) for key, item in value.items()}


def _hide_outputs() -> None:
    """A run's id is also that of a Celery result, which Flower's API would give out unmasked."""
    add_result = BaseTaskHandler.update_response_result

    def add_unless_run(handler: Any, response: dict[str, Any], result: Any) -> None:
        if is_run(handler.capp.orchestrator, result.id):
            response["result"] = MASK
        else:
            add_result(handler, response, result)

    BaseTaskHandler.update_response_result = add_unless_run
