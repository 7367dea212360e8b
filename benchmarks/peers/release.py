"""Today's program against the last release's, which git has."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.peers.inputs import Inputs
from benchmarks.peers.race import Race, Runner, Unavailable, require, timed

RELEASE = "4faec85"
ROOT = Path(__file__).parents[2]


def unpack_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        raise Unavailable(f"this is no git checkout with the commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def program(code: Path, *arguments: object) -> Any:
    """Run the `langview` in a folder as a user would, with its own choice of threads, and give its result."""
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", "langview", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, cwd=code, env=variables | {"PYTHONPATH": str(code)}))


def first_result(inputs: Inputs) -> Race:
    """`run` with no settings on all the takes beside `--take`, start-up included. Download the models first."""
    footage = inputs.footage.parent.resolve()

    def run(code: Path) -> Runner:
        return timed(lambda: program(code, "run", footage, inputs.folder())["select"]["selected"])

    return Race(
        f"`langview run` on {footage.name}",
        run(ROOT),
        {RELEASE: run(unpack_release(inputs.folder()))},
        lambda our, their: require(our == their, f"{our} clips selected against {their}"),
        repeats=1,
    )
