import socket
import subprocess
import sys

from tests.support.fleet import ROOT
from tests.support.ports import free_port


def test_a_port_goes_to_no_other_process_and_to_no_connection():
    ours = {free_port() for _ in range(3)}
    code = "from tests.support.ports import free_port; print(*(free_port() for _ in range(150)))"
    theirs = set(map(int, subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split()))
    assert len(ours | theirs) == 153
    with socket.create_server(("127.0.0.1", 0)) as picked:
        assert picked.getsockname()[1] > max(ours | theirs)
