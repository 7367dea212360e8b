import pytest

from langview.config.sweep import SweepSettings
from langview.errors import InputError
from langview.runtime.hardware import Hardware, Node
from langview.training.resources import Resources, acquire, for_trials, plan_resources

TWO_CORES = Hardware((Node(2, 0, 0),))
CLUSTER = Hardware((Node(0, 0, 0), Node(64, 0, 0), Node(16, 4, 0), Node(16, 4, 0)))


def plan(hardware, workers, **options):
    return plan_resources(hardware, workers, **{"gpu": False, "fed": False, "cpus": None, "useful_cpus": 8} | options)


def trials(hardware, count, workers=1, sweep=None, **options):
    return for_trials(plan(hardware, workers, **options), count, SweepSettings(**sweep or {}), hardware)


def test_workers_that_ray_data_feeds_leave_it_room():
    assert plan(TWO_CORES, 2).cpus == 1
    assert plan(TWO_CORES, 2, fed=True) == Resources(2, 0.5, feed_cpus=1)
    assert trials(TWO_CORES, 9, 2, {"concurrent": 2}, fed=True).cpus == 0.25
    assert plan(TWO_CORES, 2, fed=True, cpus=0.8).feed_cpus == 0.25


def test_gpu_workers_take_their_cpus_from_the_nodes_that_have_the_gpus():
    assert plan(CLUSTER, 8, gpu=True).cpus == 4
    assert plan(CLUSTER, 8, gpu=True, fed=True).cpus == 2
    assert trials(CLUSTER, 99, 2, gpu=True).runs == 4
    assert trials(TWO_CORES, 99).runs == 2


@pytest.mark.parametrize(
    ("count", "options", "runs", "gpus"),
    [
        (99, {}, 32, 0.25),
        (20, {}, 20, 0.3333),
        (8, {}, 8, 1),
        (99, {"sweep": {"trials_per_gpu": 2}}, 16, 0.5),
        (99, {"cpus": 8}, 4, 1),
        (99, {"fed": True}, 8, 1),
        (99, {"workers": 2, "sweep": {"trials_per_gpu": 2}}, 4, 1),
    ],
)
def test_small_trials_share_a_gpu_once_every_gpu_has_one(count, options, runs, gpus):
    placed = trials(CLUSTER, count, gpu=True, **options)
    assert (placed.runs, placed.gpus) == (runs, gpus)


@pytest.mark.parametrize(
    ("hardware", "workers", "options", "message"),
    [
        (TWO_CORES, 2, {"fed": True, "cpus": 1}, "would leave none of 2 to read frames"),
        (TWO_CORES, 3, {"cpus": 1}, "3 training workers with 1 CPUs each cannot be placed on 2 CPUs"),
        (TWO_CORES, 1, {"cpus": 1.5}, "a whole number, or a fraction below 1"),
        (CLUSTER, 9, {"gpu": True}, "would need a GPU each, and the cluster has 8"),
        (CLUSTER, 1, {"gpu": True, "cpus": 32}, "cannot be placed"),
    ],
)
def test_a_plan_that_would_wait_for_ever_is_refused(hardware, workers, options, message):
    with pytest.raises(InputError, match=message):
        plan(hardware, workers, **options)


def test_a_cluster_that_can_grow_is_not_refused_for_what_it_lacks_now():
    head = Hardware((Node(0, 0, 0),), can_grow=True, autoscales=True)
    assert plan(head, 4, gpu=True).request.bundle.gpus == 1
    assert trials(head, 99, gpu=True).runs == 16


def test_trials_wait_for_one_gpu_and_then_queue_for_shares(monkeypatch):
    head, node = Node(0, 0, 0), Node(4, 1, 0)
    monkeypatch.setattr("langview.runtime.capacity.wait_for", lambda *_: Hardware((head, node), True, True))
    planned = trials(Hardware((head,), can_grow=True, autoscales=True), 99, gpu=True)
    placed = acquire(planned)
    assert (planned.request.bundle.gpus, placed.runs, placed.gpus, placed.cpus) == (1, 16, 0.25, 1)
