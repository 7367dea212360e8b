"""Footage that is away for now, as on a disk that is not plugged in. What was made without it must not outlast that."""

from collections.abc import Sequence

from langview.io import Location
from langview.parallel import thread_map
from langview.records import Problem, Take, View

_AWAY = "The footage is away. "


def absent_views(stage: str, views: Sequence[tuple[str, View]], threads: int) -> list[Problem]:
    """`views` has each with the name of its take."""
    distinct = {(take, view.name): view for take, view in views}
    return [
        Problem(take=take, view=view, stage=stage, reason=_AWAY + reason)
        for (take, view), reason in zip(distinct, thread_map(_absence, distinct.values(), threads), strict=True)
        if reason
    ]


def with_absences(take: Take, problems: Sequence[Problem]) -> list[Problem]:
    """Mark the problems of the views that are away."""
    away = {view.name for view in take.views if problems and _absence(view)}
    return [each.model_copy(update={"reason": _AWAY + each.reason}) if each.view in away else each for each in problems]


def is_absence(problem: Problem) -> bool:
    return problem.reason.startswith(_AWAY)


def has_returned(take: Take, problems: Sequence[Problem]) -> bool:
    """Say whether a view is there again that these problems found away."""
    away = {problem.view for problem in problems if is_absence(problem)}
    return any(view.name in away and not _absence(view) for view in take.views)


def _absence(view: View) -> str | None:
    from langview.video.identity import Replaced, check_footage

    for file in view.files:
        if not (location := Location.of(file.uri)).exists():
            return f"{location}: the file is not there."
        try:
            check_footage(file)
        except Replaced as error:
            return str(error)
    return None
