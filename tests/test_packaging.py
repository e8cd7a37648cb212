"""The wheel, built and installed with no index: its dependencies are borrowed from this environment."""

import json
import subprocess
import sys
import venv
from importlib.metadata import distribution, distributions
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from tests.support.conductor import fork, simple, task, workflow
from tests.support.fleet import ROOT

TASKS = """
import orchestrator
from celery import shared_task

@shared_task(name="where")
def where():
    return {"file": orchestrator.__file__}
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that is whole too."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("celery_orchestrator-*.whl"))


def needed_by(package, extras=()):
    """The installed distributions that pip would bring in with this one."""
    for needed in map(Requirement, package.requires or []):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(needed.name))
            yield from needed_by(found, needed.extras)


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
    packaged = {name for name in names if ".dist-info/" not in name}
    sources = [path for path in (ROOT / "orchestrator").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert packaged == {str(path.relative_to(ROOT)) for path in sources}
    assert {Path(name).suffix for name in packaged} >= {".lua", ".html", ".typed"}
    assert any(name.endswith("/licenses/LICENSE") for name in names)


def test_run_works_outside_the_checkout_with_only_the_declared_dependencies(wheel, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    [site] = home.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel], check=True)
    [ours] = distributions(path=[str(site)])
    for package in {one.name: one for one in needed_by(ours)}.values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / name).symlink_to(package.locate_file(name))

    (tmp_path / "mytasks.py").write_text(TASKS)
    definition = workflow(fork(simple("where"), task("INLINE", "script", {"expression": "6 * 7"})))
    (tmp_path / "flow.json").write_text(json.dumps(definition))
    command = [home / "bin/orchestrator", "run", "flow.json", "--include", "mytasks"]
    output = subprocess.check_output(command, cwd=tmp_path)
    assert json.loads(output) == {"where": {"file": str(site / "orchestrator/__init__.py")}, "script": {"result": 42}}
