"""One workflow in each dialect: a task, a fork of three, and a last task, all of which echo an order."""

from celery import chord, signature

from tests.support import conductor, graphs, serverless, twinit


def order(number=0):
    return {"order": f"ORD-2026-{number:06}", "cents": 12999}


def _reading(template):
    return {key: template % key for key in order()}


def _conductor():
    first, *branches, last = (
        conductor.simple("echo", ref, **_reading("${workflow.input.%s}")) for ref in ("first", *"abc", "last")
    )
    return conductor.workflow(first, conductor.fork(*branches), last, name="small-conductor")


def _serverless(make, step):
    return make(first=step, three=serverless.fork(a=step, b=step, c=step), last=step)


def _twinit():
    first, *branches, last = (twinit.script(name, "echo", **order()) for name in ("first", *"abc", "last"))
    return twinit.workflow(first, twinit.fork("three", *([one] for one in branches)), last)


def _parallelfork():
    step = _reading("{{ $json.%s }}")
    branches = (graphs.echo(name, "join", **step) for name in "abc")
    ends = graphs.join("join", "last"), graphs.echo("last", **order())
    return graphs.graph(graphs.echo("first", "fork", **step), graphs.fork("fork", "a b c"), *branches, *ends)


def _canvas(given):
    step = signature("echo", kwargs=given, immutable=True)
    return step | chord([step.clone() for _ in "abc"], step.clone())


def starts(number=0):
    """The arguments of `start_workflow`, by dialect."""
    given = order(number)
    return {
        "conductor": (_conductor(), given),
        "serverless": (
            _serverless(serverless.specification, serverless.call("echo", **_reading("${ $workflow.input.%s }"))),
            given,
        ),
        "zigflow": (_serverless(serverless.zigflow, serverless.activity("echo", _reading("${ $input.%s }"))), given),
        "twinit": (_twinit(), given),
        "parallelfork": (_parallelfork(), given),
        "canvas": (_canvas(given),),
    }
