"""Which addresses an HTTP step may reach."""

from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from orchestrator.plan import Fault, StepStatus
from orchestrator.settings import settings

# Cloud metadata services that are not link-local: AWS and Google over IPv6, Alibaba, Azure's host agent, Oracle.
_METADATA = frozenset(
    map(
        ip_address, ["fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192"]
    )
)
_NAT64 = IPv6Network("64:ff9b::/96")


def is_forbidden(address: str) -> bool:
    ip = ip_address(address.partition("%")[0])
    if isinstance(ip, IPv6Address):
        ip = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_link_local or ip in _METADATA


def guard(host: str, address: str) -> None:
    if is_forbidden(address) and not settings().allow_link_local:
        raise Fault(
            f"{host} is a link-local or cloud metadata address; ORCHESTRATOR_ALLOW_LINK_LOCAL=true allows those",
            status=StepStatus.FAILED_WITH_TERMINAL_ERROR,
        )
