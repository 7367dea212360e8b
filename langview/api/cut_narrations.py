"""Scoring one take's narrations for `cut`, by `import` and `label` in a workspace of LangView's cache."""

import math
from collections.abc import Mapping

from langview import runtime
from langview.config import Settings
from langview.editing.estimate import core_gflops, is_listening, quietly
from langview.editing.scores import Scores, from_labels
from langview.errors import InputError
from langview.inference.units import WINDOW_SECONDS
from langview.io import Location
from langview.labeling.forecast import captioning_seconds, measured_rates
from langview.models.captioners.engines import resolve
from langview.records import Problem, Take
from langview.runtime.hardware import this_machine
from langview.workspace import Workspace

# For a first estimate, with the `cpu` preset's models. From then on the captioners' measured speed is used.
_START_SECONDS = 25.0
_GFLOP_A_FRAME = 200.0
_GFLOP_AN_UTTERANCE = 500.0
_SECONDS_BETWEEN_UTTERANCES = 6.0


class Narrated:
    def __init__(self, take: Take, source: Location, work: Location, settings: Settings) -> None:
        self._take, self._source, self._work = take, source, work
        self._needs_speech = not _has_narrations(take)
        if self._needs_speech and not settings.import_.transcribe:
            raise InputError(
                f"{source}: the take has no narrations. Use --transcribe, a narrations file, --model or --scores."
            )

    def expected(self, settings: Settings) -> dict[str, float | None]:
        """Give the seconds of each stage that has work left, or None where its speed is not known."""
        from langview.api.label import label

        if not is_listening():
            return {}
        parts: dict[str, float | None] = {}
        if self._needs_speech and not self._was_transcribed():
            clips = self._take.duration / _SECONDS_BETWEEN_UTTERANCES
            parts["transcribing"] = clips * _GFLOP_AN_UTTERANCE / core_gflops() / min(4, this_machine().cpus)
            left = {captioner.name: math.ceil(clips) * len(self._take.views) for captioner in settings.captioners}
        else:
            with quietly():
                self._import(settings)
                left = label(self._work, dry_run=True, config=settings).left
        if any(left.values()):
            parts["scoring"] = self._measured(settings, left) or _guessed(settings, sum(left.values()))
        return parts

    def scored(self, settings: Settings) -> tuple[Take, Scores, list[Problem]]:
        from langview.api.label import label

        problems = self._import(settings)
        workspace = Workspace.open(self._work)
        take = workspace.take(self._take.name)
        if not _has_narrations(take):
            raise InputError(
                f"{self._source}: the take has no narrations, and no speech was found. "
                "Use a narrations file, --model or --scores."
            )
        label(self._work, config=settings, overrides={"finetune.enabled": False})  # one take has nothing to tune on
        run = workspace.run("main")
        labels, unlabelled = run.labels(take.name), list(run.problems)
        if labels is None or not labels.best.any():
            cause = unlabelled[0].reason if unlabelled else ""
            raise InputError(f"{self._source}: no clip could be scored. {cause}".strip())
        return take, from_labels(take, labels), problems + unlabelled

    def _import(self, settings: Settings) -> list[Problem]:
        from langview.api.importing import import_

        # Left unset, these would follow an earlier cut of the take, through a workspace that the user never sees.
        pinned = {
            "import.sync": settings.import_.sync or "auto",
            "import.transcribe": bool(settings.import_.transcribe),
        }
        return list(
            import_(self._source, self._work, prune=True, overwrite=True, config=settings, overrides=pinned).set_aside
        )

    def _was_transcribed(self) -> bool:
        earlier = Workspace.open(self._work).takes() if Workspace.is_at(self._work) else ()
        return any(map(_has_narrations, earlier))

    def _measured(self, settings: Settings, left: Mapping[str, int]) -> float | None:
        """Give the seconds that scoring would take at the rates of earlier cuts, of any take."""
        earlier = (Workspace(entry.location) for entry in self._work.parent.entries() if entry.is_dir)
        if not (rates := measured_rates(earlier, settings.label.scorer)):
            return None
        workspace, hardware = Workspace.create(self._work), runtime.current_hardware(settings.wants_gpus)
        captioners = [resolve(captioner, settings.label, workspace, hardware) for captioner in settings.captioners]
        units = len(self._take.views) * math.ceil(self._take.duration / WINDOW_SECONDS)
        return captioning_seconds(captioners, left, units, rates, hardware, workspace)


def _guessed(settings: Settings, clip_views: int) -> float | None:
    hardware = runtime.current_hardware()
    if (
        hardware.gpus
        or not hardware.cpus
        or any(captioner.engine != "transformers" for captioner in settings.captioners)
    ):
        return None
    frames = max(captioner.frames or settings.label.frames for captioner in settings.captioners)
    return _START_SECONDS + clip_views * frames * _GFLOP_A_FRAME / core_gflops() / hardware.cpus


def _has_narrations(take: Take) -> bool:
    return any(clip.narrations for clip in take.clips)
