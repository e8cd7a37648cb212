"""The SlackNode node: posts a message to the incoming webhook at SLACK_WEBHOOK_URL."""

import json
import os
from typing import Any, Literal

import requests
from celery import Task, shared_task
from urllib3.exceptions import ConnectTimeoutError

from orchestrator.actions.http import Response
from workers.node_config import NodeConfig

_TIMEOUT_SECONDS = 30
_BUSY = (429, 503)


class SlackUnavailable(RuntimeError):
    """Nothing was posted, and a repeat may help. After any other failure, a repeat would fail too or post twice."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Message(NodeConfig):
    resource: Literal["message"] = "message"
    operation: Literal["send"] = "send"
    text: str
    channel: str = ""
    thread_ts: str = ""
    username: str = ""
    icon_emoji: str = ""
    blocks_json: str | list[dict[str, Any]] = ""


@shared_task(name="SlackNode", bind=True, max_retries=5)
def slack_node(self: Task, /, **config: Any) -> dict[str, str]:
    message, webhook = Message.read(config), os.environ.get("SLACK_WEBHOOK_URL")
    if not webhook:
        raise RuntimeError("set SLACK_WEBHOOK_URL in the worker's environment")
    try:
        _post(webhook, message)
    except SlackUnavailable as error:
        raise self.retry(exc=error, countdown=max(error.retry_after, 2**self.request.retries)) from None
    return {"status": "ok", "errorCode": "", "channel": message.channel, "text": message.text}


def _post(webhook: str, message: Message) -> None:
    payload = message.model_dump(exclude={"resource", "operation", "blocks_json"}, exclude_defaults=True)
    if blocks := message.blocks_json:
        payload["blocks"] = json.loads(blocks) if isinstance(blocks, str) else blocks
    try:
        response = requests.post(webhook, json=payload, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
    except requests.RequestException as error:
        # The library's own message quotes the URL, which is the credential.
        never_connected = isinstance(getattr(error.__context__, "reason", None), ConnectTimeoutError)
        kind = SlackUnavailable if never_connected else RuntimeError
        raise kind(f"the webhook could not be reached: {type(error).__name__}") from None
    cause = f"Slack answered {response.status_code}: {response.text[:200]}"
    if response.status_code in _BUSY:
        raise SlackUnavailable(
            cause, Response(headers={"Retry-After": [response.headers.get("Retry-After", "")]}).retry_after
        )
    if response.status_code != 200:
        raise RuntimeError(cause)
