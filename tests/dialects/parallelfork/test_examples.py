"""The three example patterns, and the mail and Slack tasks against local servers."""

import ssl
import threading
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

import orchestrator
from tests.support.fleet import ROOT
from tests.support.graphs import graph, node, output
from tests.support.ports import free_port
from tests.support.waiting import until
from workers.email_smtp import email_smtp
from workers.slack import slack_node

EXAMPLES = ROOT / "examples" / "parallelfork"


class Mailbox:
    def __init__(self):
        self.port, self.messages, self.recipients = free_port(), [], []
        self.envelopes, self.refusals = [], {}  # the next replies to an address, or to "DATA"
        self.env = {"SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(self.port), "SMTP_SENDER": "shop@example.com"}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such mailbox"
        if self.refusals.get(address):
            return self.refusals[address].pop()
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals.get("DATA"):
            return self.refusals["DATA"].pop()
        self.envelopes.append(envelope)
        self.messages.append(message_from_bytes(envelope.original_content, policy=policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"


@pytest.fixture
def mail_server(monkeypatch):
    """Start a mail server, and point this process's EmailSmtp at it."""
    with ExitStack() as servers:

        def start(tls="none", **options):
            mailbox = Mailbox()
            server = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, **options)
            server.start()
            servers.callback(server.stop)
            for name, value in (mailbox.env | {"SMTP_TLS": tls}).items():
                monkeypatch.setenv(name, value)
            return mailbox

        yield start


def example(name):
    return orchestrator.register(EXAMPLES / name)[0]


def test_an_announcement_reaches_three_channels_and_values_stay_text(bare_fleet, mail_server, web):
    mailbox, fleet = mail_server(), bare_fleet.use()
    answers = iter([(429, b"slow down", {"Retry-After": "0"})])
    web.routes["/hook"] = lambda request: next(answers, (200, b"ok"))
    env = mailbox.env | {"SMTP_TLS": "none", "SLACK_WEBHOOK_URL": f"{web.url}/hook"}
    fleet.start_worker(include="workers", env=env)
    given = {"baseUrl": web.url, "parcel": "<!here>", "recipient": {"email": "to@example.com", "phone": "555"}}

    assert output(fleet.run(example("announce.yaml"), given))["lane_success_count"] == 3

    assert (mailbox.recipients, mailbox.messages[0]["Subject"]) == (["to@example.com"], "Parcel <!here> is on its way")
    assert sorted(request["path"] for request in web.requests) == ["/hook", "/hook", "/texts"]
    assert {request["path"]: request["body"] for request in web.requests} == {
        "/hook": {"channel": "#dispatch", "text": "Parcel &lt;!here&gt; has left the warehouse."},
        "/texts": {"to": "555", "text": "Parcel <!here> is on its way."},
    }
    output(fleet.run(graph(node("m", "EmailSmtp", to="a@example.com", html_body="<b>{{ $json.parcel }}</b>")), given))
    assert mailbox.messages[1].get_body().get_content().strip() == "<b>&lt;!here&gt;</b>"


def test_three_sources_are_merged_into_one_review(fleet, web):
    sources = {"/companies/7": {"name": "Acme"}, "/sanctions/7": {"listed": False}, "/deliveries/7": {"onTime": 0.9}}
    web.routes |= dict.fromkeys(sources, lambda request: (200, sources[request["path"]]))
    filed = output(fleet.run(example("enrich.yaml"), {"baseUrl": web.url, "supplierId": 7}))
    assert filed["body"] == {"company": "Acme", "sanctioned": False, "onTimeShare": 0.9}


def test_batches_go_two_at_a_time(fleet, web):
    answers = threading.Semaphore(0)
    web.routes["/reindex"] = lambda request: (200, {"done": answers.acquire(timeout=20)})
    run = fleet.start(example("batches.yaml"), {"baseUrl": web.url})
    for expected in (2, 3, 4):
        assert until(lambda count=expected: len(web.requests) >= count and len(web.requests)) == expected
        answers.release()
    answers.release()
    assert output(fleet.finish(run))["lane_success_count"] == 4


def test_mail_has_its_parts_and_hides_its_blind_copies(mail_server):
    mailbox = mail_server()
    sent = email_smtp(
        credential_id="upstream",
        to="Zoë <a@example.com>, nobody@example.com",
        bcc=["b@example.com"],
        FromName="The Shop",
        subject="Paid\r\nBcc: c@example.com",
        body="plain",
        htmlBody="<p>rich</p>",
        attachments=[{"filename": "a.pdf", "content_type": "application/pdf", "data": "JVBERg=="}],
    )
    (message,) = mailbox.messages
    assert mailbox.recipients == sent["recipients_accepted"] == ["a@example.com", "b@example.com"]
    assert (sent["recipients_rejected"], sent["message_id"]) == (["nobody@example.com"], message["Message-ID"])
    assert (message["From"], message["Bcc"]) == ("The Shop <shop@example.com>", None)
    parts = [part.get_content() for part in message.walk() if not part.is_multipart()]
    assert [part.strip() for part in parts] == ["plain", "<p>rich</p>", b"%PDF"]


@pytest.mark.parametrize(("tls", "option"), [("starttls", "tls_context"), ("ssl", "ssl_context")])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_mail_logs_in_only_to_a_server_that_it_trusts(mail_server, monkeypatch, tmp_path, tls, option):
    authority, context, logins = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def authenticator(server, session, envelope, mechanism, login):
        logins.append(tuple(login))
        return AuthResult(success=True)

    mail_server(tls, authenticator=authenticator, auth_require_tls=False, **{option: context})
    monkeypatch.setenv("SMTP_USERNAME", "user")
    monkeypatch.setenv("SMTP_PASSWORD", "password")
    with pytest.raises(ssl.SSLCertVerificationError):
        email_smtp(to="a@example.com")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert email_smtp(to="a@example.com")["sent"]
    assert logins == [(b"user", b"password")]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"to": None}, "to: Field required"),
        ({"to": "someone"}, "not a list of mail addresses"),
        ({"to": "nobody@example.com"}, "no such mailbox"),
        ({"to": "a@example.com", "subjct": "x"}, "subjct"),
        ({"to": "a@example.com", "attachments": [{"filename": "x", "source": "file_path", "data": "x"}]}, "base64"),
    ],
)
def test_mail_that_cannot_go_says_why(mail_server, config, words):
    mailbox = mail_server()
    with pytest.raises((ValueError, OSError), match=words):
        email_smtp(**config)
    assert mailbox.messages == []


@pytest.mark.parametrize("takes_8bit", [True, False])
def test_mail_is_8_bit_only_where_it_is_declared_so(mail_server, takes_8bit):
    mailbox = mail_server(decode_data=not takes_8bit, enable_SMTPUTF8=False)
    email_smtp(to="Zoë <a@example.com>", subject="Grüße", body="Grüße", html_body="<p>Grüße</p>")
    (envelope,), (message,) = mailbox.envelopes, mailbox.messages
    assert ("BODY=8BITMIME" in envelope.mail_options, envelope.original_content.isascii()) == (
        takes_8bit,
        not takes_8bit,
    )
    assert [part.get_content().strip() for part in message.iter_parts()] == ["Grüße", "<p>Grüße</p>"]


def test_typed_values_are_written_into_mail(mail_server):
    mailbox = mail_server()
    attachment = {"filename": "a.bin", "data": b"\xff\x00"}
    email_smtp(to="a@example.com", subject=date(2030, 1, 31), body=Decimal("0.10"), attachments=[attachment])
    (message,) = mailbox.messages
    assert (message["Subject"], message.get_body().get_content().strip()) == ("2030-01-31", "0.10")
    assert next(message.iter_attachments()).get_content() == b"\xff\x00"


@pytest.mark.parametrize(
    ("asked", "reply"), [("b@example.com", "451 later"), ("b@example.com", "421 closing"), ("DATA", "451 later")]
)
def test_deferred_mail_is_tried_again_and_nobody_gets_two_copies(workflows, mail_server, asked, reply):
    mailbox = mail_server()
    mailbox.refusals[asked] = [reply] * 2
    sent = output(workflows.run(graph(node("m", "EmailSmtp", to="a@example.com, nobody@example.com, b@example.com"))))
    assert mailbox.recipients == sent["recipients_accepted"] == ["a@example.com", "b@example.com"]
    assert (sent["recipients_deferred"], sent["recipients_rejected"]) == ([], ["nobody@example.com"])
    assert {message["Message-ID"] for message in mailbox.messages} == {sent["message_id"]}


def test_mail_that_stays_deferred_is_not_called_rejected(workflows, mail_server):
    mailbox = mail_server()
    mailbox.refusals["b@example.com"] = ["451 later"] * 12
    sent = output(workflows.run(graph(node("m", "EmailSmtp", to="a@example.com, b@example.com"))))
    assert (sent["recipients_deferred"], sent["recipients_rejected"], sent["error_code"]) == (
        ["b@example.com"],
        [],
        "451",
    )
    alone = workflows.run(graph(node("m", "EmailSmtp", to="b@example.com")))
    assert "deferred b@example.com (451 later)" in alone["reasonForIncompletion"]
    assert mailbox.recipients == ["a@example.com"]


@pytest.mark.parametrize(("status", "posts"), [(429, 2), (503, 2), (500, 1), (404, 1)])
def test_slack_is_asked_again_only_if_it_was_busy(workflows, web, monkeypatch, status, posts):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"{web.url}/hook")
    answers = iter([(status, b"no", {"Retry-After": "9" * 30})])
    web.routes["/hook"] = lambda request: next(answers, (200, b"ok"))
    record = workflows.run(graph(node("s", "SlackNode", text="hi")))
    assert (record["status"], len(web.requests)) == ("COMPLETED" if posts == 2 else "FAILED", posts)


def test_slack_is_tried_again_while_it_cannot_be_reached(workflows, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"http://127.0.0.1:{free_port()}/s3cret")
    record = workflows.run(graph(node("s", "SlackNode", text="hi")))
    assert (record["status"], len(record["tasks"])) == ("FAILED", 6)
    assert "s3cret" not in str(record)


def test_slack_sends_blocks_and_reports_a_refusal(web, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"{web.url}/hook")
    assert slack_node(text="hi", threadTs="1.2", blocksJson='[{"type": "divider"}]')["status"] == "ok"
    assert web.requests[0]["body"] == {"text": "hi", "thread_ts": "1.2", "blocks": [{"type": "divider"}]}
    web.routes["/hook"] = lambda request: (404, b"channel_not_found")
    with pytest.raises(RuntimeError, match="404: channel_not_found"):
        slack_node(text="hi")
    with pytest.raises(ValueError, match="operation"):
        slack_node(text="hi", operation="delete")


def test_an_error_never_shows_the_webhook(monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", f"http://127.0.0.1:{free_port()}/s3cret")
    with pytest.raises(RuntimeError, match=r"^the webhook could not be reached: ConnectionError$"):
        slack_node(text="hi")


@pytest.mark.parametrize(
    ("task", "config", "variable"),
    [(email_smtp, {"to": "a@example.com"}, "SMTP_HOST"), (slack_node, {"text": "hi"}, "SLACK_WEBHOOK_URL")],
)
def test_an_unconfigured_task_names_its_variable(monkeypatch, task, config, variable):
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(RuntimeError, match=variable):
        task(**config)
