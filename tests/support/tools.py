"""Programs that a few tests compare with, or make their input with."""

import os
import shutil

import pytest


def need(program):
    """Skip without the program, except in CI."""
    if shutil.which(program) is None:
        message = f"{program} is not installed (apt-get install {program})"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
