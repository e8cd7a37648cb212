"""An example fleet of ordinary Celery tasks. Copy what you need; the wheel leaves it out."""

from importlib import import_module
from pkgutil import iter_modules

# So that `--include workers` is enough for a worker to have every task.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
