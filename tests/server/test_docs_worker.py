import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.fleet import ROOT
from tests.support.programs import require
from tests.test_docs import blocks


def test_the_javascript_worker_of_the_docs_serves_their_request(server):
    fleet, env = server.fleet, {"CONDUCTOR_SERVER_URL": server.url, "NO_PROXY": "127.0.0.1"}
    modules = require(shutil.which("node") and os.environ.get("SDK_NODE_MODULES"), "Conductor's JavaScript SDK")
    _, (_, file, script), (_, _, request) = blocks(ROOT / "docs" / "conductor-api.md")
    (fleet.folder / file).write_text(script)
    (fleet.folder / "node_modules").symlink_to(Path(modules).resolve())
    worker = fleet.spawn(["node", file], env)
    try:
        answer = subprocess.check_output(request, shell=True, env=os.environ | env, timeout=90)
    finally:
        fleet.kill(worker)
    assert json.loads(answer)["output"] == {"cents": 750}, worker.log.read_text()
