"""The settings of a verb that runs models: what the user names, over what the run remembers, over the preset.

A run's `settings.json` has, for each stage, the preset and the settings as the user last left them.
"""

import contextlib
import copy
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.config.captioners import without_implied_key
from langview.config.label import LabelSettings
from langview.config.load import given_values, merged
from langview.config.settings import PRESET_NAMES, preset_for_hardware, preset_values
from langview.errors import InputError, LangViewError
from langview.keys import digest
from langview.runtime.progress import log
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


_PLAIN_PRESET = "cpu"


@dataclass(frozen=True)
class Change:
    key: str
    old: object
    new: object

    def __str__(self) -> str:
        return f"{self.key} from {json.dumps(self.old)} to {json.dumps(self.new)}"


@dataclass(frozen=True)
class RunSettings:
    """One stage's settings in one call."""

    stage: Stage
    settings: Settings
    changes: list[Change]
    """How the stage's sections differ from what they would be with nothing named."""
    memory: Memory
    has_preset: bool
    """False where neither the user, the run nor the hardware has chosen one."""

    def announce(self, *, dry_run: bool = False) -> None:
        if self.stage not in self.memory:
            return
        if self.changes:
            verb = "would change" if dry_run else "changes"
            log.warning("This %s the settings that the run remembers: %s.", verb, listed(self.changes))
        elif self.has_preset:
            log.info("The settings are those that the run remembers, on the preset %s.", self.settings.preset)

    @contextlib.contextmanager
    def remembered_by(self, run: Run, settings: Settings | None = None) -> Iterator[None]:
        """Save first, so that an interrupted call goes on with nothing named. Changes that fail are taken back."""
        self.announce()
        self.save(run, settings)
        try:
            yield
        except LangViewError:
            if self.stage in self.memory:
                run.save_settings("settings", recall(run) | {self.stage: self.memory[self.stage]})
            raise

    def save(self, run: Run, settings: Settings | None = None) -> None:
        """Make a run remember these settings, or others in their place."""
        memory = self.memory if run.is_trial else recall(run)  # another stage may have saved since
        _remember(run, memory, self.stage, settings or self.settings, self.has_preset)


def settings_for_hardware(config: ConfigLike, overrides: Overrides) -> Settings:
    """Load the settings of no run. Where they name no preset, the hardware decides, and the choice is announced."""
    return load_settings(config, overrides, preset_for_hardware)


def settings_for_run(
    run: Run, config: ConfigLike, overrides: Overrides, *, stage: Stage = "label", ask_hardware: bool = True
) -> Settings:
    """Load the settings of a verb that reads a run, and leaves what it remembers as it is."""
    return resolve(run, stage, config, overrides, ask_hardware=ask_hardware).settings


def settings_for_import(workspace: Workspace, config: ConfigLike, overrides: Overrides) -> Settings:
    """Keep the settings that shaped the takes, so that a forgotten flag changes no clip and outdates no label."""
    settings = load_settings(config, overrides)
    last = workspace.import_settings() if Workspace.is_at(workspace.root) else {}
    kept = {}
    for key in settings.import_.marked("takes"):
        value = getattr(settings.import_, key)
        if last.get(key, value) != value and key not in settings.import_.model_fields_set:
            kept[f"import.{key}"] = last[key]
            log.info("import.%s stays %s, as in the last import.", key, last[key])
        elif last.get(key, value) != value:
            log.warning("This changes import.%s from %s to %s.", key, last[key], value)
    return load_settings(settings, kept) if kept else settings


def resolve(
    run: Run, stage: Stage, config: ConfigLike, overrides: Overrides, *, ask_hardware: bool = True
) -> RunSettings:
    """Settle a stage's settings. The hardware is asked for a preset only where neither call nor run has one."""
    memory = recall(run)
    source, given = given_values(config)
    named = str((overrides or {}).get("preset") or given.get("preset") or "").lower() or None
    if named not in (None, *PRESET_NAMES):
        load_settings(config, overrides)  # which refuses it
    known = preset_in(memory, stage)
    preset = named or known or (preset_for_hardware() if ask_hardware else None)

    def load(
        memory: Memory, preset: str | None, named: str | None, given: Mapping[str, Any], overrides: Overrides
    ) -> Settings:
        values = merged(_recalled(memory, stage, preset or _PLAIN_PRESET, named), given)
        try:
            return load_settings(values | {"preset": preset or _PLAIN_PRESET}, overrides)
        except InputError as error:
            raise InputError(
                str(error).replace("settings:", f"{source}:", str(error).startswith("settings:"))
            ) from None

    settings = load(memory, preset, named, given, overrides)
    before = load(memory, known or (None if named else preset), None, {}, None)
    # A key was meant for the server that it was named with, and options for their plug-in.
    names_scorers = "label.scorer" in (overrides or {})
    still_meant = _without_options(_without_keys(memory, _moved(before, settings)), before, settings, names_scorers)
    if still_meant != memory:
        settings = load(still_meant, preset, named, given, overrides)
    found = differences(before.dump(*SECTIONS[stage]), settings.dump(*SECTIONS[stage]))
    return RunSettings(stage, settings, found, memory, preset is not None)


def _moved(before: Settings, now: Settings) -> set[str]:
    """Name the captioners that had a key, and whose place in the list now has another address."""
    pairs = zip(before.captioners, now.captioners, strict=False)
    return {old.name for old, new in pairs if old.api_key_env and old.url != new.url}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    """Compare dumped settings by their dotted keys."""
    return list(_differences(old, new, ""))


def listed(changes: Sequence[Change], most: int = 8) -> str:
    return "; ".join(map(str, changes[:most])) + (f"; and {len(changes) - most} more" if len(changes) > most else "")


def _differences(old: Any, new: Any, key: str) -> Iterator[Change]:
    if key == "captioners":
        old, new = ({captioner["name"]: captioner for captioner in side or []} for side in (old, new))
        if list(old) != list(new):
            yield Change(key, list(old), list(new))
            return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield Change(key, old, new)


def _recalled(memory: Memory, stage: Stage, preset: str, named: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for section in REMEMBERED:
        keepers = [other for other in (stage, *SECTIONS) if section in SECTIONS[other]]
        entries = [memory.get(other, {}) for other in (*keepers, *reversed(memory))]
        if entry := next((entry for entry in entries if section in entry), None):
            values |= _under_preset(entry, section, preset, named)
    return values


def _under_preset(entry: Mapping[str, Any], section: str, preset: str, named: str | None) -> dict[str, Any]:
    """Keep what the user chose. A preset that is newly named overrides that only in the keys that it sets."""
    stored = {section: entry[section]}
    if entry["preset"] and named in (None, entry["preset"]):
        return stored
    chosen = _unlike(stored, load_settings(entry["preset"] or _PLAIN_PRESET).dump(section))
    of_the_preset = {key: value for key, value in preset_values(preset).items() if key == section}
    return merged(chosen, of_the_preset) if entry["preset"] else chosen


def _unlike(values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _unlike(value, usual[key]) if isinstance(value, dict) and isinstance(usual.get(key), dict) else value
        for key, value in values.items()
        if key not in usual or value != usual[key]
    }


def recall(run: Run) -> Memory:
    return run.settings("settings") or _from_the_stages(run)


def preset_in(memory: Memory, stage: Stage) -> str | None:
    entries = [memory.get(stage, {}), *reversed(memory.values())]
    return next((entry["preset"] for entry in entries if entry.get("preset")), None)


def _remember(run: Run, memory: Memory, stage: str, settings: Settings, has_preset: bool) -> None:
    entry = settings.dump(*REMEMBERED) | ({} if has_preset else {"preset": None})
    if memory.get(stage) != entry or run.settings("settings") is None:
        run.save_settings("settings", {other: memory[other] for other in memory if other != stage} | {stage: entry})


def _without_keys(memory: Memory, captioners: Collection[str]) -> Memory:
    """Forget which variables hold the keys of these captioners."""
    memory = copy.deepcopy(memory)
    for entry in memory.values():
        for captioner in entry.get("captioners", []):
            if captioner["name"] in captioners:
                captioner["api_key_env"] = None
    return memory


def _without_options(memory: Memory, before: Settings, now: Settings, names_scorers: bool) -> Memory:
    """Forget what was set for a scorer or an encoder that another has replaced, or joined."""
    memory = copy.deepcopy(memory)
    for entry in memory.values():
        label = entry.get("label", {})
        if names_scorers or before.label.scorer != now.label.scorer:
            label.pop("weights", None)
            if not set(before.label.scorers) <= set(now.label.scorer.split("+")):
                label.pop("options", None)
        if len(before.label.scorers) == 1 < len(now.label.scorers) and label.get("aggregate") == "vote":
            del label["aggregate"]
        if before.train.encoder.model != now.train.encoder.model:
            entry.get("train", {}).get("encoder", {}).pop("options", None)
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
    if captioner["name"] in finetune.get("tuned", {}) and "/captioners/" in weights and weights.endswith("/weights"):
        for untuned in finetune["captioners"]:
            if untuned["name"] == captioner["name"]:
                captioner = captioner | {key: untuned[key] for key in ("model", "revision", "adapter", "video")}
    pinned = Workspace.of(run).frozen.peek(f"models/{digest(captioner['model'], None)}")
    implied = {key: label[key] for key in LabelSettings.marked("answers")} | {"revision": pinned}
    return captioner | {key: None for key, value in implied.items() if captioner[key] == value}
