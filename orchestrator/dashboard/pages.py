"""The routes that only read."""

from mimetypes import guess_type
from pathlib import Path

from orchestrator.dashboard import views
from orchestrator.dashboard.handler import Handler
from orchestrator.plan import RunStatus

_MESSAGES_LINKED = 10


class Runs(Handler):
    async def get(self) -> None:
        workflow, status, part_of_id = (self.field(name).strip() for name in ("workflow", "status", "id"))
        page = self.number("page") or 1
        view = await self.off_loop(views.runs, self.engine, workflow, status, part_of_id, page)
        filters = {"workflow": workflow, "status": status.upper(), "id": part_of_id}
        self.render("runs.html", filters=filters, statuses=list(RunStatus), page=page, **view)


class Workflows(Handler):
    async def get(self) -> None:
        self.render("workflows.html", **await self.off_loop(views.workflows, self.engine, self.number("page") or 1))


class Run(Handler):
    async def get(self, run_id: str) -> None:
        view = await self.off_loop(views.run, self.engine, run_id, self.number("page"))
        root = view["run"].root_id
        self.render("run.html", start_message=root if self.remembers(root) else None, **view)


class Branches(Handler):
    async def get(self, run_id: str, position: str) -> None:
        page, part, error = self.number("page") or 1, self.number("part") or 1, self.number("error")
        view = await self.off_loop(views.branches, self.engine, run_id, position, page, part, error)
        self.render("branches.html", **view)


class Payloads(Handler):
    """A page of values that are cut to size. `?download=` gives one of them whole."""

    def send_file(self, content: bytes) -> None:
        self.set_header("Content-Type", "application/json")
        self.set_header("Content-Disposition", f'attachment; filename="{self.field("download")}.json"')
        self.finish(content)


class Task(Payloads):
    async def get(self, run_id: str, key: str) -> None:
        if part := self.field("download"):
            self.send_file(await self.off_loop(views.task_value, self.engine, run_id, key, part))
            return
        view = await self.off_loop(views.task, self.engine, run_id, key)
        root, step, messages = view["run"].root_id, view["step"], self.messages_to(view["prefixes"])
        if not messages and step.is_first and not step.parent_fork and self.remembers(root):
            messages = [root]  # the start task ran it in position
        self.render("step.html", messages=messages[-_MESSAGES_LINKED:], **view)


class RunData(Payloads):
    async def get(self, run_id: str) -> None:
        if part := self.field("download"):
            self.send_file(await self.off_loop(views.data_value, self.engine, run_id, part))
        else:
            self.render("data.html", **await self.off_loop(views.data, self.engine, run_id))


class Asset(Handler):
    def get(self, name: str) -> None:
        self.set_header("Content-Type", f"{guess_type(name)[0]}; charset=UTF-8")
        self.set_header("Cache-Control", "no-cache")  # kept, but checked against its ETag
        self.finish((Path(__file__).with_name("static") / name).read_bytes())
