"""Does ten times the footage take ten times as long, in the same memory? `python -m benchmarks.scaling`"""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import large_dataset
from tests.support import standin


def measure(takes: int) -> dict[str, float]:
    """Time a job from when its last captioner has loaded, and find the most private memory of any one worker."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        large_dataset.write_workspace(folder, takes, pixels=448)
        large_dataset.write_config(folder, frames=8, size=224)
        driver = large_dataset.start_label(folder)
        began, peak = None, 0
        while driver.poll() is None:
            if began is None and len(standin.lines(folder / "control", "loads")) >= len(large_dataset.CAPTIONERS):
                began = time.monotonic()
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(driver.pid).children(recursive=True):
                    if child.name().startswith("ray::Map"):
                        memory = child.memory_info()
                        peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.25)
        assert began is not None
        seconds = time.monotonic() - began
        result = json.loads(driver.communicate()[0])
    assert result["labelled"] == takes * large_dataset.CLIPS_PER_TAKE, result
    return {"clip_views": result["labelled"] * large_dataset.VIEWS, "seconds": seconds, "worker_mb": peak / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=6, help="of the small run, which should last at least 30 s")
    takes = parser.parse_args().takes
    small, large = measure(takes), measure(10 * takes)
    ratios = {key: large[key] / small[key] for key in small}
    print(json.dumps({"small": small, "large": large, "ratios": ratios}, indent=2))


if __name__ == "__main__":
    main()
