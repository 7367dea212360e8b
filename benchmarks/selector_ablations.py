"""The paper's ablations on the large synthetic rig, over three seeds. `python -m benchmarks.selector_ablations DIR`

The rig's true visibility is too easy to tell settings apart, so most rows learn from simulated captioners:
each scores a view 0, 1 or 2, by its visibility plus noise. Rounding gives ties, as CIDEr does.
"""

import tempfile
from pathlib import Path

import numpy as np

import langview
from benchmarks import selector_rig
from langview.datasets.rig import VISIBLE, read_visibility
from langview.runtime.environment import use_threads
from langview.training.trainer import publish
from langview.training.worker import Worker

SEEDS = (0, 1, 2)
EPOCHS = 6
NOISE = 1.0
FROM_SCRATCH = {"start": "scratch"}  # as in the paper; the ready selector would leave the rows little to differ by
ROWS = {
    "True visibility": ("main", {}),
    "Three captioners": ("three", {}),
    "No pose loss": ("three", {"pose_weight": 0}),
    "Exact displacement": ("three", {"pose_displacement": "exact"}),
    "One random label": ("three", {"loss": "random"}),
    "Soft targets": ("three", {"loss": "soft"}),
    "Weighed by confidence": ("three", {"weigh_by_confidence": True}),
    "Two captioners": ("two", {}),
    "One captioner": ("one", {}),
}


def simulate_captioners(folder: Path, truth: dict) -> None:
    random = np.random.default_rng(0)
    rows = [
        (*clip, view, captioner, int(np.clip(round(share + random.normal(0, NOISE)), 0, 2)))
        for captioner in "abc"
        for clip in truth
        for view, share in truth[clip].items()
    ]
    for name, captioners in {"one": "a", "two": "ab", "three": "abc"}.items():
        selector_rig.label_from(folder, name, [row for row in rows if row[4] in captioners])


def label_quality(workspace, name: str, truth: dict) -> float:
    """Say how often a view drawn from a training clip's label is visible."""
    shares = []
    for take in workspace.takes():
        if take.clips[0].split == "train":
            labels = workspace.run(name).labels(take.name)
            seen = np.array([[truth[take.name, *span][view] for view in labels.views] for span in labels.spans])
            shares += list(((seen >= VISIBLE) & labels.best).sum(1) / labels.best.sum(1))
    return float(np.mean(shares))


def measure(workspace, labels: str, overrides: dict, truth: dict) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        job = selector_rig.job_here(workspace, labels, FROM_SCRATCH | overrides, Path(scratch))
        job(Worker())
        publish(job, job.checkpoint.parent / "selector")
        selector = langview.load_selector(job.checkpoint.parent / "selector")
    stages = job.start.stages("cpu", None)

    def probabilities(take):
        spans = [clip.span for clip in take.clips]
        return selector.from_features(stages.read(workspace.output_cache, take.views, spans))

    return selector_rig.visible_shares(selector_rig.unseen_takes(workspace), probabilities, truth)["selector"]


def main() -> None:
    folder = selector_rig.folder_from_arguments(__doc__)
    workspace = selector_rig.prepare(folder)
    truth = read_visibility(folder / "rig3")
    simulate_captioners(folder, truth)
    selector_rig.encode(selector_rig.job_here(workspace, "main", FROM_SCRATCH, folder / "work"))
    use_threads(1)
    print("| Training | Labels | Selector | By seed |\n|---|---|---|---|")
    for title, (labels, overrides) in ROWS.items():
        shares = [
            100 * measure(workspace, labels, overrides | {"seed": seed, "epochs": EPOCHS}, truth) for seed in SEEDS
        ]
        by_seed = ", ".join(f"{share:.1f}" for share in shares)
        quality = 100 * label_quality(workspace, labels, truth)
        print(f"| {title} | {quality:.1f} | {np.mean(shares):.1f} | {by_seed} |", flush=True)


if __name__ == "__main__":
    main()
