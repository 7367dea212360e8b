"""Which captioner judges the views. One that made labels would favour them, and whatever learnt from them."""

from collections.abc import Callable

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.workspace import Run


def choose_judge(
    settings: Settings, made_labels: Callable[[CaptionerSettings], bool] | None = None
) -> CaptionerSettings:
    """Give the judge that the user named, or else the first that made no labels.

    Without `made_labels`, all of `settings.captioners` are taken to make some.
    """
    judges, name = settings.evaluate.judges, settings.evaluate.judge
    if name is not None:
        by_name = {each.name: each for each in (*judges, *settings.captioners)}
        if name not in by_name:
            raise InputError(f"`evaluate.judge` is {name!r}. Choose from {', '.join(by_name)}.")
        return by_name[name]
    labelers = {captioner.model for captioner in settings.captioners}
    for judge in judges:
        if not (made_labels(judge) if made_labels else judge.model in labelers):
            return judge
    raise InputError(
        "`evaluate.judges` has no model that made no labels. List another there, or name one in `evaluate.judge`."
    )


def labelled_by(run: Run, judge: CaptionerSettings) -> bool:
    if captioners := (run.settings("label") or {}).get("captioners"):
        # A tuned captioner's model is a folder, and only `finetune` knows what it was tuned from.
        bases = (run.settings("finetune") or {}).get("captioners", [])
        names = {captioner["name"] for captioner in captioners}
        return any(each["model"] == judge.model and each["name"] in names for each in [*captioners, *bases])
    first = next(filter(None, map(run.labels, run.label_files.names())), None)
    return first is not None and judge.name in first.captioners
