"""Footage that is away while a model learns, as on a disk that is not plugged in."""

from collections.abc import Sequence

from langview.media.identity import absence
from langview.parallel import thread_map
from langview.records import Problem, View

_AWAY = "The footage is away. "


def absent_views(stage: str, views: Sequence[tuple[str, View]], threads: int) -> list[Problem]:
    """`views` has each with the name of its take."""
    distinct = {(take, view.name): view for take, view in views}
    return [
        Problem(take=take, view=view, stage=stage, reason=_AWAY + reason)
        for (take, view), reason in zip(distinct, thread_map(absence, distinct.values(), threads), strict=True)
        if reason
    ]


def is_absence(problem: Problem) -> bool:
    return problem.reason.startswith(_AWAY)
