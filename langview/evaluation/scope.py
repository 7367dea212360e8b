"""Which clips of a workspace are evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

from langview.config.evaluate import EvaluateSettings
from langview.errors import InputError
from langview.evaluation.choices import ego_views
from langview.parallel import thread_map
from langview.records import Clip, Take
from langview.workspace import Picked, Workspace


@dataclass(frozen=True)
class Scope:
    split: str
    picked: Picked
    takes: list[Take]
    """With only the evaluated clips, without poses, and with the ego view that the evaluation goes by."""
    ego_note: str | None


def scope_of(workspace: Workspace, takes: str | None, limit: int | None, settings: EvaluateSettings) -> Scope:
    """Take the narrated clips of the split. `limit` counts those, and no others."""
    names = list(workspace.pick(takes))
    for split in ("test", "val") if settings.split == "auto" else (settings.split,):
        picked: Picked = {}
        found, left = [], limit
        for take in thread_map(workspace.take, names, workspace.threads):
            if places := [place for place, clip in enumerate(take.clips) if _counts(clip, split)][:left]:
                picked[take.name] = places[-1] + 1 if len(places) == left else None
                left = None if left is None else left - len(places)
                views = tuple(view.model_copy(update={"poses": ()}) for view in take.views)
                found.append(Take(name=take.name, views=views, clips=tuple(take.clips[place] for place in places)))
            if left == 0:
                break
        if found:
            return Scope(split, picked, *_with_ego(found, settings.ego))
    wanted = "test or val" if settings.split == "auto" else settings.split
    advice = "" if wanted == "all" else f" is in the {wanted} split. `--set evaluate.split=all` takes every one"
    cause = f"no narrated clip of the chosen takes{advice}" if advice else "the chosen takes have no narrations"
    raise InputError(f"{workspace.root}: {cause}.")


def asked(split: str, queries: Sequence[str], take: Take) -> list[Sequence[str]]:
    """Put the queries to the evaluated clips only."""
    return [queries if _counts(clip, split) else () for clip in take.clips]


def _counts(clip: Clip, split: str) -> bool:
    return bool(clip.narrations) and split in (clip.split, "all")


def _with_ego(takes: list[Take], pattern: str | None) -> tuple[list[Take], str | None]:
    if pattern is None and any(view.ego for take in takes for view in take.views):
        return takes, None
    marked = []
    for take in takes:
        names = [view.name for view in take.views]
        egos = ego_views(names, pattern).tolist() if pattern else [place == 0 for place in range(len(names))]
        views = tuple(view.model_copy(update={"ego": ego}) for view, ego in zip(take.views, egos, strict=True))
        marked.append(take.model_copy(update={"views": views}))
    if not any(view.ego for take in marked for view in take.views):
        raise InputError(f"`evaluate.ego` is {pattern!r}, which matches no view, such as {names[0]!r}.")
    return marked, f"the view named {pattern}" if pattern else "no view is marked ego, so each take's first stands in"
