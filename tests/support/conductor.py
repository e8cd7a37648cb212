"""Short ways to write Conductor definitions."""


def task(kind, ref, inputs=None, **keys):
    return {"name": ref, "taskReferenceName": ref, "type": kind, "inputParameters": inputs or {}, **keys}


def simple(name, ref=None, **inputs):
    return task("SIMPLE", ref or name, inputs, name=name)


def work(key, **inputs):
    """The `work` task, under a reference name that is also its key in the log."""
    return simple("work", key, key=key, **inputs)


def defined(one, **definition):
    """The task with an inline task definition, which by default retries at once or not at all."""
    return one | {"taskDefinition": {"retryCount": 0, "retryDelaySeconds": 0, **definition}}


def wait(ref, duration=None):
    return task("WAIT", ref, {"duration": duration} if duration else {})


def sub(ref, definition, **inputs):
    named = {"name": definition} if isinstance(definition, str) else {"workflowDefinition": definition}
    return task("SUB_WORKFLOW", ref, inputs, subWorkflowParam=named)


def fork(*branches, ref="fork", join_on=None, **policy):
    """A static fork and its JOIN, `<ref>_join`. A branch is a task or a list of them."""
    branches = [flatten([branch]) for branch in branches]
    ends = [branch[-1]["taskReferenceName"] for branch in branches] if join_on is None else join_on
    return [task("FORK_JOIN", ref, forkTasks=branches, **policy), task("JOIN", f"{ref}_join", joinOn=ends)]


def fan_out(name=None, items="${workflow.input.items}", *, workflow=None, ref="fan", **policy):
    """A dynamic fork of one task, or of one registered workflow, and its JOIN, `<ref>_join`."""
    inputs = {"forkTaskWorkflow": workflow} if workflow else {"forkTaskName": name}
    return [task("FORK_JOIN_DYNAMIC", ref, inputs | {"forkTaskInputs": items}, **policy), task("JOIN", f"{ref}_join")]


def loop(ref, *body, **keys):
    return task("DO_WHILE", ref, loopOver=flatten(body), **keys)


def flatten(tasks):
    return [one for item in tasks for one in (flatten(item) if isinstance(item, list) else [item])]


def workflow(*tasks, name="test", **keys):
    return {"name": name, "tasks": flatten(tasks), **keys}


def latest(record):
    """The newest attempt of each task in a run's record, by reference name."""
    return {one["referenceTaskName"]: one for one in record["tasks"]}


def statuses(record):
    return {name: one["status"] for name, one in latest(record).items()}
