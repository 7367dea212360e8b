"""Set the score that a cut keeps against its cuts per minute, on real scores.

Run as `python -m benchmarks.shot_lengths CLIPS.parquet`. The file has a row per clip, with `take`, `start`, `end`
and `scores`, a list by view. A clip keeps the mean score of the views that are shown during it.
"""

import sys
from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq

from langview.editing.shots import plan_shots, standardised

FPS = 30
LIMITS = [(0, None), (1, None), (2, None), (2, 8), (4, None), (8, None), (16, None)]


def kept(spans: np.ndarray, scores: np.ndarray, shown: np.ndarray) -> float:
    firsts = np.minimum(np.rint(spans[:, 0] * FPS).astype(int), len(shown) - 1)
    stops = np.maximum(np.rint(spans[:, 1] * FPS).astype(int), firsts + 1)
    return sum(row[shown[first:stop]].mean() for row, first, stop in zip(scores, firsts, stops, strict=True))


def held(spans: np.ndarray, scores: np.ndarray, frames: int, least: float) -> np.ndarray:
    """A simple rule to compare with: cut to a clip's best view at its start, once the shot has lasted long enough."""
    view, since = scores[0].argmax(), 0.0
    shown = np.full(frames, view)
    for (start, _), row in zip(spans, scores, strict=True):
        if row[view] < row.max() and start - since >= least:
            view, since = row.argmax(), start
            shown[round(start * FPS) :] = view
    return shown


def planned(spans: np.ndarray, scores: np.ndarray, frames: int, least: float, most: float | None) -> np.ndarray:
    allowed = np.ones((frames, scores.shape[1]), bool)
    shots = plan_shots(spans, standardised(scores[:, None]), allowed, FPS, least, least / 4, most)
    return np.concatenate([np.full(stop - first, view) for first, stop, view in shots])


def main(file: str) -> None:
    takes = defaultdict(list)
    for row in pq.read_table(file, columns=["take", "start", "end", "scores"]).to_pylist():
        takes[row["take"]].append([max(0, row["start"]), row["end"], *row["scores"]])
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    clips, minutes, best = 0, 0.0, 0.0
    for rows in takes.values():
        table = np.array(sorted(rows))
        spans, scores, frames = table[:, :2], table[:, 2:], round(table[:, 1].max() * FPS) + 1
        plans = {
            f"Planned, {least} s {f'to {most} s' if most else 'or more'}": planned(spans, scores, frames, least, most)
            for least, most in LIMITS
        }
        plans |= {f"Best view, held for {least} s": held(spans, scores, frames, least) for least in (2, 4, 8)}
        plans["The take's best view throughout"] = np.full(frames, scores.sum(axis=0).argmax())
        for name, shown in plans.items():
            totals[name] += np.count_nonzero(np.diff(shown)), kept(spans, scores, shown)
        clips, minutes, best = clips + len(rows), minutes + frames / FPS / 60, best + scores.max(axis=1).sum()
    print(f"{clips:,} clips of {len(takes)} takes, {minutes / 60:.1f} h. Each clip's best: {100 * best / clips:.2f}\n")
    print("| Shots | Cuts a minute | Score x 100 | Share of the best |\n|---|---|---|---|")
    for name, (cuts, score) in totals.items():
        print(f"| {name} | {cuts / minutes:.1f} | {100 * score / clips:.2f} | {score / best:.0%} |")


if __name__ == "__main__":
    main(sys.argv[1])
