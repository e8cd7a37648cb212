"""The SlackNode node: posts a message to the incoming webhook at SLACK_WEBHOOK_URL."""

import json
import os
from typing import Any, Literal

import requests
from celery import Task, shared_task

from workers.node_config import NodeConfig

_TIMEOUT_SECONDS = 30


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
    response = _post(webhook, message)
    if response.status_code == 200:
        return {"status": "ok", "errorCode": "", "channel": message.channel, "text": message.text}
    refusal = RuntimeError(f"Slack answered {response.status_code}: {response.text[:200]}")
    if response.status_code == 429:  # the one answer that says that nothing was posted and a repeat will help
        pause = response.headers.get("Retry-After", "")
        raise self.retry(exc=refusal, countdown=int(pause) if pause.isdecimal() else 1)
    raise refusal


def _post(webhook: str, message: Message) -> requests.Response:
    payload = message.model_dump(exclude={"resource", "operation", "blocks_json"}, exclude_defaults=True)
    if blocks := message.blocks_json:
        payload["blocks"] = json.loads(blocks) if isinstance(blocks, str) else blocks
    try:
        return requests.post(webhook, json=payload, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
    except requests.RequestException as error:
        # The library's own message quotes the URL, which is the credential.
        raise RuntimeError(f"the webhook could not be reached: {type(error).__name__}") from None
