"""Finding the primary through Redis Sentinel."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import redis
from redis.sentinel import MasterNotFoundError, Sentinel

from orchestrator.errors import StoreUnavailable

SCHEME = "sentinel://"
_PORT = 26379
_ANSWER_SECONDS = 2  # and then the next sentinel is asked
_OPTIONS = ("master_name", "sentinel_username", "sentinel_password", "ssl")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")


class Address(NamedTuple):
    """A sentinel:// URL as Celery wants it, which takes no options from one."""

    url: str
    transport_options: dict[str, Any]
    tls: dict[str, Any]


def read_url(url: str, transport_options: Mapping[str, Any]) -> Address:
    """What the URL says goes over what an app's options say."""
    parts = [urlsplit(one if "://" in one else SCHEME + one) for one in url.split(";") if one]
    given = {name: value for one in parts for name, value in parse_qsl(one.query)}
    if given.keys() - {*_OPTIONS, *_TLS_OPTIONS}:
        known = ", ".join(_OPTIONS + _TLS_OPTIONS)
        raise StoreUnavailable(f"a sentinel:// URL takes no options but {known}")
    tls: dict[str, Any] = {name: given[name] for name in _TLS_OPTIONS if name in given}
    if tls or given.get("ssl", "").lower() in ("true", "1", "yes"):
        tls = {"ssl_cert_reqs": "required"} | tls
        tls["ssl_cert_reqs"] = tls["ssl_cert_reqs"].lower().removeprefix("cert_")
        tls["ssl_check_hostname"] = given.get("ssl_check_hostname", "").lower() != "false"
    login = {name: given[f"sentinel_{name}"] for name in ("username", "password") if f"sentinel_{name}" in given}
    for_sentinels = {
        **dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _ANSWER_SECONDS),
        **(transport_options.get("sentinel_kwargs") or {}),
        **login,
        **({"ssl": True, **tls} if tls else {}),
    }
    name = given.get("master_name") or transport_options.get("master_name") or ""
    # The primary's login and database are read from whichever URL is in use, so all get those that any has.
    credentials = next((f"{one.netloc.rpartition('@')[0]}@" for one in parts if "@" in one.netloc), "")
    database = next((int(path) for one in parts if (path := one.path.strip("/"))), 0)
    hosts = (one.netloc.rpartition("@")[2] + ("" if one.port else f":{_PORT}") for one in parts)
    plain = ";".join(f"{SCHEME}{credentials}{host}/{database}" for host in hosts)
    return Address(plain, {**transport_options, "master_name": name, "sentinel_kwargs": for_sentinels}, tls)


def allow_no_name(sentinel: Sentinel) -> Sentinel:
    """Sentinels that watch one primary need not be told its name."""
    stock, only_name = sentinel.discover_master, cache(partial(_only_name, sentinel))
    sentinel.discover_master = lambda name: stock(name or only_name())  # type: ignore[method-assign,assignment]
    return sentinel


def _only_name(sentinel: Sentinel) -> str:
    causes = []
    for one in list(sentinel.sentinels):
        try:
            names = sorted(map(str, one.sentinel_masters()))
        except redis.RedisError as error:
            causes.append(str(error))
            continue
        if len(names) == 1:
            return names[0]
        causes.append(f"give master_name, since a sentinel watches {', '.join(names) or 'no primary'}")
    raise MasterNotFoundError("; ".join(dict.fromkeys(causes)))


def pool(parameters: Mapping[str, Any]) -> redis.ConnectionPool:
    """Its connections ask the sentinels for the primary's address as they open."""
    rest = dict(parameters)
    hosts, options = rest.pop("hosts"), rest.pop("sentinel")
    sentinel = Sentinel(hosts, options.get("min_other_sentinels", 0), options["sentinel_kwargs"])
    return redis.SentinelConnectionPool(options["master_name"], allow_no_name(sentinel), **rest)
