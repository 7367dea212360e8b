"""Print the sizing table: ESTIMATES from each captioner's arithmetic and each card's peak rate. Nothing is run."""

import argparse

from langview.config import load_settings
from langview.config.captioners import CaptionerSettings
from langview.models.captioners.arithmetic import ARCHITECTURES, CARD_TFLOPS, gpu_seconds

EGO_EXO4D_CLIP_VIEWS = 3_240_000
CARDS = ("H100", "A100", "L40S", "L4")


def captioners_of(preset: str) -> list[CaptionerSettings]:
    settings = load_settings(preset)
    shown = {name: getattr(settings.label, name) for name in settings.label.marked("answers")}
    return [captioner.model_copy(update=shown) for captioner in settings.captioners]


def table(preset: str, clip_views: int, kept: float) -> list[str]:
    """Each card's cell has the GPU-hours without the cascade, and then with it."""
    rows = {
        captioner.name: [
            ARCHITECTURES[captioner.model].flops(captioner) / 1e12,
            *(gpu_seconds(captioner, card) * clip_views / 3600 for card in CARDS),
        ]
        for captioner in captioners_of(preset)
    }
    rows["All"] = list(map(sum, zip(*rows.values(), strict=True)))
    cells = [["Estimate", "TFLOP a clip-view", *(f"{card}, {CARD_TFLOPS[card]} TFLOP/s" for card in CARDS)]]
    for name, (tflop, *hours) in rows.items():
        cells.append([name, f"{tflop:.1f}", *(f"{each:,.0f} / {each * kept:,.0f}" for each in hours)])
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return [lines[0], "|---" * len(cells[0]) + "|", *lines[1:]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kept", type=float, help="the share of the clip-views that the cascade passes on")
    parser.add_argument("--config", choices=("gpu", "gpu-small"), default="gpu")
    parser.add_argument("--clip-views", type=int, default=EGO_EXO4D_CLIP_VIEWS)
    given = parser.parse_args()
    print(*table(given.config, given.clip_views, given.kept), sep="\n")
