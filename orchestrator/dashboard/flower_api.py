"""The routes of Flower's own that we take over."""

import asyncio

from prometheus_client import CollectorRegistry, generate_latest

from orchestrator.dashboard.flower_internals import FlowerMetrics, FlowerPage, FlowerRevoke, has_login
from orchestrator.dashboard.handler import Handler, threads
from orchestrator.metrics import Collector


class Metrics(FlowerMetrics):
    """Ours, which wait on Redis, and then Flower's."""

    async def get(self) -> None:
        registry = CollectorRegistry()
        registry.register(Collector(self.capp.orchestrator))
        self.write(await asyncio.wrap_future(threads.submit(generate_latest, registry)))
        await super().get()


class Revoke(FlowerRevoke, Handler):
    """Behind Flower's Terminate button. With no login Flower refuses it, where we guard it as we do Cancel."""

    def prepare(self) -> None:
        Handler.prepare(self)

    def check_xsrf_cookie(self) -> None:
        if has_login():  # scripts call Flower's API with no token
            FlowerPage.check_xsrf_cookie(self)
        else:
            Handler.check_xsrf_cookie(self)
