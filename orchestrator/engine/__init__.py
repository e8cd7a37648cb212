"""Runs plans. Its packages import only downwards: worker, client, execution, interpreter, records, state, runtime."""
