"""The README's commands and snippets run, and the docs link to what exists."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fleet import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block, with its language and the file that the text before it says to save it as."""
    for found in re.finditer(r"(?:as `([\w.]+)`[^\n]*\n\n)?```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        yield found[2], found[1], found[3]


def test_the_readme_runs_from_top_to_bottom(bare_fleet):
    fleet, printed = bare_fleet, []

    def run(*command):
        done = subprocess.run(command, cwd=fleet.folder, env=fleet.env, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout)

    for language, file, text in blocks(ROOT / "README.md"):
        if file:
            (fleet.folder / file).write_text(text)
        elif language == "python":
            run(sys.executable, "-c", text)
        elif language == "sh":
            for program, *arguments in (shlex.split(line, comments=True) for line in text.splitlines()):
                installed = str(Path(sys.executable).with_name(program))
                if program == "make":  # these run the tests, and the demo that test_examples.py runs
                    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
                elif program == "celery":
                    fleet.spawn([installed, *arguments])
                else:
                    run(installed, *arguments)
    tried, paid, shown, from_file = printed
    assert (tried, paid, shown) == ("120.30\n", "40100.00\n", "40100.00\n")
    assert json.loads(from_file) == {"_shop.pay_0": {"account": "A-1", "paid": 40}}


def test_the_example_of_a_workflow_test_passes(workflows):
    namespace = {}
    exec(next(blocks(ROOT / "docs" / "testing.md"))[2], namespace)
    namespace["test_an_order_that_nobody_approves_is_refunded"](workflows)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
