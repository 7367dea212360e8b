"""Where tuned captioners lie in a workspace, and how a run finds its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.records import Problem
from langview.runtime.progress import log
from langview.training.cards import ModelCard
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import ModelArtifact

WEIGHTS = "weights"


class Card(ModelCard):
    FILE = "card.json"
    WHAT = "tuned captioner"

    base: str
    method: str
    video: bool
    """Whether it was shown the frames as one video."""
    settings: dict[str, Any]
    history: list[dict[str, float | None]]
    problems: list[Problem]
    footage: tuple[str, ...] = ()
    """A digest of the fingerprint of each video that it learnt from, or that chose its epoch."""

    def is_whole(self, folder: Location) -> bool:
        return (folder / WEIGHTS).is_dir()


def folder_of(workspace: Workspace, key: str) -> Location:
    return workspace.root / "captioners" / key


def read_card(folder: Location) -> Card | None:
    return Card.read_whole(folder)


def can_be_tuned(captioner: CaptionerSettings) -> bool:
    return captioner.engine in ("transformers", "vllm") and not captioner.adapter


def adopt(run: Run, settings: Settings, captioner: CaptionerSettings, key: str) -> None:
    """Make a run label with the tuned captioner `key` in place of this resolved one."""
    adopted = _adopted(run) | {captioner.name: {"base": _base(captioner), "key": key}}
    run.save_settings("finetune", settings.dump("captioners", "label", "finetune") | {"tuned": adopted})


def adopted_keys(run: Run) -> dict[str, str]:
    """Give, by captioner, the key of the tuned one with which a run labels."""
    return {name: entry["key"] for name, entry in _adopted(run).items()}


@dataclass(frozen=True)
class TunedArtifact(ModelArtifact):
    """The tuned captioners with which a run labels."""

    WHAT = Card.WHAT

    planned: Mapping[str, str]
    """By captioner, the key that tuning it would give now."""

    def made_from(self) -> dict[str, str] | None:
        return adopted_keys(self.run) or None

    def inputs(self) -> dict[str, str]:
        return adopted_keys(self.run) | dict(self.planned)

    def key(self) -> str | None:
        adopted = self.made_from()
        return digest(adopted) if adopted else None


def with_tuning(
    captioners: Sequence[CaptionerSettings], settings: Settings, workspace: Workspace, run: Run
) -> tuple[CaptionerSettings, ...]:
    """Swap each resolved captioner for the one that this run tuned from it, if there is one."""
    if settings.finetune.enabled is False:
        return tuple(captioners)
    adopted = _adopted(run)
    swapped = []
    for captioner in captioners:
        entry = adopted.get(captioner.name) if can_be_tuned(captioner) else None
        if entry and _is_base(entry["base"], captioner, workspace):
            captioner = _tuned(captioner, folder_of(workspace, entry["key"]))
        elif entry or (settings.finetune.enabled and can_be_tuned(captioner)):
            log.warning("%s is not fine-tuned from %s. `langview finetune` does that.", captioner.name, captioner.model)
        swapped.append(captioner)
    return tuple(swapped)


def _tuned(captioner: CaptionerSettings, folder: Location) -> CaptionerSettings:
    card = read_card(folder)
    if card is None:
        raise InputError(
            f"{folder}: the tuned captioner {captioner.name} is gone. "
            "Run `langview finetune` again, or set `finetune.enabled=false`."
        )
    log.info("%s is fine-tuned (%s).", captioner.name, card.method)
    weights = (folder / WEIGHTS).uri
    changes: dict[str, Any] = {"adapter": weights} if card.method == "lora" else {"model": weights, "revision": None}
    if captioner.video is None and captioner.frames != 1:
        changes["video"] = card.video
    return captioner.model_copy(update=changes)


def _adopted(run: Run) -> dict[str, dict[str, str]]:
    return dict((run.settings("finetune") or {}).get("tuned", {}))


def _is_base(base: str, captioner: CaptionerSettings, workspace: Workspace) -> bool:
    if pretrained.is_stored(captioner.model) and base == digest(workspace.identity_of(captioner.model)):
        return True
    return base == _base(captioner)


def _base(captioner: CaptionerSettings) -> str:
    return digest(pretrained.identify(captioner.model, captioner.revision))
