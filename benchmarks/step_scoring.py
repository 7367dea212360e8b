"""Time `steps score` on 1,000 synthetic predictions for each of 457 videos, against the table filled cell by cell.

Run as `python -m benchmarks.step_scoring`.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from langview.api.steps import steps_score
from langview.metrics.segments import iou
from langview.metrics.soda import soda_rates

VIDEOS, PREDICTIONS, SECONDS = 457, 1000, 320


def cell_by_cell(true: list[list[float]], predicted: list[list[float]]) -> float:
    """SODA-D's F1 by the recurrence as the paper writes it, in plain Python."""
    above = [0.0] * (len(predicted) + 1)
    for first, last in true:
        row = [0.0]
        for at, (start, end) in enumerate(predicted):
            shared = max(0.0, min(last, end) - max(first, start))
            row.append(max(row[at], above[at + 1], above[at] + shared / (last - first + end - start - shared)))
        above = row
    return 2 * above[-1] / (len(true) + len(predicted))


def main() -> None:
    random, videos = np.random.default_rng(0), {}
    for number in range(VIDEOS):
        true = np.sort(random.uniform(0, SECONDS, 2 * random.integers(3, 14))).reshape(-1, 2)
        starts = np.sort(random.uniform(0, SECONDS - 60, PREDICTIONS))
        videos[f"video{number}"] = true, np.column_stack([starts, starts + random.uniform(1, 60, PREDICTIONS)]).round(2)
    truth = {name: {"duration": SECONDS, "timestamps": true.tolist()} for name, (true, _) in videos.items()}
    results = {name: [{"timestamp": span} for span in spans.tolist()] for name, (_, spans) in videos.items()}

    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "predictions.json"), Path(scratch, "truth.json")
        for file, content in zip(files, ({"results": results}, truth), strict=True):
            file.write_text(json.dumps(content))
        began = time.process_time()
        scored = steps_score(*files)
        print(f"{scored.predictions:,} predictions, from files, all measures: {time.process_time() - began:.1f} CPU-s")

    began = time.process_time()
    ours = [soda_rates(iou(true, spans)).f1 for true, spans in videos.values()]
    between = time.process_time()
    plain = [cell_by_cell(true.tolist(), spans.tolist()) for true, spans in videos.values()]
    quick, slow = between - began, time.process_time() - between
    print(f"SODA-D alone: {quick:.2f} CPU-s; cell by cell: {slow:.1f} CPU-s, {slow / quick:.0f} times as long")
    print(f"The largest difference in F1: {np.abs(np.subtract(ours, plain)).max():.1e}")


if __name__ == "__main__":
    main()
