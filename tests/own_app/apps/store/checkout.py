"""Places two orders, as a view would, and rolls the first back."""

import django
from django.db import connection, transaction

from orchestrator import list_runs, start_workflow

if __name__ == "__main__":
    django.setup()
    from tests.own_app.apps.store.models import Order

    with connection.schema_editor() as editor:
        editor.create_model(Order)
    for total, is_abandoned in [("5.00", True), ("19.99", False)]:
        with transaction.atomic():
            start_workflow.delay_on_commit("invoicing", {"order": Order.objects.create(total=total).pk})
            assert list_runs() == []
            transaction.set_rollback(is_abandoned)
