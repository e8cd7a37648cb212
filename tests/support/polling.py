"""A poller's side of Conductor's API, by hand."""

from secrets import token_hex

from tests.support.waiting import until


class Poller:
    """Polls for a task of its own, so that tests which share a server do not see each other's."""

    def __init__(self, server, name=None):
        self.server, self.name = server, name or f"task_{token_hex(4)}"

    def start(self, definition, given=None, **keys):
        answer = self.server.call("POST", "/workflow", {"workflowDef": definition, "input": given or {}, **keys})
        assert answer.ok, answer.text
        return answer.text

    def poll(self, count=1, timeout=0, worker="by-hand", **query):
        query |= {"count": count, "timeout": timeout, "workerid": worker}
        answer = self.server.call("GET", f"/tasks/poll/batch/{self.name}", params=query)
        assert answer.ok, answer.text
        return answer.json()

    def take(self, **query):
        return until(lambda: self.poll(timeout=1000, **query), what=f"an offer of {self.name}")[0]

    def take_all(self, count):
        taken = []
        until(lambda: taken.extend(self.poll(count - len(taken), 1000)) or len(taken) == count, what=f"{count} offers")
        return taken

    def answer(self, task, status="COMPLETED", output=None, path="", **keys):
        result = {"taskId": task["taskId"], "status": status, "outputData": output or {}, **keys}
        answer = self.server.call("POST", f"/tasks{path}", result)
        assert answer.ok, answer.text
        return answer

    def size(self):
        return self.server.call("GET", "/tasks/queue/size", params={"taskType": self.name}).json()

    def record(self, run):
        return self.server.fleet.record(run)

    def attempts(self, run, ref):
        return [task for task in self.record(run)["tasks"] if task["referenceTaskName"] == ref]

    def statuses(self, run, ref):
        return [task["status"] for task in self.attempts(run, ref)]

    def finish(self, run):
        until(lambda: self.record(run)["status"] not in ("RUNNING", "PAUSED"), timeout=60, what="the run to end")
        return self.record(run)
