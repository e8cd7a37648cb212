"""Short ways to write Twinit definitions."""


def script(name, function, **params):
    return {"_type": "SCRIPT_EXECUTION", "_name": name, "_inputParams": {"_scriptName": function, **params}}


def numbered(tasks):
    return [{"_sequenceno": number, **task} for number, task in enumerate(tasks, 1)]


def fork(name, *branches):
    return {"_type": "FORK_JOIN", "_name": name, "_inputParams": {}, "_forkTasks": list(map(numbered, branches))}


def workflow(*tasks, **keys):
    return {"_name": "Test", "_taskDefs": numbered(tasks), **keys}
