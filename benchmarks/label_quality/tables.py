"""The benchmark's results as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.label_quality.measures import Outcome, halves, pair_accuracy

_MAIN = ("rig", "spoiled", "swapped", "judged")
_OF_SPOILED = ("blurred", "darkened", "blocked", "tuned on", "held out", "other cameras")


@dataclass(frozen=True)
class Result:
    title: str
    outcomes: Mapping[str, list[Outcome]]
    """By group of trials."""
    seconds: float


def accuracy_table(results: Sequence[Result]) -> str:
    def cells(result: Result) -> list[str]:
        found = result.outcomes
        accuracies = ["{:.2f} ({:.2f}-{:.2f})".format(*pair_accuracy(found[at])) if at in found else "" for at in _MAIN]
        ties = np.mean([outcome.tied for group in _MAIN for outcome in found.get(group, [])])
        return [result.title, *accuracies, f"{ties:.1%}", f"{result.seconds:.1f}"]

    return table(["Pair accuracy", *_heads(_MAIN, results), "Ties", "CPU-s"], map(cells, results))


def spoiling_table(results: Sequence[Result]) -> str:
    rows = (
        [result.title, *(_pairs(result.outcomes.get(group, [])) for group in _OF_SPOILED)]
        for result in results
        if "spoiled" in result.outcomes
    )
    return table(["Pair accuracy", *_heads(_OF_SPOILED, results)], rows)


def confidence_table(results: Sequence[Result]) -> str:
    rows = (
        [result.title, group, str(len(found)), _right(found), *map(_right, halves(found)), *map(_pairs, halves(found))]
        for result in results
        for group in _MAIN
        if (found := result.outcomes.get(group))
    )
    heads = ["Labels", "Right", "Right, surer half", "Right, other half", "Pairs, surer half", "Pairs, other half"]
    return table(["Confidence", "Footage", *heads], rows)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _heads(groups: Sequence[str], results: Sequence[Result]) -> list[str]:
    pairs = {group: sum(each.pairs for each in found) for result in results for group, found in result.outcomes.items()}
    return [f"{group.capitalize()} ({pairs.get(group, 0)})" for group in groups]


def _pairs(found: Sequence[Outcome]) -> str:
    return f"{pair_accuracy(found)[0]:.2f}" if found else ""


def _right(found: Sequence[Outcome]) -> str:
    return f"{np.mean([outcome.right for outcome in found]):.2f}" if found else ""
