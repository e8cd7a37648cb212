"""A chord takes the members of its header and drops that group, options and all, and so does a group of one group.
This has them take over its fork policies, which mean nothing to Celery.

It must be in place before a canvas is written, so importing the package does it. That loads no part of Celery.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from orchestrator.errors import did_you_mean

POLICIES = ("max_parallelism", "fail_fast", "max_failures")

_CANVAS = "celery.canvas"


def keep_from_now_on() -> None:
    if _CANVAS in sys.modules:
        keep_in(sys.modules[_CANVAS])
    else:
        sys.meta_path.insert(0, _OnceImported)


@cache
def keep_in(canvas: ModuleType) -> None:
    def keeping(stock: Callable[..., None]) -> Callable[..., None]:
        @wraps(stock)
        def begin(made: Any, *given: Any, **options: Any) -> None:
            stock(made, *given, **options)
            inner = given[0] if given else options.get("header")
            if isinstance(inner, canvas.group) and (len(given) == 1 or not isinstance(made, canvas.group)):
                # A misspelt one must get as far as its refusal.
                kept = {name: value for name, value in inner.options.items() if did_you_mean(name, POLICIES)}
                made.options = kept | made.options

        return begin

    for kind in (canvas.chord, canvas.group):
        kind.__init__ = keeping(kind.__init__)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        keep_in(module)


class _OnceImported:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _CANVAS else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec
