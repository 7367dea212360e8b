import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from langview.datasets.readers.calibration import (
    inverted,
    parse_matrix,
    read_cameras,
    read_gopro_calibration,
    read_toml_calibration,
)
from langview.errors import InputError
from langview.io import Location
from langview.models.selector.pose import pose_targets
from tests.support.datasets import RIG, world_to_camera, write_gopro_calibs, write_json
from tests.support.videos import write_take


def toml_table(header, name, *, matrix=False, **fields):
    pose = world_to_camera(name)
    rotation = pose[:, :3] if matrix else Rotation.from_matrix(pose[:, :3]).as_rotvec()
    fields |= {"rotation": rotation.tolist(), "translation": pose[:, 3].tolist()}
    return f"[{header}]\n" + "".join(
        f"{key.removesuffix('_')} = {json.dumps(value)}\n" for key, value in fields.items()
    )


def test_one_rig_gives_the_same_pose_targets_in_every_format(project):
    takes = {
        name: write_take(project.source / name, views=RIG, clips=1)
        for name in ("json", "4x4", "csv", "vector", "matrix")
    }
    write_json(
        takes["json"] / "cameras.json", {name: {"world_to_camera": world_to_camera(name).tolist()} for name in RIG}
    )
    square = {name: np.linalg.inv([*world_to_camera(name), [0, 0, 0, 1]]).tolist() for name in RIG}
    write_json(takes["4x4"] / "cameras.json", {name: {"camera_to_world": rows} for name, rows in square.items()})
    write_gopro_calibs(takes["csv"] / "gopro_calibs.csv", dict.fromkeys(RIG, 1))
    anipose = [toml_table(f"cam_{index}", name, name_=name) for index, name in enumerate(RIG)]
    (takes["vector"] / "calibration.toml").write_text("".join(anipose) + "[metadata]\nerror = 0.1\n")
    caliscope = [toml_table(f"cameras.{name[-1]}", name, matrix=True, cam_id=int(name[-1])) for name in RIG]
    (takes["matrix"] / "camera_array.toml").write_text("".join(caliscope), "utf-8-sig", newline="\r\n")
    project.import_()

    def targets(take):
        views = {view.name: view for view in take.views}
        return pose_targets(np.array([views[name].world_to_camera(0.5) for name in RIG]), 30)

    (rotation, here), (_, there), _ = RIG.values()
    for take in project.takes.values():
        np.testing.assert_array_equal(targets(take).bins, targets(project.takes["json"]).bins)
        np.testing.assert_allclose(targets(take).displacement[0, 1], rotation.inv().apply(there - here))


@pytest.mark.parametrize(
    ("names", "views", "expected"),
    [
        (["A", "B"], ["trial-camB", "trial-camA"], ["gp02", "cam01"]),
        (["int_cam01_img", "int_cam02_img"], ["cam02"], ["gp02"]),
        (["1", "2"], ["cam_1", "cam_2"], ["cam01", "gp02"]),
        (["left", "right"], ["front", "back"], []),
    ],
)
def test_toml_cameras_are_matched_by_name_or_number_and_never_by_position(tmp_path, names, views, expected):
    tables = [
        toml_table(f"cam_{i}", camera, name_=name) for i, (camera, name) in enumerate(zip(RIG, names, strict=False))
    ]
    (tmp_path / "a.toml").write_text("".join(tables))
    found = read_toml_calibration(Location.of(tmp_path / "a.toml"), views)
    assert list(found) == views[: len(expected)]
    for matrix, camera in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(matrix, world_to_camera(camera), atol=1e-9)


def test_a_real_gopro_calibration_puts_the_camera_where_it_says(sample_data):
    (name, matrix), *_ = read_gopro_calibration(Location.of(sample_data / "aria/gopro_calibs.csv")).items()
    assert name == "cam01"
    np.testing.assert_allclose(matrix @ [1.691723, 0.545741, -0.116511, 1], 0, atol=1e-9)


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-1e4, 1e4)] * 3), st.integers(2, 8))
def test_any_pose_is_accepted_however_it_was_rounded_and_inverts(turn, place, decimals):
    pose = np.column_stack([Rotation.from_rotvec(turn).as_matrix(), place])
    np.testing.assert_allclose(parse_matrix(pose.round(decimals).tolist()), pose, atol=0.005)
    np.testing.assert_allclose(inverted(pose) @ [*place, 1], 0, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"offset": 1,5}}', "line 1: this is not valid JSON"),
        ('{"a": {"ofset": 1}}', "unknown key `ofset`. The nearest is `offset`"),
        ('{"a": {"offset": NaN}}', "view `a`: `offset`"),
        ('{"a": {"ego": "maybe"}}', "neither true nor false"),
        ('{"a": {}, "a": {}}', "'a' is given twice"),
        ('{"a": {"world_to_camera": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}}', "not a 3 x 4 or 4 x 4 matrix"),
        ('{"a": {"world_to_camera": [[900, 0, 640, 0], [0, 900, 360, 0], [0, 0, 1, 0]]}}', "include the lens"),
        ('{"a": {"world_to_camera": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [4, 5, 6, 1]]}}', "by columns"),
        ('["a"]', "should map each view"),
    ],
)
def test_a_wrong_camera_file_is_named_with_the_cause(tmp_path, text, message):
    (tmp_path / "cameras.json").write_text(text)
    with pytest.raises(InputError, match=rf"cameras\.json.*{message}"):
        read_cameras(Location.of(tmp_path / "cameras.json"))


def test_comments_and_last_commas_may_be_typed_into_a_camera_file(tmp_path):
    (tmp_path / "cameras.json").write_text('// my rig\n{"a//,}": {"Offset": -1.5, /* checked */ "note": "#1",},\n}')
    ((name, camera),) = read_cameras(Location.of(tmp_path / "cameras.json")).items()
    assert (name, camera.world_to_camera, camera.ego, camera.offset) == ("a//,}", None, False, -1.5)


def test_a_camera_that_is_no_view_is_named(project):
    write_json(write_take(project.source / "a") / "cameras.json", {"lfet": {"offset": 1}})
    project.import_()
    assert "`lfet` is not a view. The views are left, right." in project.problems["a", None]
