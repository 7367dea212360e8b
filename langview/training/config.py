"""How a model is trained, whichever it is: for how long, at what rates, and in what precision."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from langview.config.train import Device, Precision

Schedule: TypeAlias = Callable[[float, int], float]
"""Gives the learning rate of a parameter group, from its peak rate and the number of steps done."""

_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class TrainerConfig:
    epochs: int
    steps_per_epoch: int
    schedule: Schedule | None = None
    """With none, the rates are constant."""
    patience: int | None = None
    max_gradient_norm: float | None = None
    seed: int = 0
    device: Device = "auto"
    precision: Precision = "auto"
    checkpoint_seconds: float = 300.0
    retries: int = 0
    """How often a lost worker is replaced, with no checkpoint in between."""

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch


@dataclass(frozen=True)
class Cosine:
    """Half a cosine from the peak to 0, ramped up over the first twentieth of the steps."""

    steps: int

    def __call__(self, peak: float, step: int) -> float:
        ramp = min(1.0, (step + 1) / (_WARM_UP_SHARE * self.steps))
        return peak * (ramp * (1 + math.cos(math.pi * step / self.steps)) / 2)


@dataclass(frozen=True)
class WarmUpThenCosine:
    """The paper's for captioners: a line from `start` to the peak, then half a cosine down to `final` at `steps`."""

    steps: int
    warm_up_steps: int | None = None
    """With none, a twentieth of the steps."""
    start: float = 0.0
    final: float = 0.0

    def __call__(self, peak: float, step: int) -> float:
        warm_up = int(_WARM_UP_SHARE * self.steps) if self.warm_up_steps is None else self.warm_up_steps
        if step < warm_up:
            return self.start + (peak - self.start) * step / warm_up
        fallen = min(1.0, (step - warm_up) / max(1, self.steps - warm_up))
        return peak + (self.final - peak) * (1 - math.cos(math.pi * fallen)) / 2
