import dataclasses

import pytest

from langview.errors import InputError
from langview.inference.placement import plan_pass, schedule_passes
from langview.inference.stage import ReplicaResources, Stage
from langview.runtime.hardware import Hardware, Node
from langview.video.sampling import FrameSpec

GIB = 1 << 30
LAPTOP = Hardware((Node(2, 0, 10 * GIB),))


def stages(*needs):
    return [Stage(f"s{index}", f"k{index}", FrameSpec(1, 32), dict, need) for index, need in enumerate(needs)]


def turns(needs, hardware):
    return [[stage.name for stage in group] for group in schedule_passes(stages(*needs), hardware)]


def test_models_that_do_not_fit_together_take_turns():
    assert turns([ReplicaResources(memory_bytes=size * GIB) for size in (5, 5, 2)], LAPTOP) == [["s0", "s2"], ["s1"]]
    assert turns([ReplicaResources(gpus=1)] * 3, Hardware((Node(8, 2, 0),))) == [["s0", "s1"], ["s2"]]


def test_a_fraction_of_a_gpu_does_not_span_two():
    assert turns([ReplicaResources(gpus=0.6)] * 3, Hardware((Node(8, 2, 0),))) == [["s0", "s1"], ["s2"]]


@pytest.mark.parametrize(
    "needs", [ReplicaResources(gpus=2), ReplicaResources(gpus=1, replicas=3), ReplicaResources(memory_bytes=60 * GIB)]
)
def test_a_model_that_can_never_be_placed_is_refused(needs):
    with pytest.raises(InputError, match=r"s0 needs .* 2 GPU\(s\) on 2 node"):
        schedule_passes(stages(needs), Hardware((Node(8, 1, 32 * GIB),) * 2))


def test_the_gpus_are_dealt_out_in_turn():
    plan = plan_pass(stages(*[ReplicaResources(gpus=1)] * 3), Hardware((Node(4, 0, 0), Node(64, 8, 0))), units=1000)
    assert [pool.replicas for pool in plan.pools] == [3, 3, 2]


@pytest.mark.parametrize(
    ("costs", "left", "replicas"),
    [([4, 3, 1], [90, 90, 90], [4, 3, 1]), ([1, 1, 1], [10, 60, 10], [1, 6, 1]), ([4, None, 1], [90] * 3, [3, 3, 2])],
)
def test_measured_models_get_gpus_so_that_they_end_together(costs, left, replicas):
    unmeasured = stages(*[ReplicaResources(gpus=1)] * 3)
    group = [dataclasses.replace(stage, cost=cost) for stage, cost in zip(unmeasured, costs, strict=True)]
    plan = plan_pass(group, Hardware((Node(64, 8, 0),)), 1000, dict(zip(["s0", "s1", "s2"], left, strict=True)))
    assert [pool.replicas for pool in plan.pools] == replicas


def test_what_runs_in_the_decoder_joins_the_first_pass_and_takes_no_core_from_a_model():
    large, light = ReplicaResources(memory_bytes=5 * GIB), ReplicaResources(in_decoder=True)
    assert turns([large, large, light], LAPTOP) == [["s2", "s0"], ["s1"]]
    assert turns([light], LAPTOP) == [["s0"]]
    assert plan_pass(stages(light, ReplicaResources()), LAPTOP, units=100).pools[1].replicas == 2


def test_no_more_replicas_start_than_there_are_units():
    assert plan_pass(stages(ReplicaResources(gpus=1)), Hardware((Node(64, 8, 0),)), units=2).pools[0].replicas == 2


@pytest.mark.parametrize("cpus", [1, 2, 4, 64])
@pytest.mark.parametrize("count", [1, 3, 7])
def test_two_jobs_together_still_leave_room_to_decode(cpus, count):
    plan = plan_pass(stages(*[ReplicaResources()] * count), Hardware((Node(cpus, 0, 0),)), units=1000)
    assert 2 * sum(pool.replicas * pool.cpus for pool in plan.pools) + plan.decoder_cpus <= cpus


def test_where_gpus_come_and_go_each_model_has_them_all_in_its_turn():
    cluster = Hardware((Node(0, 0, 0), Node(16, 2, 0)), can_grow=True)
    assert turns(
        [ReplicaResources(gpus=1), ReplicaResources(), ReplicaResources(gpus=1, replicas=5), ReplicaResources()],
        cluster,
    ) == [
        ["s0"],
        ["s1", "s3"],
        ["s2"],
    ]
    [pool] = plan_pass(stages(ReplicaResources(gpus=1, replicas=5)), cluster, units=1000).pools
    assert (pool.replicas, pool.most) == (2, 5)


def test_a_pass_that_follows_the_cluster_starts_one_decoder_a_cpu_however_small_it_begins():
    first_node = Hardware((Node(0, 0, 0), Node(2, 1, 0)), can_grow=True, autoscales=True)
    assert plan_pass(stages(ReplicaResources(gpus=1)), first_node, units=1000).decoder_cpus == 1
