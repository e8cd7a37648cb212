"""Makes the process that imports this publish every task message twice."""

import uuid

from kombu.transport.redis import Channel

from tests.support.tasks import log


def _put(self, queue, message, *, stock=Channel._put, **options):
    stock(self, queue, message, **options)
    stock(self, queue, message | {"properties": message["properties"] | {"delivery_tag": str(uuid.uuid4())}}, **options)
    log("doubled", message["headers"].get("task"))


Channel._put = _put
