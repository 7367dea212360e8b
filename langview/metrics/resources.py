"""The programs and data that some metrics and detectors need: where they are kept, and how each gets there whole."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from langview.errors import RunError
from langview.io.pretrained import cache_folder
from langview.runtime.progress import log

Way = Callable[[Path], None]
"""Fills a folder that is not there yet, or raises RunError."""

_PATIENCE_SECONDS = 900


class MissingResource(RunError):
    """Something that `langview download` brings is not on this machine."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what

    def __str__(self) -> str:
        return f"{self.what} is missing. `langview download` brings it."


def folder(name: str) -> Path:
    return cache_folder() / "resources" / name


def bring(name: str, title: str, ways: Sequence[Way], advice: str) -> None:
    """Fill a resource's folder by the first way that works."""
    log.info("Fetching %s.", title)
    target, causes = folder(name), []
    for way in ways:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                way(Path(scratch) / name)
                if not target.exists():  # otherwise another process was quicker
                    (Path(scratch) / name).rename(target)
            return
        except (RunError, OSError) as error:
            causes.append(str(error))
    raise RunError(f"{title} could not be fetched ({'; '.join(causes)}). {advice}")


def call(programs: Sequence[str], *arguments: str | Path, cwd: Path | None = None) -> None:
    """Run the first of the programs that is installed."""
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        raise RunError(f"there is no {' or '.join(programs)}")
    try:
        done = subprocess.run(
            [program, *arguments], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"{Path(program).name} did not finish") from None
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").splitlines() or ["it failed"]
        raise RunError(f"{Path(program).name}: {said[-1].strip()[:200]}")
