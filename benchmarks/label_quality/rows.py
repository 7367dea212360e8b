"""The ways of labelling that are compared."""

from dataclasses import dataclass
from typing import Any

from langview.config import Settings, load_settings

_SMALL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
_LARGER = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
_PROMPTS = {
    "action": "What is the person doing? Answer in one sentence.",
    "describe": "Describe the image in one sentence.",
}
_EVERY_GROUP = ("rig", "spoiled", "swapped", "judged")


@dataclass(frozen=True)
class Row:
    title: str
    settings: Settings
    groups: tuple[str, ...] = _EVERY_GROUP
    """The costly rows leave some footage out."""


def _cpu(**label: Any) -> Settings:
    return load_settings({"label": label})


def _contrast(prompt: str, weight: float, others: int, stock: int) -> Row:
    counts = " + ".join(f"{count} {kind}" for count, kind in ((others, "own"), (stock, "stock")) if count)
    settings = _cpu(prompt=_PROMPTS[prompt], contrast_weight=weight, others=others, stock_others=stock)
    return Row(f"`contrast`, {prompt}, λ {weight:g}, {counts}", settings)


def _models(*names: str) -> Settings:
    captioners = [{"name": name.split("-")[1], "model": name} for name in names]
    return load_settings({"captioners": captioners, "label": {"aggregate": "mean"}})


def _lora(scorer: str) -> Settings:
    return load_settings({"finetune": {"enabled": True}, "label": {"scorer": scorer}})


def _paper(seeds: int, **label: Any) -> Settings:
    """The `paper` preset on the small model, with a schedule for a hundred examples instead of millions."""
    return load_settings(
        {
            "preset": "paper",
            "captioners": [{"name": f"seed{seed + 1}", "model": _SMALL} for seed in range(seeds)],
            "label": {"frames": 1, "size": 512} | label,
            "finetune": {"epochs": 4, "warm_up_steps": 5, "learning_rate": 3e-4, "final_learning_rate": 1e-4},
        }
    )


ROWS = [
    Row("`cider`, action", _cpu(scorer="cider", prompt=_PROMPTS["action"])),
    *(Row(f"`likelihood`, {name}", _cpu(scorer="likelihood", prompt=prompt)) for name, prompt in _PROMPTS.items()),
    _contrast("action", 0.5, 6, 0),
    _contrast("action", 1, 2, 4),
    _contrast("describe", 0.5, 6, 0),
    _contrast("describe", 1, 2, 4),
    _contrast("describe", 1, 0, 6),
    Row("The default with 3 frames", _cpu(frames=3), ("swapped",)),
    Row("The default on the 500M model", _models(_LARGER), ("judged",)),
    Row("The default on both models, by `mean`", _models(_SMALL, _LARGER), ("judged",)),
    *(Row(f"LoRA, `{scorer}`", _lora(scorer), ("rig", "judged")) for scorer in ("cider", "likelihood", "contrast")),
    *(
        Row(f"Connector, `{scorer}`", _paper(1, scorer=scorer), ("rig",))
        for scorer in ("cider", "likelihood", "contrast")
    ),
    Row("The paper's recipe: 3 connectors, `cider`, vote", _paper(3), ("rig",)),
]
