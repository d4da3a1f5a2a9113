"""Programs that some tests need, and that pip does not install."""

import os

import pytest


def needed(found, how_to_get_it):
    """Skips the test if nothing was found, except in CI, where it fails."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {how_to_get_it}")
    return found
