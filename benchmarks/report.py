"""The report of a synthetic workspace of Ego-Exo4D's size, against reading the same takes and results once.

python -m benchmarks.report [TAKES]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import langview
from benchmarks.large_dataset import CAPTIONERS, CLIPS_PER_TAKE, VIEWS, write_workspace
from langview.labeling.labels import take_labels
from langview.workspace import TakeSelections, Workspace
from tests.support.browser import chromium, tab

PIXELS = 448


def add_results(workspace: Workspace) -> None:
    run, random = workspace.run("main"), np.random.default_rng(0)
    for take in workspace.takes():
        scores = random.poisson(2, (CLIPS_PER_TAKE, len(CAPTIONERS), VIEWS)).astype(float)
        labels = take_labels(take, list(CAPTIONERS), (scores, None), "vote", "x")
        run.save_labels(labels)
        shares = random.dirichlet(np.ones(VIEWS), CLIPS_PER_TAKE)
        run.save_selections(TakeSelections(take.name, labels.spans, labels.views, shares, "x"))


def measure(workspace: Workspace) -> None:
    run, began = workspace.run("main"), time.perf_counter()
    for take in workspace.takes():
        run.labels(take.name), run.selections(take.name)
    reading, began = time.perf_counter() - began, time.perf_counter()
    result = langview.report(workspace.root)
    writing, page = time.perf_counter() - began, Path(result.path)
    print(f"{result.clips:,} clips: {writing:.1f} s, which is {writing / reading:.1f} times reading ({reading:.1f} s)")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"The page has {page.stat().st_size / 1e6:.1f} MB; this process needed {peak:.0f} MiB")
    with chromium() as browser, tab(browser) as opened:
        for what, action in {
            "open": lambda: opened.goto(page.as_uri()),
            "sort": lambda: opened.get_by_label("Order").select_option("+confidence"),
            "filter": lambda: opened.get_by_label("Kind of clip").select_option("differs"),
        }.items():
            began = time.perf_counter()
            action()
            opened.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
            print(f"Chromium, {what}: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large = write_workspace(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 5040, PIXELS)
        add_results(large)
        measure(large)
