"""The ready and the trained selector on judged real takes. `python -m benchmarks.selector_sources WORK JUDGEMENTS`

WORK is labelled, and JUDGEMENTS is a file for `compare` with a `source` for each clip. A selector learns from the
labels alone, and is scored only on takes that it has not seen: those of another source, or a third of every source's.
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import langview
from benchmarks import selector_rig
from langview.config.load import parse_assignments
from langview.evaluation.judged import JudgedTake, judged_takes
from langview.io import Location
from langview.metrics.ranking import accuracy
from langview.models.selector.examples import collect_examples
from langview.models.selector.inference import Selector
from langview.training.trainer import publish
from langview.training.worker import Worker
from langview.workspace import Workspace

FOLDS = 3
VALIDATE_EVERY = 4


def scores_of(workspace: Workspace, held_out: Sequence[JudgedTake], overrides: dict) -> dict[str, np.ndarray]:
    """Train on all other takes, of which every fourth validates, and give the probabilities of those held out."""
    with tempfile.TemporaryDirectory() as scratch:
        job = selector_rig.job_here(workspace, "main", overrides, Path(scratch))
        selector_rig.encode(job)
        tested = collect_examples(workspace, workspace.run("main"), workspace.pick(), "test").validation
        names = {each.take.name for each in held_out}
        others = [take for take in job.examples.train + job.examples.validation + tested if take.take not in names]
        others.sort(key=lambda take: take.take)
        validation = others[VALIDATE_EVERY - 1 :: VALIDATE_EVERY]
        train = [take for take in others if take.take not in {each.take for each in validation}]
        job = dataclasses.replace(job, examples=dataclasses.replace(job.examples, train=train, validation=validation))
        job(Worker())
        publish(job, job.checkpoint.parent / "selector")
        selector = langview.load_selector(job.checkpoint.parent / "selector")
    return applied(workspace, selector, job.start.stages("cpu", None), held_out)


def applied(workspace: Workspace, selector: Selector, stages, judged: Sequence[JudgedTake]) -> dict[str, np.ndarray]:
    return {
        each.take.name: selector.from_features(
            stages.read(workspace.output_cache, each.take.views, [clip.span for clip in each.take.clips])
        )
        for each in judged
    }


def row(title: str, scores: dict[str, np.ndarray], sources: dict[str, list[JudgedTake]]) -> str:
    def measure(takes: Sequence[JudgedTake]):
        return accuracy([each.against(np.log(scores[each.take.name])) for each in takes])

    whole = measure([each for takes in sources.values() for each in takes])
    cells = [f"{whole.pair_accuracy:.3f} ({'-'.join(f'{end:.2f}' for end in whole.pair_accuracy_interval)})"]
    cells += [f"{measure(takes).pair_accuracy:.3f}" for takes in sources.values()]
    return f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work")
    parser.add_argument("judgements")
    parser.add_argument("--set", action="append", default=[], help="A key of `train`, such as start=scratch.")
    arguments = parser.parse_args()
    workspace, overrides = Workspace.open(arguments.work), parse_assignments(arguments.set)
    judged, sources = judged_takes(workspace, Location.of(arguments.judgements)), {}
    for each in judged:
        sources.setdefault(str(each.sources[0]), []).append(each)
    with tempfile.TemporaryDirectory() as scratch:
        selector_rig.encode(job := selector_rig.job_here(workspace, "main", {}, Path(scratch)))
    ready = applied(workspace, Selector(None, job.start.ready), job.start.stages("cpu", None), judged)
    print(f"| Pair accuracy | All | {' | '.join(sources)} |\n|---|---|{'---|' * len(sources)}")
    print(row("Ready", ready, sources), flush=True)
    by_source = [each for takes in sources.values() for each in takes]
    ways = {"the other sources": sources.values(), "other takes": [by_source[fold::FOLDS] for fold in range(FOLDS)]}
    for way, folds in ways.items():
        scores = {name: found for fold in folds for name, found in scores_of(workspace, fold, overrides).items()}
        print(row(f"Trained on {way}", scores, sources), flush=True)


if __name__ == "__main__":
    main()
