"""What the dashboard and the API ask of a request before they trust it."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_cross_site(site: str | None, origin: str | None, host: str) -> bool:
    """By the headers Sec-Fetch-Site, Origin and Host. Only a browser sends the first two."""
    return site != "same-origin" if site else bool(origin and origin.partition("://")[2] != host)
