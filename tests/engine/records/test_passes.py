from msgspec import UNSET

from orchestrator.api import current_engine
from orchestrator.engine.records import open_history
from tests.support.serverless import assign, do, fork, specification


def test_a_step_has_the_item_of_its_nearest_loop_masked(workflows):
    inner = {"for": {"each": "line", "in": "$order.lines"}, **do(both=fork(add=assign(n=1)))}
    outer = {"for": {"each": "order", "in": ".orders"}, **do(lines=inner, ship=assign(n=2))}
    orders = [{"lines": ["a", "b"]}, {"lines": ["c"], "Authorization": "Bearer t0ken"}]
    record = workflows.run(specification(orders=outer), {"orders": orders})
    history = open_history(current_engine(), record["workflowId"])
    steps = history.preview(history.outline()).steps
    shown = [orders[0], orders[1] | {"Authorization": "***"}]
    items = {name: [step.item for step in steps if step.name == name] for name in ("orders", "add", "ship")}
    assert items == {"orders": [UNSET], "add": ["a", "b", "c"], "ship": shown}
    alone = [open_history(current_engine(), record["workflowId"]).step(step.key).item for step in steps]
    assert alone == [step.item for step in steps]
