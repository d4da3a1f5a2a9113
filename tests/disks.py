"""File systems of a test's own."""

import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mounted(folder, *arguments):
    if subprocess.run(["mount", *arguments, folder], check=False).returncode:
        pytest.skip("this test needs the right to mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
