"""The learning rate, step by step."""

import math

from langview.config.finetune import FinetuneSettings

_WARM_UP_SHARE = 0.05


def learning_rate(settings: FinetuneSettings, step: int, steps: int) -> float:
    """Rise in a line to the peak, then fall along half a cosine that reaches the final rate after `steps`."""
    warm_up = int(_WARM_UP_SHARE * steps) if settings.warm_up_steps is None else settings.warm_up_steps
    peak = settings.learning_rate
    if step < warm_up:
        return settings.start_learning_rate + (peak - settings.start_learning_rate) * step / warm_up
    fallen = min(1.0, (step - warm_up) / max(1, steps - warm_up))
    return peak + (settings.final_learning_rate - peak) * (1 - math.cos(math.pi * fallen)) / 2
