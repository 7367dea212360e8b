"""Measure how often each way of labelling, and each selector, prefers a view that is known to be better.

Run as `python -m benchmarks.label_quality WORK --judged TAKES --footage TAKES`. Every figure is that of
`langview compare`. A second call goes on from the first.
"""

import argparse
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

import langview
from benchmarks.label_quality import footage
from benchmarks.label_quality.runs import CASCADES, RUNS, make_runs
from langview.errors import LangViewError
from langview.metrics.ranking import Accuracy
from langview.runtime.progress import log

_PARTS = "judged", "rig", "spoiled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the footage that is made, and the workspaces")
    parser.add_argument("--judged", type=Path, help="a folder of takes whose narrations have `good` and `poor`")
    parser.add_argument("--footage", type=Path, help="a folder of real takes to spoil")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--runs", default="", help=f"only those that this regular expression finds: {', '.join(RUNS)}")
    given = parser.parse_args()
    if not (runs := [name for name in RUNS if re.search(given.runs, name)]):
        parser.error(f"no run's name has {given.runs!r}")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for part in given.parts:
        takes, work, judgements = (given.work / part / name for name in ("takes", "work", "judgements.csv"))
        if part == "rig":
            footage.rig(takes, judgements)
        elif part == "judged" and given.judged:
            footage.judged(takes := given.judged, judgements)
        elif part == "spoiled" and given.footage:
            footage.spoiled(given.footage, takes, judgements)
        else:
            continue
        langview.import_(takes, work)
        make_runs(work, runs)
        found = langview.compare(work, judgements)
        print(table(part, found.methods, found.by_source), end="\n\n", flush=True)
        if part == "judged" and set(CASCADES) <= set(found.methods):
            accuracy, chosen = leave_one_source_out(found.by_source, CASCADES)
            print(f"With each source's margin chosen on the others: {accuracy:.3f}, by {', '.join(chosen)}", end="\n\n")


def leave_one_source_out(
    by_source: Mapping[str, Mapping[str, Accuracy]], names: Sequence[str]
) -> tuple[float, list[str]]:
    """Score each source by the method that is best on the others. Give the pair accuracy, and those methods."""
    clips = np.array([own[names[0]].clips for own in by_source.values()])
    right = np.array([[own[name].pair_accuracy for name in names] for own in by_source.values()]) * clips[:, None]
    chosen = (right.sum(axis=0) - right).argmax(axis=1)
    return right[np.arange(len(chosen)), chosen].sum() / clips.sum(), [names[at] for at in chosen]


def table(part: str, methods: Mapping[str, Accuracy], by_source: Mapping[str, Mapping[str, Accuracy]]) -> str:
    """Give the pair accuracy in all, with its interval, and by source."""

    def cells(name: str, figures: Accuracy) -> list[str]:
        whole = "{:.3f} ({:.2f}-{:.2f})".format(figures.pair_accuracy, *figures.pair_accuracy_interval)
        parts = (f"{own[name].pair_accuracy:.2f}" if name in own else "" for own in by_source.values())
        return [f"`{name}`", str(figures.clips), whole, *parts, f"{figures.poor_first:.2f}"]

    heads = [part.capitalize(), "Clips", "Pair accuracy", *by_source, "Poor first"]
    return _markdown(heads, (cells(*each) for each in methods.items()))


def _markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


if __name__ == "__main__":
    try:
        main()
    except LangViewError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
