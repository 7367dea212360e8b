"""A run's `settings.json`: for each stage, the preset and the settings as the user last left them."""

import copy
from collections.abc import Collection
from typing import Any, Literal, TypeAlias

from langview.config import Settings, load_settings
from langview.config.captioners import without_implied_key
from langview.config.label import LabelSettings
from langview.keys import digest
from langview.models.captioners.finetuning.card import WEIGHTS
from langview.workspace import Run, Workspace

Stage: TypeAlias = Literal["label", "train", "steps"]
Memory: TypeAlias = dict[str, dict[str, Any]]
"""By stage, the latest last. Where no preset was ever settled, `preset` is None and the values lie over `cpu`."""

SECTIONS: dict[str, tuple[str, ...]] = {
    "label": ("captioners", "label", "finetune", "media"),
    "train": ("train", "sweep", "media"),
    "steps": ("steps", "sweep", "train", "media"),
}
"""What each stage keeps for itself. It takes the other sections from the first stage that has them."""
REMEMBERED = tuple(dict.fromkeys(section for sections in SECTIONS.values() for section in sections))


def recall(run: Run) -> Memory:
    return run.settings("settings") or _from_the_stages(run)


def preset_in(memory: Memory, stage: Stage) -> str | None:
    entries = [memory.get(stage, {}), *reversed(memory.values())]
    return next((entry["preset"] for entry in entries if entry.get("preset")), None)


def remember(run: Run, memory: Memory, stage: str, settings: Settings, has_preset: bool) -> None:
    entry = settings.dump(*REMEMBERED) | ({} if has_preset else {"preset": None})
    if memory.get(stage) != entry or run.settings("settings") is None:
        run.save_settings("settings", {other: memory[other] for other in memory if other != stage} | {stage: entry})


def without_keys(memory: Memory, captioners: Collection[str]) -> Memory:
    """Forget which variables hold the keys of these captioners."""
    memory = copy.deepcopy(memory)
    for entry in memory.values():
        for captioner in entry.get("captioners", []):
            if captioner["name"] in captioners:
                captioner["api_key_env"] = None
    return memory


def _from_the_stages(run: Run) -> Memory:
    """Piece the memory together from the record that each stage leaves, for a run that has no `settings.json`."""
    files = {"label": ("finetune", "label"), "train": ("sweep", "train"), "steps": ("steps",)}
    memory: Memory = {}
    for stage, names in files.items():
        for name in names:
            stored = without_implied_key(run.settings(name) or {})
            if "preset" not in stored:
                continue
            entry = {key: stored[key] for key in ("preset", *SECTIONS[stage]) if key in stored}
            if name == "label" and "captioners" in stored:
                entry["captioners"] = [_as_named(run, each, stored["label"]) for each in stored["captioners"]]
            elif name == "label" and stored["preset"] == load_settings().preset:  # a file's labels ask no hardware
                entry["preset"] = memory.get(stage, {}).get("preset")
            memory[stage] = memory.get(stage, {}) | entry
    return memory


def _as_named(run: Run, captioner: dict[str, Any], label: dict[str, Any]) -> dict[str, Any]:
    """Undo what `label` filled in, or a new `label.frames` or `model` would meet the old frames or revision."""
    weights, finetune = captioner["adapter"] or captioner["model"], without_implied_key(run.settings("finetune") or {})
    if captioner["name"] in finetune.get("tuned", {}) and "/captioners/" in weights and weights.endswith(f"/{WEIGHTS}"):
        for untuned in finetune["captioners"]:
            if untuned["name"] == captioner["name"]:
                captioner = captioner | {key: untuned[key] for key in ("model", "revision", "adapter", "video")}
    pinned = Workspace(run.folder.parent.parent).frozen.peek(f"models/{digest(captioner['model'], None)}")
    implied = {key: label[key] for key in LabelSettings.marked("answers")} | {"revision": pinned}
    return captioner | {key: None for key, value in implied.items() if captioner[key] == value}
