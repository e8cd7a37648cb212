"""The EmailSmtp node: sends mail through the server that SMTP_* environment variables name."""

import base64
import hashlib
import smtplib
import ssl
import time
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formataddr, formatdate, getaddresses
from typing import Any, Literal

from celery import Task, shared_task
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from workers.node_config import NodeConfig

_TIMEOUT_SECONDS = 30
_PORTS = {"starttls": 587, "ssl": 465, "none": 25}


class Server(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SMTP_", hide_input_in_errors=True)

    host: str = ""
    port: int = 0
    tls: Literal["starttls", "ssl", "none"] = "starttls"
    username: str = ""
    password: SecretStr = SecretStr("")
    sender: str = ""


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


@shared_task(name="EmailSmtp", bind=True)
def email_smtp(self: Task, /, **config: Any) -> dict[str, Any]:
    server, mail = Server(), Mail.read(config)
    sender = mail.from_email or server.sender or server.username
    if not server.host or "@" not in sender:
        raise RuntimeError("set SMTP_HOST, and SMTP_SENDER to an address, in the worker's environment")
    recipients = list(dict.fromkeys(_addresses(mail.to) + _addresses(mail.cc) + _addresses(mail.bcc)))
    if not recipients:
        raise ValueError("to has no address")
    message, began = _compose(mail, sender, str(self.request.id)), time.monotonic()
    rejected = _send(server, message, sender, recipients)
    return {
        "sent": True,
        "message_id": message["Message-ID"],
        "recipients_accepted": [address for address in recipients if address not in rejected],
        "recipients_rejected": rejected,
        "send_time_ms": round((time.monotonic() - began) * 1000),
        "error_code": "",
        "error_message": "",
    }


def _header(written: str | list[str]) -> str:
    return written if isinstance(written, str) else ", ".join(written)


def _addresses(written: str | list[str]) -> list[str]:
    text = _header(written).strip(" ,")
    found = [address for _, address in getaddresses([text])] if text else []
    if not all("@" in address for address in found):
        raise ValueError(f"{text!r} is not a list of mail addresses with commas between them")
    return found


def _compose(mail: Mail, sender: str, task_id: str) -> EmailMessage:
    message = EmailMessage()
    headers = {
        "From": formataddr((mail.from_name, sender)) if mail.from_name else sender,
        "To": _header(mail.to),
        "Cc": _header(mail.cc),
        "Reply-To": mail.reply_to,
        "Subject": " ".join(mail.subject.split()),
        "Date": formatdate(usegmt=True),
        # The same after a crash, so that a mailbox can tell a second copy from a second message.
        "Message-ID": f"<{hashlib.sha256(task_id.encode()).hexdigest()[:32]}@{sender.rpartition('@')[2].strip('>')}>",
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


def _send(server: Server, message: EmailMessage, sender: str, recipients: list[str]) -> list[str]:
    """Returns the recipients that the server rejected, unless it rejected them all."""
    port = server.port or _PORTS[server.tls]
    if server.tls == "ssl":
        context = ssl.create_default_context()
        smtp: smtplib.SMTP = smtplib.SMTP_SSL(server.host, port, timeout=_TIMEOUT_SECONDS, context=context)
    else:
        smtp = smtplib.SMTP(server.host, port, timeout=_TIMEOUT_SECONDS)
    with closing(smtp):
        if server.tls == "starttls":
            smtp.starttls(context=ssl.create_default_context())
        if server.username:
            smtp.login(server.username, server.password.get_secret_value())
        rejected = smtp.send_message(message, sender, recipients)
        with suppress(OSError):  # the message has been accepted, however the goodbye goes
            smtp.quit()
    return list(rejected)
