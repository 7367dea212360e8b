"""Reading one take with no workspace."""

from langview.config import Settings
from langview.datasets.building import build_take, check_limits, probe_take
from langview.datasets.clips import mean_gap
from langview.datasets.layouts import read_source
from langview.datasets.memo import Memo
from langview.errors import InputError
from langview.io import Location
from langview.records import Problem, Take


def read_one_take(
    location: Location, settings: Settings, memo: Memo | None = None, *, narrations: bool = True
) -> tuple[Take, list[Problem]]:
    """Read a take as `import` would, with what was set aside. The take is its own dataset, so alpha is its beta.

    Without `narrations` its file of them is ignored, so that the clips are those of its speech, if that is transcribed.
    """
    _, plans = read_source(location, settings.import_)
    if len(plans) > 1:
        raise InputError(f"{location}: this holds {len(plans):,} takes. Name one, such as {location / plans[0].name}.")
    (plan,), memo = plans, memo or Memo()
    check_limits(plan)
    if plan.fault:
        raise plan.fault
    if not narrations:
        plan.narrations = []
    take = build_take(plan, probe_take(plan, memo), memo, settings.import_, mean_gap(plan.narrations), "train")
    if take is None:
        raise InputError(plan.problems[0].reason)
    return take, plan.problems
