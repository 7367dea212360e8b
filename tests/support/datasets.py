"""Miniature Ego-Exo4D and LEMMA trees, with the oddities of the real ones. All content is made up."""

import json
import pickle

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support.videos import numbered_frame, write_video

RIG = {
    "cam01": (Rotation.from_euler("xyz", [100, 10, 40], degrees=True), np.array([2.0, -1.0, 1.5])),
    "gp02": (Rotation.from_euler("xyz", [-80, 20, 170], degrees=True), np.array([-1.0, 2.5, 1.0])),
    "cam03": (Rotation.from_euler("xyz", [70, -35, -100], degrees=True), np.array([0.5, 3.0, 2.2])),
}
"""Each camera's rotation and position, camera-to-world."""


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_frames(folder, names, first=0):
    """Each picture shows its place among `names`. None leaves a place empty."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names, first):
        if name:
            Image.fromarray(numbered_frame(number)).save(folder / name)


def world_to_camera(name):
    rotation, position = RIG[name]
    return np.linalg.inv(np.vstack([np.column_stack([rotation.as_matrix(), position]), [0, 0, 0, 1]]))[:3]


def write_gopro_calibs(path, qualities):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = [f"t{axis}_world_cam" for axis in "xyz"] + [f"q{axis}_world_cam" for axis in "xyzw"]
    rows = [
        [f" {name}", "graph", *RIG[name][1], *RIG[name][0].as_quat(), quality] for name, quality in qualities.items()
    ]
    path.write_text(
        "".join(",".join(map(str, row)) + "\n" for row in [["cam_uid", "graph_uid", *columns, "quality"], *rows])
    )


def aria_at(frame):
    """The glasses keep the world's axes, and move a centimetre a frame."""
    return np.column_stack([np.eye(3), [frame / 100, 0, 0]]).tolist()


def write_ego_exo4d(root):
    """Three takes of 6 s on disk, one listed but not downloaded, and one annotated but not listed."""
    cameras = {
        "cooking_1": {"aria01": True, "cam01": False, "gp02": False, "cam03": False},
        "bike_2": {"aria04": True, "cam01": False, "gp02": False, "gp05": True},
        "music_3": {"aria01": True, "cam01": False, "gp02": False, "cam03": False},
        "absent_4": {"aria01": True, "cam01": False},
    }
    sizes = {"cooking_1": ["downscaled/448/", ""], "bike_2": ["downscaled/448/"], "music_3": [""], "absent_4": []}
    index = []
    for number, (name, worn) in enumerate(cameras.items()):
        videos = {"collage": {"0": {"relative_path": "ego_preview.mp4"}}, "best_exo": {"0": {"relative_path": None}}}
        for place, camera in enumerate(worn):
            stream, file = ("rgb", f"{camera}_214-1.mp4") if "aria" in camera else ("0", f"{camera}.mp4")
            videos[camera] = (
                {"slam-left": {"relative_path": "frame_aligned_videos/slam.mp4"}} if "aria" in camera else {}
            )
            videos[camera][stream] = {"relative_path": f"frame_aligned_videos/{file}"}
            for size in sizes[name] * ((name, camera) != ("music_3", "cam03")):
                path = root / f"takes/{name}/frame_aligned_videos/{size}{file}"
                write_video(path, 6, size=(64, 48) if size else (128, 96), first=1000 * place + 100 * number)
        listed = [{"cam_id": camera, "is_ego": is_ego} for camera, is_ego in worn.items()]
        entry = {"take_name": name, "take_uid": f"uid-{name}", "root_dir": f"takes/{name}", "duration_sec": 6.0}
        index.append(
            entry
            | {"best_exo": None if number else "gp02", "capture": {"cameras": listed}, "frame_aligned_videos": videos}
        )
    write_json(root / "takes.json", index)
    _write_annotations(root / "annotations")
    write_gopro_calibs(root / "takes/cooking_1/trajectory/gopro_calibs.csv", {"gp02": 1, "cam03": 0})
    write_gopro_calibs(root / "takes/music_3/trajectory/gopro_calibs.csv", {"cam01": 1, "gp02": 1.0})
    return root


def _write_annotations(folder):
    def said(time, text, **fields):
        return {
            "text": text,
            "timestamp": time,
            "subject": "C",
            "ego_visible": True,
            "unsure": False,
            "best_exo": None,
        } | fields

    def passes(*descriptions):
        return [{"rejected": False, "descriptions": list(descriptions)}]

    cooking = [
        *passes(
            said(
                3.0, "The man X hands C's knife\nto woman Y.", subject="O", best_exo={"cam_id": "gp02"}, ego_visible="0"
            ),
            said(1.0, "C cuts an onion. ", best_exo={"cam_id": "cam01"}),
        ),
        {"rejected": "0", "descriptions": [said(1.0, "C slices.", unsure="1"), said(5.0, "Y thanks man X.")]},
        {"rejected": "1", "descriptions": [said(2.0, "Nonsense.")]},
        {"rejected": True, "descriptions": [said(4.0, "More nonsense.")]},
    ]
    spare = {"text": "O lifts the wheel for C.", "timestamp": 1.0, "narration_subject": "O", "ego_visible": "1"}
    train = {"uid-cooking_1": cooking, "uid-absent_4": passes(said(0, "C runs."), said(2, "C stops."))}
    val = {
        "uid-bike_2": passes(spare, said(3.0, "C tightens the C clamp."), said(5.0, "C spins the wheel.")),
        "uid-music_3": passes(said(2.0, "C plays a C major chord."), said(4.0, "C turns the page.")),
        "uid-unlisted": passes(said(1.0, "C waits.")),
    }
    write_json(folder / "atomic_descriptions_train.json", {"annotations": train})
    write_json(folder / "atomic_descriptions_val.json", {"annotations": val})
    splits = {"uid-cooking_1": "train", "uid-bike_2": "val", "uid-music_3": "test", "uid-absent_4": "train"}
    write_json(folder / "splits.json", {"take_uid_to_split": splits})
    segment = {"start_time": 0.5, "end_time": 4.0, "step_name": "Cut the onion", "step_description": "Cut it finely"}
    write_json(folder / "keystep_train.json", {"annotations": {"uid-cooking_1": {"segments": [segment]}}})

    cameras_first = {
        "metadata": {"take_name": "cooking_1"},
        "aria01": {"camera_extrinsics": {str(frame): aria_at(frame) for frame in range(100) if frame != 30}},
        "cam01": {"camera_extrinsics": world_to_camera("cam01").tolist()},
    }
    fixed = {"gp02": {"camera_extrinsics": world_to_camera("gp02").tolist()}}
    frames_first = {str(frame): {"aria04": {"camera_extrinsics": aria_at(frame)}} | fixed for frame in range(0, 180, 3)}
    write_json(folder / "ego_pose/train/camera_pose/uid-cooking_1.json", cameras_first)
    write_json(folder / "ego_pose/val/camera_pose/uid-bike_2.json", frames_first)


def write_lemma(root):
    """Videos of 48 frames: one with two people, one with one, and one that is not downloaded."""
    actions = ["null$", "get$0@cup:1@table", "pour$0@water|juice:1@cup", "sit$"]
    timelines = {
        ("k1-juice", "P1"): [[1]] * 12 + [[0]] * 12 + [[1, 2]] * 12 + [[2, 1]] * 6 + [[3]] * 6,
        ("k1-juice", "P2"): [[0]] * 24 + [[2]] * 24,
        ("l2-plant", "P1"): [[1]] * 24 + [[2]] * 24,
        ("l3-absent", "P1"): [[1]] * 48,
    }
    rows = {"fpv": [], "tpv": []}
    for place, ((video, person), timeline) in enumerate(timelines.items()):
        for kind, name, view in (("fpv", f"{video}|{person}", f"fpv{person[1]}"), ("tpv", video, "master")):
            for frame, indices in enumerate(timeline):
                path = f"{video}/{view}/img_{frame + 1:05}.jpg"
                rows[kind].append([name, frame, person, [], [f"/data/theirs/{path}"], [0, 0, 1, 1], [], [], indices])
                if video != "l3-absent" and not (root / "videos" / path).exists():
                    (root / "videos" / path).parent.mkdir(parents=True, exist_ok=True)
                    number = frame + 100 * place + 1000 * (kind == "tpv")
                    Image.fromarray(numbered_frame(number)).save(root / "videos" / path)
    (root / "annotations/full").mkdir(parents=True)
    for kind, table in rows.items():
        (root / f"annotations/full/rec_{kind}_frames.p").write_bytes(pickle.dumps(table))
    write_json(root / "metadata/all_hois.json", actions)
    for split, videos in {"train": ["k1-juice"], "val": ["l2-plant"], "test": ["l3-absent"]}.items():
        write_json(root / f"annotations/splits/all_{split}.json", videos)
    return root
