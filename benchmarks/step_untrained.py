"""Steps with no training, on any features: each `steps.method`, and each parameter chosen by leaving one video out.

Run as `python -m benchmarks.step_untrained FEATURES TRUTH`, where TRUTH has the videos' durations.
"""

import sys

import numpy as np

from langview.config.steps import StepsSettings
from langview.io import Location
from langview.metrics.segments import iou
from langview.metrics.soda import soda_rates
from langview.models.steps.features import FeatureFolder, read_features
from langview.models.steps.formats import read_truth
from langview.models.steps.untrained import equal_parts, untrained_spans, usual_count

PENALTIES = (0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15)
SECONDS = (2, 3, 4, 5, 6, 8, 10, 15)


def main(folder: FeatureFolder, truth: Location) -> None:
    videos = [(read_features(folder.find(name), None), steps) for name, steps in read_truth(truth).items()]

    def by_setting(**settings: object) -> list[float]:
        found = [untrained_spans(features, steps.duration, StepsSettings(**settings)) for features, steps in videos]
        return f1(found)

    def by_length(seconds: float) -> list[float]:
        return f1([equal_parts(steps.duration, usual_count(steps.duration, seconds)) for _, steps in videos])

    def f1(found: list[np.ndarray]) -> list[float]:
        return [100 * soda_rates(iou(steps.spans, spans)).f1 for (_, steps), spans in zip(videos, found, strict=True)]

    print(f"SODA-D F1 over {len(videos)} videos")
    for method in ("auto", "equal", "change_points"):
        print(f"  {method}: {np.mean(by_setting(method=method)):.1f}")
    for name, values, table in (
        (
            "change_points",
            PENALTIES,
            np.array([by_setting(method="change_points", penalty=each) for each in PENALTIES]),
        ),
        ("equal", SECONDS, np.array(list(map(by_length, SECONDS)))),
    ):
        chosen = (table.sum(1, keepdims=True) - table).argmax(0)
        held_out = table[chosen, np.arange(len(videos))].mean()
        print(f"  {name}, leaving one out: {held_out:.1f}, with {sorted({values[at] for at in chosen})}")


if __name__ == "__main__":
    main(FeatureFolder(Location.of(sys.argv[1])), Location.of(sys.argv[2]))
