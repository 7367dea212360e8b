"""Time shot planning on synthetic scores for eight views, against the length of the take.

Run as `python -m benchmarks.shots`.
"""

import time

import numpy as np

from langview.editing.shots import plan_shots, standardised

VIEWS, FPS = 8, 30


def main() -> None:
    random = np.random.default_rng(0)
    for hours, longest in (0.3, None), (3, None), (3, 8.0), (0.3, 2.1):
        seconds = round(hours * 3600)
        starts = np.sort(random.uniform(0, seconds, seconds // 2))
        spans = np.column_stack([starts, starts + random.uniform(0.2, 2, len(starts))])
        scores = random.normal(size=(len(spans), 1, VIEWS))
        allowed = np.ones((seconds * FPS, VIEWS), bool)
        began = time.process_time()
        shots = plan_shots(spans, standardised(scores), allowed, FPS, 2.0, cut_cost=0.5, max_shot_seconds=longest)
        print(
            f"{hours} h, {len(spans):,} clips, shots of 2 s {f'to {longest:g} s' if longest else 'or more'}: "
            f"{len(shots):,} shots in {time.process_time() - began:.2f} CPU-seconds"
        )


if __name__ == "__main__":
    main()
