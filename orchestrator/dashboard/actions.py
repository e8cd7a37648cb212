"""The routes that change something. Each answers with a redirect to the run's page."""

from orchestrator.dashboard.handler import Denied, Handler
from orchestrator.dialects.files import parse_json
from orchestrator.engine.client import control
from orchestrator.engine.runtime.routing import START_TASK
from orchestrator.errors import InvalidDefinition, Refused


class Action(Handler):
    async def post(self, run_id: str = "") -> None:
        if self.why_locked:
            raise Denied(403, self.why_locked)
        self.redirect(self.run_url(await self.off_loop(self.act, run_id)), status=303)

    def act(self, run_id: str) -> str:
        """Do it, and return the id of the run to show."""
        raise NotImplementedError


class Start(Action):
    def act(self, run_id: str) -> str:
        try:
            given = parse_json(self.field("input").strip("\ufeff").rstrip() or "{}")
        except InvalidDefinition as error:
            raise Refused(str(error.problems[0]._replace(file="the input"))) from None
        arguments, keywords = (self.field("workflow"), given), {"version": self.field("version") or None}
        start = self.engine.app.tasks[START_TASK]
        return str(start.apply_async(arguments, keywords, task_id=self.field("id").strip() or None).id)


class Cancel(Action):
    def act(self, run_id: str) -> str:
        control.cancel(self.engine, run_id, "cancelled from the dashboard")
        return run_id


class Retry(Action):
    def act(self, run_id: str) -> str:
        try:
            control.retry(self.engine, run_id, force=self.field("force") == "true")
        except control.AlreadyHandled as refusal:
            raise Denied(409, refusal) from None  # on which the page offers to force it
        return run_id
