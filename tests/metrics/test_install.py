"""scripts/install_metrics.py, with shell scripts in place of the package managers."""

import os

import pytest

from langview.metrics import resources
from scripts import install_metrics
from tests.support.resources import hide_resources


@pytest.fixture
def conda(tmp_path, monkeypatch):
    """Give a function that sets what `conda create` does after it has begun to fill its prefix, `$8`."""
    hide_resources(monkeypatch, tmp_path)

    def does(script):
        (tmp_path / "conda").write_text(f'#!/bin/sh\nPATH=/bin:/usr/bin\nmkdir -p "$8/conda-meta" "$8/bin"\n{script}\n')
        (tmp_path / "conda").chmod(0o755)

    return does


def test_an_install_that_breaks_off_fails_with_its_cause_and_leaves_nothing(conda, tmp_path, capsys):
    conda("echo no route >&2; exit 1")
    assert install_metrics.main(["java"]) == 1
    assert "java could not be installed (conda: no route)" in capsys.readouterr().err
    assert os.listdir(tmp_path / "resources") == []


def test_what_is_installed_is_found_and_not_installed_again(conda, tmp_path):
    conda('touch "$8/bin/java"; chmod +x "$8/bin/java"')
    assert install_metrics.main(["java"]) == 0
    assert resources.find_java() == str(tmp_path / "resources" / "java" / "bin" / "java")
    conda("exit 1")
    assert install_metrics.main(["java"]) == 0
