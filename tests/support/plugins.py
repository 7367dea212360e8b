"""Footage for the example package of docs/plugins.md, and a plug-in encoder."""

import json

from langview.plugins import Backbone, Section
from tests.support.videos import write_video


def write_shoot(folder, separator="-"):
    """Write two takes of two clips. Only the view `moving` changes from frame to frame."""
    for take, first in (("soup", 0), ("tyre", 1000)):
        write_video(folder / f"{take}{separator}moving.mp4", 2, first=first)
        write_video(folder / f"{take}{separator}frozen.mp4", times=[0, 4, 4.1], first=first)
    narrations = [[0, 0.9, "Begin."], [0.9, 1.8, "Go on."]]
    (folder / "shoot.json").write_text(json.dumps({"soup": narrations, "tyre": narrations}))
    return folder


class Patches(Backbone):
    class Options(Section):
        width: int = 8

    def build(self, checkpoint):
        import torch

        class Layers(torch.nn.Conv3d):
            def forward(self, pixels):
                return super().forward(pixels.transpose(1, 2)).permute(0, 2, 3, 4, 1)

        return Layers(3, self.options.width, (1, 16, 16), (1, 16, 16))
