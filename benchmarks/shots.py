"""Time shot planning on synthetic scores for eight views, against the length of the take.

Run as `python -m benchmarks.shots`.
"""

import time

import numpy as np

from langview.editing.shots import plan_shots, standardised

VIEWS, FPS = 8, 30


def main() -> None:
    random = np.random.default_rng(0)
    for hours in (0.3, 1, 3):
        seconds = round(hours * 3600)
        starts = np.sort(random.uniform(0, seconds, seconds // 2))
        spans = np.column_stack([starts, starts + random.uniform(0.2, 2, len(starts))])
        scores = random.normal(size=(len(spans), 1, VIEWS))
        allowed = np.ones((seconds * FPS, VIEWS), bool)
        began = time.process_time()
        shots = plan_shots(spans, standardised(scores), allowed, FPS, min_shot_seconds=2.0, cut_cost=0.5)
        print(f"{hours} h, {len(spans):,} clips: {len(shots):,} shots in {time.process_time() - began:.2f} CPU-seconds")


if __name__ == "__main__":
    main()
