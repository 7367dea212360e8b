"""The package of docs/plugins.md, installed apart from LangView and used as its reader would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.plugins import write_shoot
from tests.support.program import langview

EXAMPLE = Path(__file__).parent / "example"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a user who has installed the package."""
    folder = tmp_path_factory.mktemp("installed")
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    source = shutil.copytree(EXAMPLE, folder / "source")  # building writes into it
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "site"), os.environ["PYTHONPATH"]])}


@pytest.mark.slow
def test_a_package_adds_a_layout_and_a_scorer_whose_model_runs_on_ray_and_is_cached(installed, tmp_path):
    work = tmp_path / "work"

    def label(*settings):
        done = langview("label", work, "--json", "--verbose", *(f"--set={each}" for each in settings), env=installed)
        return json.loads(done.stdout)["computed"], "Starting a private Ray" in done.stderr

    imported = langview("import", write_shoot(tmp_path / "footage"), work, "--json", env=installed)
    assert json.loads(imported.stdout)["layout"] == "shoot"
    assert label("label.scorer=movement", "label.options.replicas=2") == ({"movement": 8}, True)

    # Whoever lacks the package can still read the results.
    labels = [json.loads(line) for line in langview("export", work, "labels").stdout.splitlines()]
    assert [row["best"] for row in labels] == [["moving"]] * 4

    assert label("label.options.enough=0.001", "label.options.replicas=1") == ({"movement": 0}, False)
    scores = [json.loads(line) for line in langview("export", work, "scores").stdout.splitlines()]
    assert {(row["view"], row["score"]) for row in scores} == {("moving", 0.001), ("frozen", 0)}


@pytest.mark.parametrize("file", ["langview_example/motion.py", "langview_example/shoot.py", "pyproject.toml"])
def test_the_docs_show_the_package_as_it_is(file):
    assert (EXAMPLE / file).read_text() in (EXAMPLE.parents[2] / "docs" / "plugins.md").read_text()
