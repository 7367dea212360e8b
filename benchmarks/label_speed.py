"""How much faster the presets `cpu` and `fast` label than release 4faec85's default, start-up included.

Run as `python -m benchmarks.label_speed TAKES [GLOB]` in a git checkout, on an otherwise idle machine that has the
models. Each program imports the takes into a workspace of its own, and only its `label` is timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RELEASE = "4faec85"
ROOT = Path(__file__).parents[1]


def label(code: Path, preset: str, takes: Path, glob: str, work: Path) -> tuple[float, dict[str, int]]:
    """Give the seconds that `label` takes, and the clip-views that each model ran on."""

    def langview(*arguments: object) -> bytes:
        command = [sys.executable, "-m", "langview", *map(str, arguments), "--config", preset, "--json"]
        return subprocess.check_output(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)})

    langview("import", takes, work, "--takes", glob)
    began = time.monotonic()
    printed = langview("label", work)
    return time.monotonic() - began, json.loads(printed)["computed"]


def main(takes: Path, glob: str = "*") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (release := Path(scratch) / "release").mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "langview"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        programs = {RELEASE: (release, "cpu"), "cpu": (ROOT, "cpu"), "fast": (ROOT, "fast")}
        found = {name: label(*program, takes, glob, Path(scratch) / name) for name, program in programs.items()}
    print("| Labels by | Seconds | Times as fast | Clip-views |\n|---|---|---|---|")
    for name, (seconds, computed) in found.items():
        counts = ", ".join(f"{model} {count}" for model, count in computed.items())
        print(f"| `{name}` | {seconds:.0f} | {found[RELEASE][0] / seconds:.1f} | {counts} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
