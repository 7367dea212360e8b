from langview.config import load_settings, parse_assignments
from langview.models.selector.spec import search_space
from langview.training.search import Interval, Space, Trial, grid, propose


def space_of(*assignments, has_poses=True):
    return search_space(load_settings("cpu", parse_assignments(assignments)), has_poses=has_poses)


def test_the_default_grid_tries_no_pose_loss_once_and_every_bin_size_with_each_other_weight():
    points = grid(space_of())
    assert len(points) == 1 + 5 * 3
    assert sum(point["pose_weight"] == 0 for point in points) == 1
    assert {"pose_bin_degrees": 30, "pose_weight": 0.5} in points


def test_a_part_of_the_grid_spans_it_and_is_the_start_of_the_whole():
    part = grid(space_of(), 4)
    assert part == grid(space_of())[:4]
    assert {point["pose_weight"] for point in part} == {0, 0.1, 0.5, 1}
    assert len({point["pose_bin_degrees"] for point in part}) == 4


def test_keys_join_the_default_ones_and_null_takes_one_out():
    space = space_of("sweep.space.train.encoder.size=[112, 224]", "sweep.space.pose_bin_degrees=null")
    assert space.values == {"pose_weight": [0, 0.1, 0.5, 1], "encoder.size": [112, 224]}
    ranged = space_of("sweep.search=optuna", "sweep.space.batch_size={low: 8, high: 64, log: true}")
    assert ranged.values["batch_size"] == Interval(8, 64, log=True, whole=True)


def test_without_poses_the_pose_settings_are_not_searched():
    assert len(grid(space_of("sweep.space.dropout=[0, 0.2]", has_poses=False))) == 2


def search(space, count, metric):
    trials = []
    while len(trials) < count and (point := propose(space, trials, seed=0)) is not None:
        trials.append(Trial(point=point, status="finished", metrics=[metric(point)]))
    return [trial.point for trial in trials]


def test_optuna_closes_in_on_a_peak():
    points = search(Space({"x": Interval(0, 100)}, str), 30, lambda point: -abs(point["x"] - 80))
    assert sorted(abs(point["x"] - 80) for point in points[15:])[7] < 15  # the median of random points is 30


def test_optuna_repeats_no_point_and_ends_when_all_are_tried():
    points = search(Space({"x": [1, 2, 3], "y": ["a", None]}, str), 10, lambda point: point["x"])
    assert len(points) == len({str(point) for point in points}) == 6
