"""Make the workspace of the measured sweep in docs/results.md. `python -m benchmarks.sweep_rig DIR`

It has 30 takes of the synthetic rig, and labels from three simulated captioners in the run `three`.
"""

import langview
from benchmarks import selector_rig
from benchmarks.selector_ablations import simulate_captioners
from langview.datasets.rig import read_visibility, render_rig

SPLITS = ["train"] * 14 + ["val"] * 9 + ["test"] * 7


def main() -> None:
    folder = selector_rig.folder_from_arguments(__doc__)
    render_rig(rig := folder / "rig", takes=len(SPLITS), clips_per_take=6, seed=2, fps=selector_rig.FPS)
    rows = [f"take{number:02d},{split}\n" for number, split in enumerate(SPLITS, 1)]
    (rig / "splits.csv").write_text("take,split\n" + "".join(rows))
    langview.import_(rig, folder / "work")
    simulate_captioners(folder, read_visibility(rig))


if __name__ == "__main__":
    main()
