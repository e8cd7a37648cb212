"""The routes that only read."""

from collections.abc import Iterator
from itertools import islice
from mimetypes import guess_type
from pathlib import Path
from uuid import uuid4

from orchestrator.dashboard.handler import Denied, Handler
from orchestrator.dashboard.views import failures, run, runs, values, workflows
from orchestrator.engine import records
from orchestrator.plan import RunStatus

STATIC = Path(__file__).with_name("static")

_MESSAGES_LINKED = 10
_LINES_SENT_AT_ONCE = 500


class Runs(Handler):
    async def get(self) -> None:
        search = runs.Search._make(self.field(name).strip() for name in runs.Search._fields)
        search, page = search._replace(status=search.status.upper()), self.number("page") or 1
        view = await self.off_loop(runs.runs, self.engine, search, page)
        self.render("runs.html", search=search, statuses=list(RunStatus), page=page, **view)


class Workflows(Handler):
    tab = "workflows"

    async def get(self) -> None:
        search = self.field("search")
        view = await self.off_loop(workflows.workflows, self.engine, search, self.number("page") or 1)
        self.render("workflows.html", search=search, **view)


class Workflow(Handler):
    tab = "workflows"

    async def get(self, name: str) -> None:
        name, version = self.field("name") or name, self.field("version") or None
        self.render(
            "workflow.html", new_id=uuid4(), **await self.off_loop(workflows.workflow, self.engine, name, version)
        )


class Run(Handler):
    async def get(self, run_id: str) -> None:
        view = await self.off_loop(run.run, self.engine, run_id, self.number("page"))
        root = view["run"].root_id
        self.render("run.html", start_message=root if self.remembers(root) else None, **view)


class Branches(Handler):
    async def get(self, run_id: str, position: str) -> None:
        page, part, error = self.number("page") or 1, self.number("part") or 1, self.number("error")
        view = await self.off_loop(run.branches, self.engine, run_id, position, page, part, error)
        self.render("branches.html", **view)


class Failures(Handler):
    async def get(self, run_id: str) -> None:
        page = self.number("page") or 1
        self.render("failures.html", page=page, **await self.off_loop(failures.failures, self.engine, run_id, page))


class FailuresFile(Handler):
    async def get(self, run_id: str) -> None:
        lines = records.failures_csv(await self.off_loop(records.failures, self.engine, run_id))
        text = await self.off_loop(_next_part, lines)
        self.set_header("Content-Type", "text/csv; charset=UTF-8")
        self.set_header("Content-Disposition", 'attachment; filename="failures.csv"')
        try:
            while text:
                self.write(text)
                await self.flush()
                text = await self.off_loop(_next_part, lines)
        except Denied:
            self.detach().close()  # or half of the file would pass for all of it
            raise


def _next_part(lines: Iterator[str]) -> str:
    return "".join(islice(lines, _LINES_SENT_AT_ONCE))


class Payloads(Handler):
    """A page of values that are cut to size. `?download=` gives one of them whole."""

    def send_file(self, content: bytes) -> None:
        self.set_header("Content-Type", "application/json")
        self.set_header("Content-Disposition", f'attachment; filename="{self.field("download")}.json"')
        self.finish(content)


class Task(Payloads):
    async def get(self, run_id: str, key: str) -> None:
        if part := self.field("download"):
            self.send_file(await self.off_loop(values.task_value, self.engine, run_id, key, part))
            return
        view = await self.off_loop(values.task, self.engine, run_id, key)
        root, step, messages = view["run"].root_id, view["step"], self.messages_to(view["prefixes"])
        if not messages and step.is_first and not step.parent_fork and self.remembers(root):
            messages = [root]  # the start task ran it in position
        self.render("step.html", messages=messages[-_MESSAGES_LINKED:], **view)


class RunData(Payloads):
    async def get(self, run_id: str) -> None:
        if part := self.field("download"):
            self.send_file(await self.off_loop(values.data_value, self.engine, run_id, part))
        else:
            self.render("data.html", **await self.off_loop(values.data, self.engine, run_id))


class WithoutSlash(Handler):
    def get(self) -> None:
        self.redirect(self.request.path.rstrip("/") + (self.request.query and f"?{self.request.query}"))


class Prefix(Handler):
    """The prefix by itself, where Flower has no page, although that is where its logins lead."""

    def get(self) -> None:
        self.redirect(self.reverse_url("runs"))


class Asset(Handler):
    def get(self, name: str) -> None:
        self.set_header("Content-Type", f"{guess_type(name)[0]}; charset=UTF-8")
        self.set_header("Cache-Control", "no-cache")  # kept, but checked against its ETag
        self.finish((STATIC / name).read_bytes())
