"""When replicas that cannot load their model cost a retry, and when they end the job."""

from collections import Counter

import pytest

from langview.errors import RunError
from langview.inference.blocks import Replica, UnitReport
from langview.inference.monitor import ExecutionResult, PassMonitor
from langview.inference.units import Backlog

GOOD, BAD = Replica("good", 1), Replica("bad", 2)


def follow(replicas, can_grow=True):
    """Have a unit reported by each of these replicas in turn."""
    todo = Backlog({("take", "view"): list(range(len(replicas)))}, Counter(model=len(replicas)))
    reports = [
        UnitReport(take="take", view="view", position=position, planned=1, replicas={"model": replica}).model_copy(
            update={"answered": {"model": 1}} if replica == GOOD else {"unloaded": {"model": "the Hub said 429"}}
        )
        for position, replica in enumerate(replicas)
    ]
    monitor = PassMonitor(["model"], todo, ExecutionResult({"model": 0}), can_grow)
    return monitor, monitor.follow(reports, todo, {"model": len(set(replicas))})


def test_the_units_of_a_replica_with_no_model_are_done_again_on_other_nodes():
    monitor, again = follow([GOOD, BAD, GOOD, BAD, BAD, BAD])
    assert again.units == {("take", "view"): [1, 3, 4, 5]}
    assert monitor.bad_nodes == {"bad"}


@pytest.mark.parametrize(("can_grow", "tries"), [(False, 1), (True, 3)])
def test_a_model_that_loads_nowhere_ends_the_job_with_the_cause(can_grow, tries):
    with pytest.raises(RunError, match="model: the Hub said 429"):
        follow([BAD] * tries, can_grow)
