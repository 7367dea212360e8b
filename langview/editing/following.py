"""What the cut of each take of a workspace follows: a file, a selector, or the run's labels or selections."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from langview.config import Settings
from langview.datasets.readers.scores import read_score_file
from langview.editing.scores import Scores, from_labels, from_selections, from_table, windows_to_score
from langview.editing.take_cache import has_narrations
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.labeling.current import completion, make_current
from langview.models.selector.sources import SelectorSource, default_selector, find_selector_for, names_the_ready_one
from langview.parallel import thread_map
from langview.records import Take
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import command
from langview.workspace.corrections import corrected_labels


class Followed(NamedTuple):
    name: str
    scores: Scores | None
    selector: SelectorSource | None = None
    """For the whole take where there are no scores, and otherwise for the gaps between them."""


def score_source(
    workspace: Workspace,
    run: Run,
    model: "PathLike | None",
    scores: "PathLike | None",
    names: Sequence[str],
    settings: Settings,
    encoder: str | None,
) -> Callable[[Take], Followed]:
    """`encoder` is the ready selector's image-text model."""
    if scores is not None:
        file, encoding = Location.of(scores), settings.import_.encoding
        only = names[0] if len(names) == 1 else None
        table = read_score_file(file, value="score", default_take=only, takes=workspace.take_names(), encoding=encoding)
        return lambda take: Followed("scores", from_table(take, table, file))
    if model is None:
        return _stored_scores(workspace, run, names, settings, encoder)
    if names_the_ready_one(model):
        source = SelectorSource.ready(workspace, encoder)
    else:
        source = find_selector_for(run, model).kept_in(workspace)
    return lambda take: Followed(source.origin, None, source)


def _stored_scores(
    workspace: Workspace, run: Run, names: Sequence[str], settings: Settings, encoder: str | None
) -> Callable[[Take], Followed]:
    """Follow a take's labels if it has all of them, or else its selections, or with no narrations a selector."""
    some_labels = make_current(workspace, run, names, selections=False).labels

    def is_labelled(name: str) -> bool:
        return name not in some_labels and (labels := run.labels(name)) is not None and bool(labels.best.any())

    others = {
        name for name, whole in zip(names, thread_map(is_labelled, names, workspace.threads), strict=True) if not whole
    }
    some_selections = make_current(workspace, run, others, labels=False).selections
    ready = functools.cache(lambda: SelectorSource.ready(workspace, encoder))
    default = functools.cache(lambda: default_selector(workspace, workspace.existing_run(run.name), encoder))

    def stored(take: Take) -> Followed:
        name = take.name
        if name not in others and (labels := run.labels(name)):
            narrated = from_labels(take, labels)
            # Labels that name no scorer, as a file's do, are followed with no model.
            has_gaps = labels.scorers and windows_to_score(take, settings, narrated)
            return Followed("labels", narrated, ready() if has_gaps else None)
        if name not in some_selections and (selections := run.selections(name)) and any(selections.chosen()):
            return Followed("selections", from_selections(take, selections))
        if (found := corrected_labels(workspace, run, take)) and found.is_corrected.sum() == len(take.clips):
            return Followed("labels", from_labels(take, found.labels))
        if not has_narrations(take):
            return Followed(default().origin, None, default())
        if name in some_labels:
            raise InputError(
                f"only some of its clips are labelled. Run {completion(workspace, run, name)}. "
                "To cut by those alone, export the table `scores` and give it to --scores."
            )
        if name in some_selections:
            raise InputError(f"only some of its clips have a selection. Run {command('select', workspace, run)}.")
        raise InputError(f"the run {run.name!r} has no scores for it. Run `langview label` or `langview select` first.")

    return stored
