"""One conversation with the mail server that SMTP_* environment variables name."""

import smtplib
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import EmailPolicy
from typing import Any, Literal

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

_TIMEOUT_SECONDS = 30
_PORTS = {"starttls": 587, "ssl": 465, "none": 25}

# By recipient, such as "451 try later". The first digit is 2 for accepted, 4 for deferred and 5 for rejected.
Replies = dict[str, str]
Composer = Callable[["EmailPolicy[Any]"], EmailMessage]


class Server(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SMTP_", hide_input_in_errors=True)

    host: str = ""
    port: int = 0
    tls: Literal["starttls", "ssl", "none"] = "starttls"
    username: str = ""
    password: SecretStr = SecretStr("")
    sender: str = ""


def deliver(server: Server, compose: Composer, sender: str, recipients: list[str]) -> Replies:
    """A permanent refusal of anything but a recipient raises OSError, as does a failure with no reply."""
    try:
        refused, otherwise = _send(server, compose, sender, recipients), "250"
    except smtplib.SMTPRecipientsRefused as error:
        refused, otherwise = error.recipients, "421 the server closed before anything was sent"
    except smtplib.SMTPResponseException as error:
        if error.smtp_code // 100 != 4:
            raise
        refused, otherwise = {}, _reply(error.smtp_code, error.smtp_error)
    return {address: _reply(*refused[address]) if address in refused else otherwise for address in recipients}


def _reply(code: int, text: bytes | str) -> str:
    words = text if isinstance(text, str) else text.decode(errors="replace")
    return f"{code} {words}" if code // 100 in (4, 5) else f"554 unexpected reply: {code} {words}"


def _send(server: Server, compose: Composer, sender: str, recipients: list[str]) -> dict[str, tuple[int, bytes]]:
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
        smtp.ehlo_or_helo_if_needed()
        takes_8bit = smtp.has_extn("8bitmime")
        message = compose(EmailPolicy(cte_type="8bit" if takes_8bit else "7bit"))
        is_international = not "".join([sender, *recipients]).isascii()  # smtplib then declares 8 bits itself
        options = ["BODY=8BITMIME"] if takes_8bit and not is_international else []
        refused = smtp.send_message(message, sender, recipients, options)
        with suppress(OSError):  # the message has been accepted, however the goodbye goes
            smtp.quit()
    return refused
