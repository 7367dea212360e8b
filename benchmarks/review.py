"""From a key on the review page until the next clip plays: in a synthetic workspace of 650,000 clips, and in one take.

python -m benchmarks.review [TAKES]
"""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.large_dataset import CLIPS_PER_TAKE
from benchmarks.report import write_results
from tests.support.browser import chromium, tab

PIXELS = 448
KEYS = 20
WATCHING_SECONDS = 2.0
TARGET_MS = 300

# The clock stops when the browser presents a frame of a new video after that has begun to play.
_STOPWATCH = """() => {
    window.waits = [];
    let pressed;
    document.addEventListener("keydown", (event) => (pressed = event.timeStamp), { capture: true });
    document.addEventListener("play", ({ target }) => target.requestVideoFrameCallback((now, frame) =>
        waits.push(frame.expectedDisplayTime - pressed)), { capture: true });
}"""


@contextlib.contextmanager
def reviewing(work: str) -> Iterator[str]:
    command = [sys.executable, "-m", "langview", "review", work]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            process = psutil.Process(server.pid)
            print(f"  The server starts in {sum(process.cpu_times()[:2]):.0f} CPU-s", flush=True)
            yield url
            print(f"  It ends with {process.memory_info().rss / 2**20:.0f} MiB")
        finally:
            server.kill()


def waits_after_keys(browser, url: str) -> list[float]:
    with tab(browser) as page:
        page.goto(url)
        page.locator(".picture:enabled").first.wait_for(timeout=120_000)
        page.evaluate(_STOPWATCH)
        for _ in range(KEYS):
            time.sleep(WATCHING_SECONDS)
            page.locator(".picture:enabled").first.wait_for()
            count = page.evaluate("waits.length")
            page.keyboard.press("2")
            while page.evaluate("waits.length") == count:
                time.sleep(0.25)
        return page.evaluate("waits")


def main(takes: int) -> None:
    medians = []
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        for size in takes, 1:
            workspace = write_results(Path(scratch) / str(size), size, PIXELS)
            print(f"{size * CLIPS_PER_TAKE:,} clips", flush=True)
            with reviewing(workspace.root.uri) as url:
                waits = waits_after_keys(browser, url)
            medians.append(statistics.median(waits))
            met = sum(wait <= TARGET_MS for wait in waits)
            print(f"  Median {medians[-1]:.0f} ms, longest {max(waits):.0f} ms; {met} of {KEYS} within {TARGET_MS} ms")
    print(f"The large workspace takes {medians[0] / medians[1]:.2f} times as long as the small one.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5040)
