"""Ports for servers that start later, or again. One that the system picks could meanwhile go to any connection."""

import socket

_BLOCKS = range(20_000, 32_000, 100)  # below those that the system picks from


def _own_ports():
    """A block is this process's for as long as it has the UDP port of the same number."""
    marks = []
    for block in _BLOCKS:
        marks.append(socket.socket(type=socket.SOCK_DGRAM))
        try:
            marks[-1].bind(("127.0.0.1", block))
        except OSError:
            marks.pop().close()
        else:
            yield from range(block, block + _BLOCKS.step)


_ports = _own_ports()


def free_port():
    for port in _ports:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise RuntimeError("the tests have run out of ports")
