"""The `train` and `sweep` sections."""

from langview.config.section import Presets, Section


class TrainSettings(Section):
    pose_bin_degrees: float = 30
    pose_weight: float = 0.5
    workers: int | None = None


class SweepSettings(Section):
    trials: int = 16


PRESETS: Presets = {}
