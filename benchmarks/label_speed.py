"""How much faster the presets `cpu` and `fast` label than release 4faec85's default, start-up included.

Run as `python -m benchmarks.label_speed TAKES [GLOB]` in a git checkout, on an otherwise idle machine that has the
models. Each program imports the takes into a workspace of its own, and only its `label` is timed.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.release import RELEASE, ROOT, program, unpack_release


def label(code: Path, preset: str, takes: Path, glob: str, work: Path) -> tuple[float, dict[str, int]]:
    """Give the seconds that `label` takes, and the clip-views that each model ran on."""
    program(code, "import", takes, work, "--takes", glob, "--config", preset)
    began = time.monotonic()
    printed = program(code, "label", work, "--config", preset)
    return time.monotonic() - began, printed["computed"]


def main(takes: Path, glob: str = "*") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        release = unpack_release(Path(tempfile.mkdtemp(dir=scratch)))
        programs = {RELEASE: (release, "cpu"), "cpu": (ROOT, "cpu"), "fast": (ROOT, "fast")}
        found = {name: label(*each, takes, glob, Path(scratch) / name) for name, each in programs.items()}
    print("| Labels by | Seconds | Times as fast | Clip-views |\n|---|---|---|---|")
    for name, (seconds, computed) in found.items():
        counts = ", ".join(f"{model} {count}" for model, count in computed.items())
        print(f"| `{name}` | {seconds:.0f} | {found[RELEASE][0] / seconds:.1f} | {counts} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
