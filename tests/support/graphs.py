"""Short ways to write ParallelFork graphs."""


def node(id, type, to=None, ports=None, /, **config):
    """`to` and each of `ports` is the ids that a port leads to, with spaces between them."""
    wires = ({"success": to} if to else {}) | (ports or {})
    connections = {port: targets.split() for port, targets in wires.items()}
    return {"node_id": id, "node_type": type, "config": config, "connections": connections}


def echo(id, to=None, /, **config):
    return node(id, "echo", to, **config)


def fork(id, to, **config):
    return node(id, "ParallelFork", to, **config)


def join(id, to=None):
    return node(id, "ParallelJoin", to)


def loop(id, body, done=None, items="{{ $json.items }}", **ports):
    return node(id, "Loop", None, {"body": body} | ({"done": done} if done else {}) | ports, items=items)


def assign(id, name, value, to=None, **config):
    return node(id, "VariableAssignment", to, variable_name=name, value=value, **config)


def graph(*nodes):
    return {"name": "test", "nodes": list(nodes)}


def output(record):
    assert record["status"] == "COMPLETED", record["reasonForIncompletion"]
    return record["output"]
