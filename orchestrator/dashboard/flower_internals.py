"""Every place where we touch Flower, which has no plugin interface. tests/test_dashboard_flower.py pins each."""

from collections.abc import Iterator, Sequence

from celery.bin.celery import celery
from flower.command import flower
from flower.options import options
from tornado.options import Error as OptionError

from orchestrator.errors import Refused, did_you_mean

LOOPBACK = "127.0.0.1"


def run(app_name: str, arguments: Sequence[str]) -> None:
    """Run Flower's own command, so that all its ways of being configured apply."""
    options.address = LOOPBACK  # Flower's own default is every interface
    celery.add_command(flower)
    try:
        celery.main(["--app", app_name, "flower", *_checked(arguments)], "orchestrator dashboard")
    except (OptionError, ValueError) as error:
        raise Refused(f"one of Flower's options is wrong: {error}") from None
    except OSError as error:
        place = error.filename or options.unix_socket or f"{options.address}:{options.port}"
        raise Refused(f"cannot use {place}: {error.strerror or error}") from None


def _checked(arguments: Sequence[str]) -> Iterator[str]:
    """Flower skips what it does not know, so a misspelt --basic-auth would leave it without a login."""
    known = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    remaining = iter(arguments)
    for argument in remaining:
        written, has_value, _ = argument.partition("=")
        name = written.replace("_", "-")
        if name not in known:
            raise Refused(f"Flower has no option {written!r}{did_you_mean(name, known)}")
        is_whole = has_value or isinstance(known[name], bool)
        value = None if is_whole else next(remaining, None)
        yield argument if value is None else f"{name}={value}"
