"""Measure what FP8, or another change to the captioners, does to the ranking of views.

Run as `python -m benchmarks.quantization WORK --config gpu`. It labels the same clips by the captioners alone, with
and without the change, into the runs `exact` and `changed`. `langview compare` then sets both against judgements.
"""

import argparse

import numpy as np

import langview
from langview.config import load_settings, parse_assignments
from langview.workspace import Workspace


def agreement(exact: list[np.ndarray], changed: list[np.ndarray]) -> dict[str, float]:
    """Compare each clip's scores of its views. An error that moves all its views alike changes no ranking."""
    tops, pairs, errors, spreads = [], [], [], []
    for one, other in zip(exact, changed, strict=True):
        scored = np.isfinite(one + other)
        one, other = one[scored], other[scored]
        if len(one) > 1:
            alike = np.sign(one[:, None] - one) == np.sign(other[:, None] - other)
            tops.append(one.argmax() == other.argmax())
            pairs.append(alike[np.triu_indices(len(one), 1)].mean())
            errors.append((other - one).std())
            spreads.append(one.std())
    means = {"same_top": tops, "same_order": pairs, "error": errors, "spread": spreads}
    return {"clips": len(tops)} | {name: float(np.mean(values)) for name, values in means.items()}


def measure(work: str, config: object, changes: dict[str, object], limit: int) -> dict[str, dict[str, float]]:
    settings = load_settings(config, {"label.scorer": "likelihood"})
    names = [captioner.name for captioner in settings.captioners]
    changed = {f"captioners.{name}.{key}": value for name in names for key, value in changes.items()}
    runs = [
        Workspace.open(work).run(langview.label(work, name=name, limit=limit, config=settings, overrides=own).name)
        for name, own in (("exact", {}), ("changed", changed))
    ]
    takes = sorted(set.intersection(*(set(run.label_files.names()) for run in runs)))
    clips = [
        {
            (labels.take, span): dict(zip(labels.captioners, scores, strict=True))
            for labels in map(run.labels, takes)
            for span, scores in zip(labels.spans, labels.scores, strict=True)
        }
        for run in runs
    ]
    both = [clip for clip in clips[0] if clip in clips[1]]
    return {name: agreement(*([own[clip][name] for clip in both] for own in clips)) for name in names}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work")
    parser.add_argument("--config", default="gpu")
    parser.add_argument("--change", default="quantization=fp8", metavar="KEY=VALUE", help="for every captioner")
    parser.add_argument("--limit", type=int, default=200, help="clips")
    given = parser.parse_args()
    for name, found in measure(given.work, given.config, parse_assignments([given.change]), given.limit).items():
        print(
            f"{name}: in {found['clips']} clips, {found['same_top']:.1%} keep their top view and "
            f"{found['same_order']:.1%} of pairs their order. Within a clip, scores move by {found['error']:.3f} nats, "
            f"where views differ by {found['spread']:.3f}."
        )
