"""The EmailSmtp node: sends mail through the server that SMTP_* environment variables name."""

import base64
import hashlib
import time
from email.message import EmailMessage
from email.policy import EmailPolicy
from email.utils import formataddr, formatdate, getaddresses
from functools import partial
from typing import Any, Literal

from celery import Task, shared_task

from workers.node_config import NodeConfig
from workers.smtp import Replies, Server, deliver

_FIRST_PAUSE_SECONDS = 30


class Attachment(NodeConfig):
    filename: str
    data: str
    content_type: str = "application/octet-stream"
    source: Literal["base64"] = "base64"  # a path would let a workflow mail out the worker's files


class Mail(NodeConfig):
    to: str | list[str]
    cc: str | list[str] = ""
    bcc: str | list[str] = ""
    reply_to: str = ""
    from_name: str = ""
    from_email: str = ""
    subject: str = ""
    body: str = ""
    html_body: str = ""
    attachments: tuple[Attachment, ...] = ()


@shared_task(name="EmailSmtp", bind=True, max_retries=5)
def email_smtp(self: Task, /, _settled: Replies | None = None, **config: Any) -> dict[str, Any]:
    """Tries again for the recipients that the server defers. `_settled` has the others, who get no second copy."""
    server, mail = Server(), Mail.read(config)
    sender = mail.from_email or server.sender or server.username
    if not server.host or "@" not in sender:
        raise RuntimeError("set SMTP_HOST, and SMTP_SENDER to an address, in the worker's environment")
    recipients = list(dict.fromkeys(_addresses(mail.to) + _addresses(mail.cc) + _addresses(mail.bcc)))
    if not recipients:
        raise ValueError("to has no address")
    # The same after a crash, so that a mailbox can tell a second copy from a second message.
    digest = hashlib.sha256(str(self.request.id).encode()).hexdigest()[:32]
    message_id = f"<{digest}@{sender.rpartition('@')[2].strip('>')}>"
    settled, began = _settled or {}, time.monotonic()
    pending = [address for address in recipients if address not in settled]
    replies = settled | deliver(server, partial(_compose, mail, sender, message_id), sender, pending)
    accepted, deferred, rejected = ([one for one in recipients if replies[one][0] == kind] for kind in "245")

    if deferred and not self.request.called_directly and self.request.retries < self.max_retries:
        settled = {address: replies[address] for address in accepted + rejected}
        raise self.retry(
            kwargs=config | {"_settled": settled},
            exc=OSError(_refusals("deferred", deferred, replies)),
            countdown=_FIRST_PAUSE_SECONDS * 2**self.request.retries,
        )
    if not accepted:
        causes = _refusals("deferred", deferred, replies), _refusals("rejected", rejected, replies)
        raise OSError("; ".join(filter(None, causes)))
    return {
        "sent": True,
        "message_id": message_id,
        "recipients_accepted": accepted,
        "recipients_deferred": deferred,
        "recipients_rejected": rejected,
        "send_time_ms": round((time.monotonic() - began) * 1000),
        "error_code": replies[deferred[0]][:3] if deferred else "",
        "error_message": _refusals("deferred", deferred, replies),
    }


def _refusals(verb: str, addresses: list[str], replies: Replies) -> str:
    listed = ", ".join(f"{address} ({replies[address]})" for address in addresses)
    return listed and f"the mail server {verb} {listed}"


def _header(written: str | list[str]) -> str:
    return written if isinstance(written, str) else ", ".join(written)


def _addresses(written: str | list[str]) -> list[str]:
    text = _header(written).strip(" ,")
    found = [address for _, address in getaddresses([text])] if text else []
    if not all("@" in address for address in found):
        raise ValueError(f"{text!r} is not a list of mail addresses with commas between them")
    return found


def _compose(mail: Mail, sender: str, message_id: str, policy: "EmailPolicy[Any]") -> EmailMessage:
    message = EmailMessage(policy)
    headers = {
        "From": formataddr((mail.from_name, sender)) if mail.from_name else sender,
        "To": _header(mail.to),
        "Cc": _header(mail.cc),
        "Reply-To": mail.reply_to,
        "Subject": " ".join(mail.subject.split()),
        "Date": formatdate(usegmt=True),
        "Message-ID": message_id,
    }
    for name, value in headers.items():
        if value:
            message[name] = value
    if mail.body or not mail.html_body:
        message.set_content(mail.body)
    if mail.html_body:
        message.add_alternative(mail.html_body, subtype="html")
    for attachment in mail.attachments:
        maintype, _, subtype = attachment.content_type.partition("/")
        content = base64.b64decode("".join(attachment.data.split()), validate=True)
        message.add_attachment(content, maintype=maintype, subtype=subtype, filename=attachment.filename)
    return message
