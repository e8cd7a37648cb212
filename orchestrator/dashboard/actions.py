"""The routes that change something. Each answers with a redirect to the page that shows the result."""

from tornado.escape import url_escape

from orchestrator.dashboard.handler import Denied, Handler
from orchestrator.dialects.files import parse_json
from orchestrator.engine.client import arguments, control, signals
from orchestrator.engine.runtime.routing import START_TASK
from orchestrator.errors import InvalidDefinition, Refused
from orchestrator.record import Remedy
from orchestrator.values import Json


def _parsed(text: str, what: str) -> Json:
    try:
        return parse_json(text.strip("\ufeff").rstrip())
    except InvalidDefinition as error:
        raise Refused(str(error.problems[0]._replace(file=what))) from None


class Action(Handler):
    async def post(self, run_id: str = "") -> None:
        if self.why_locked:
            raise Denied(403, self.why_locked)
        self.redirect(await self.off_loop(self.act, run_id) or self.run_url(run_id), status=303)

    def act(self, run_id: str) -> str | None:
        """Do it, and return the URL to show, unless that is the run's."""
        raise NotImplementedError

    def json_if_any(self, name: str) -> list[Json]:
        """What was typed in a box, as a list of one. An empty box gives no value, which is not the same as null."""
        return [_parsed(self.field(name), f"the {name}")] if self.field(name).strip() else []


class Start(Action):
    """The form comes with an id for the run, so that sending it again starts no second one."""

    def act(self, run_id: str) -> str:
        given = self.field("workflow"), *self.json_if_any("input")
        keywords = {name: self.field(name).strip() or None for name in ("version", "correlation_id")}
        run_id = self.field("id").strip() or self.field("new_id")
        return self.run_url(self.engine.app.tasks[START_TASK].apply_async(given, keywords, task_id=run_id or None).id)


class Cancel(Action):
    def act(self, run_id: str) -> None:
        control.cancel(self.engine, run_id, "cancelled from the dashboard")


class Pause(Action):
    def act(self, run_id: str) -> None:
        control.pause(self.engine, run_id)


class Resume(Action):
    def act(self, run_id: str) -> None:
        control.resume(self.engine, run_id)


class Delete(Action):
    def act(self, run_id: str) -> str:
        control.delete(self.engine, run_id)
        return str(self.reverse_url("runs"))


class Signal(Action):
    def act(self, run_id: str) -> None:
        output = arguments.value(next(iter(self.json_if_any("output")), None), "the signal's output")
        signals.send(self.engine, run_id, self.field("step"), output)


class Retry(Action):
    def act(self, run_id: str) -> None:
        skip, outputs = self._chosen(Remedy.SKIPPED), self._values(Remedy.SETTLED, "output")
        inputs, is_forced = self._values(Remedy.CORRECTED, "input"), self.field("force") == "true"
        try:
            control.retry(self.engine, run_id, is_forced, skip=skip, outputs=outputs, inputs=inputs)
        except control.AlreadyHandled as refusal:
            raise Denied(409, refusal) from None  # on which the page offers to force it

    def _chosen(self, remedy: Remedy) -> list[str]:
        return [step for step in self.get_arguments("step", strip=False) if self._of(step, "how") == remedy]

    def _values(self, remedy: Remedy, what: str) -> dict[str, Json]:
        return {step: _parsed(self._of(step, remedy), f"the {what} of {step}") for step in self._chosen(remedy)}

    def _of(self, step_id: str, part: str) -> str:
        return self.field(f"{part} {url_escape(step_id)}")  # Tornado reads a field's name as Latin-1
