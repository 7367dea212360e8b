"""The selector on a large synthetic rig, taught by the rig's true visibility. `python -m benchmarks.selector_rig DIR`

It trains on three cameras, and is judged on unseen takes with three, two and five. DIR is kept, and
`selector_ablations` and `token_cache` use it too.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

import langview
from langview.config import load_settings
from langview.datasets.rig import VISIBLE, read_visibility, render_rig
from langview.models.selector import pose
from langview.models.selector.examples import collect_examples
from langview.models.selector.spec import SelectorSpec, fill_cache
from langview.models.selector.start import pin_start
from langview.runtime import current_hardware
from langview.workspace import Workspace

FPS = 3
OTHER_RIGS = {5: {"takes": 10, "clips_per_take": 10}, 2: {"takes": 15, "clips_per_take": 4}}


def folder_from_arguments(description: str) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    return parser.parse_args().folder.absolute()


def prepare(folder: Path) -> Workspace:
    """Render and import 80 takes, and label each clip with the views in which the action is truly visible."""
    render_rig(folder / "rig3", takes=80, clips_per_take=6, cameras=3, seed=2, fps=FPS)
    langview.import_(folder / "rig3", folder / "work")
    truth = read_visibility(folder / "rig3")
    rows = [(*clip, view, "truth", int(share >= VISIBLE)) for clip in truth for view, share in truth[clip].items()]
    label_from(folder, "main", rows)
    return Workspace.open(folder / "work")


def label_from(folder: Path, name: str, rows: list[tuple]) -> None:
    with (folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("take", "start", "end", "view", "captioner", "score"), *rows])
    langview.label(folder / "work", scores=folder / f"{name}.csv", name=name)


def job_here(
    workspace: Workspace, labels: str, overrides: dict, scratch: Path, takes: str | None = None
) -> SelectorSpec:
    """Make the job that `train` would launch, to run in this process."""
    settings = load_settings("cpu", {f"train.{key}": value for key, value in overrides.items()})
    examples = collect_examples(workspace, workspace.run(labels), workspace.pick(takes))
    place = Workspace.create(scratch).root
    return SelectorSpec(
        workspace,
        settings.train,
        pin_start(workspace, workspace.run("main"), settings),
        examples,
        folder=place / "state",
        logs=place / "logs",
    )


def encode(job: SelectorSpec) -> None:
    fill_cache(job.workspace, [job.start], job.examples, load_settings("cpu"), current_hardware())


def visible_shares(takes, probabilities, truth) -> dict[str, float]:
    """Say how often the most probable view is visible, and how often one picked at random is."""
    hits, chances = [], []
    for take in takes:
        seen = np.array([[truth[take.name, *clip.span][view.name] for view in take.views] for clip in take.clips])
        hits += list(seen[np.arange(len(seen)), probabilities(take).argmax(1)] >= VISIBLE)
        chances += list((seen >= VISIBLE).mean(1))
    return {"clips": len(hits), "selector": float(np.mean(hits)), "chance": float(np.mean(chances))}


def unseen_takes(workspace: Workspace) -> list:
    return [take for take in workspace.takes() if take.clips[0].split == "test"]


def pose_baselines(workspace: Workspace, degrees: float = 30) -> dict[str, float]:
    """Give the pose accuracy of guessing, and of always naming each angle's commonest bin in training."""
    examples = collect_examples(workspace, workspace.run("main"), workspace.pick())
    train, validation = (
        np.concatenate(
            [pose.pose_targets(take.world_to_camera(0), degrees).bins[~np.eye(3, dtype=bool)] for take in part]
        )
        for part in (examples.train, examples.validation)
    )
    commonest = [np.bincount(angle).argmax() for angle in train.T]
    return {"chance": np.mean(1 / np.array(pose.bin_counts(degrees))), "commonest": (validation == commonest).mean()}


def main() -> None:
    folder = folder_from_arguments(__doc__)
    workspace = prepare(folder)
    trained = langview.train(folder / "work", config="cpu")
    langview.select(folder / "work")
    run, selector = workspace.run("main"), langview.load_selector(trained.path)
    results = {
        "train_clips": trained.train_clips,
        "pose": {"head": trained.measures["validation_pose_accuracy"]} | pose_baselines(workspace),
        "3 cameras": visible_shares(
            unseen_takes(workspace),
            lambda take: run.selections(take.name).probabilities,
            read_visibility(folder / "rig3"),
        ),
    }
    print(json.dumps(results), flush=True)
    for cameras, size in OTHER_RIGS.items():
        rig, work = folder / f"rig{cameras}", folder / f"work{cameras}"
        render_rig(rig, cameras=cameras, seed=10 + cameras, fps=FPS, **size)
        langview.import_(rig, work)
        shares = visible_shares(
            Workspace.open(work).takes(),
            lambda take: selector.probabilities(take, [clip.span for clip in take.clips]),
            read_visibility(rig),
        )
        print(json.dumps({f"{cameras} cameras": shares}), flush=True)


if __name__ == "__main__":
    main()
