"""Measure how often each scorer prefers a view that is known to be better.

Run as `python -m benchmarks.label_quality WORK --footage TAKES --judged TAKES`. A second call goes on from the first.
"""

import argparse
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.label_quality import asking, captions, parts, tables
from benchmarks.label_quality.measures import Outcome, outcomes
from benchmarks.label_quality.rows import ROWS, Row
from langview.config import load_settings
from langview.errors import LangViewError
from langview.models.captioners.engines import output_key
from langview.runtime.environment import send_no_reports, use_threads
from langview.runtime.progress import log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the rig, the tuned captioners and the answers")
    parser.add_argument("--footage", type=Path, help="a folder of real takes to spoil")
    parser.add_argument("--judged", type=Path, help="a folder of takes with judged views")
    parser.add_argument("--rows", default="", help="only the rows whose title this regular expression finds")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    rows = [row for row in ROWS if re.search(given.rows, row.title)]
    if not rows:
        parser.error(f"no row's title has {given.rows!r}")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    send_no_reports()
    use_threads(given.threads)
    real = []
    if given.judged:
        real.append(parts.judged(given.judged, given.work / "judged"))
    if given.footage:
        real.append(parts.spoiled(given.footage, given.work / "spoiled"))
    print("\n\n".join(measure(rows, parts.rig(given.work / "rig"), real)))


def measure(rows: Sequence[Row], rig: parts.Part, real: Sequence[parts.Part]) -> list[str]:
    cast = {row.title: asking.captioners_of(row.settings, rig.workspace) for row in rows}
    found: dict[str, dict[str, list[Outcome]]] = {row.title: {} for row in rows}
    for part in (*real, rig):
        trials = {row.title: [trial for group in row.groups for trial in part.groups.get(group, [])] for row in rows}
        wants, by_key = defaultdict(list), {}
        for row in rows:
            for captioner in cast[row.title]:
                by_key[key := output_key(captioner)] = captioner
                wants[key].append((row.settings, trials[row.title]))
        for key, captioner in by_key.items():
            asking.ask(part, captioner, wants[key])
        for row in rows:
            asked = {(trial.take, trial.clip, view) for trial in trials[row.title] for view in trial.views}
            for group, own in part.groups.items():
                if all((trial.take, trial.clip, view) in asked for trial in own for view in trial.views):
                    scores = asking.trial_scores(part, row.settings, cast[row.title], own)
                    found[row.title][group] = outcomes(own, scores, row.settings.label.aggregate)

    rows = [row for row in rows if found[row.title]]
    results = [
        tables.Result(
            row.title,
            found[row.title],
            sum(asking.seconds_per_view(rig, row.settings, captioner) for captioner in cast[row.title]),
        )
        for row in rows
    ]
    default = [result for row, result in zip(rows, results, strict=True) if row.settings == load_settings()]
    ciders = [
        [f"{row.title} ({captioner.name})", *captions.cider_cells(rig, captioner)]
        for row in rows
        for captioner in cast[row.title]
        if row.settings.label.scorer == "cider"
    ]
    return [
        tables.accuracy_table(results),
        tables.spoiling_table(results),
        tables.confidence_table(default),
        tables.table(captions.HEADS, ciders),
    ]


if __name__ == "__main__":
    try:
        main()
    except LangViewError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
