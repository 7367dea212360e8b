"""The report of a synthetic workspace of Ego-Exo4D's size, against reading the same takes and results once.

python -m benchmarks.report [TAKES]
"""

import resource
import shutil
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

PIXELS = 256


def write_results(folder: Path, takes: int, pixels: int = PIXELS) -> Workspace:
    """Store one take, with random labels and selections, under many names."""
    workspace, random = write_workspace(folder, 1, pixels), np.random.default_rng(0)
    (take,), run = workspace.takes(), workspace.run("main")
    scores = random.poisson(2, (CLIPS_PER_TAKE, len(CAPTIONERS), VIEWS)).astype(float)
    labels = take_labels(take, list(CAPTIONERS), (scores, None), "vote")
    shares = random.dirichlet(np.ones(VIEWS), CLIPS_PER_TAKE)
    run.save_labels(labels)
    run.save_selections(TakeSelections(take.name, labels.spans, labels.views, shares, "x"))
    for name in (f"take{index:05d}" for index in range(1, takes)):
        workspace.save_take(take.model_copy(update={"name": name}))
        for results in (run.label_files, run.selection_files):
            shutil.copyfile(results.location(take.name).uri, results.location(name).uri)
    return workspace


def measure(workspace: Workspace) -> None:
    run, names, began = workspace.run("main"), workspace.take_names(), time.process_time()
    for name in names[::10]:
        workspace.take(name), run.labels(name), run.selections(name)
    reading, began = (time.process_time() - began) * len(names) / len(names[::10]), time.process_time()
    result = langview.report(workspace.root)
    writing, page = time.process_time() - began, Path(result.path)
    print(f"{result.clips:,} clips: {writing:.0f} CPU-s, {writing / reading:.1f} times reading (timed on a tenth)")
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
        measure(write_results(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 5040))
