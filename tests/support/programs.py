import os

import pytest


def require(found, what):
    """Return a program that was found. Without it the test is skipped, except in CI, which must have them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found
