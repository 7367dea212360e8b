"""Scoring one take's narrations for `cut`, by `import` and `label` in a workspace of LangView's cache."""

from langview.config import Settings
from langview.editing.scores import Scores, from_labels
from langview.errors import InputError
from langview.io import Location
from langview.records import Problem, Take
from langview.workspace import Workspace


class Narrated:
    def __init__(self, take: Take, source: Location, work: Location, settings: Settings) -> None:
        self._take, self._source, self._work = take, source, work
        if not _has_narrations(take) and not settings.import_.transcribe:
            raise InputError(
                f"{source}: the take has no narrations. Use --transcribe, a narrations file, --model or --scores."
            )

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


def _has_narrations(take: Take) -> bool:
    return any(clip.narrations for clip in take.clips)
