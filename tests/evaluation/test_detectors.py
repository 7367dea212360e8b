"""The detector baselines: their measures, the real detectors of the `cpu` preset, and the code for the others."""

import av
import numpy as np
import psutil
import pytest
from PIL import ImageFilter

import langview
from langview.evaluation.detectors import measures
from langview.evaluation.detectors.measures import Boxes
from langview.evaluation.methods import baseline_rankings, chosen_views, read_sources
from langview.metrics import resources
from langview.records import Clip, Take
from tests.support import standin
from tests.support.here import without_models, without_ray
from tests.support.resources import need_resources
from tests.support.videos import view_of
from tests.support.workspaces import workspace_of


def boxes(*rows):
    return Boxes(np.array(rows)[:, :4], np.array(rows)[:, 4])


def person(**joints):
    found = np.full((1, 17, 2), np.nan)
    for name, place in joints.items():
        found[0, {"nose": 0, "wrist": 9, "other_wrist": 10, "ankle": 16}[name]] = place
    return found


def test_hand_object_counts_two_hands_and_what_each_touches():
    hands = boxes([0, 0, 0.2, 0.2, 0.8], [0.5, 0.5, 0.6, 0.6, 0.6], [0.9, 0.9, 1, 1, 0.3])
    things = boxes([0.1, 0.1, 0.3, 0.3, 0.4], [0, 0, 0.1, 0.1, 0.2], [0.8, 0.8, 1, 1, 0.9])
    assert measures.hand_object(hands, things) == pytest.approx((0.8 + 0.4 + 0.6 + 0) / 4)
    assert measures.hand_object(Boxes.none(), things) == 0
    seen = person(wrist=(0.1, 0.1), other_wrist=(0.4, 0.8))
    assert measures.with_wrists(hands.surest(1), seen).confidence.tolist() == [0.8, 0.1]


def test_only_joints_within_the_frame_count():
    people = np.vstack([person(nose=(0.2, 0.1), wrist=(0.7, 0.5), ankle=(0.3, 1.4)), person(nose=(0.9, 0.9))])
    assert (measures.joint_count(people), measures.body_area(people)) == pytest.approx((2, 0.5 * 0.4))
    assert (measures.joint_count(people[:0]), measures.body_area(people[:0])) == (0, 0)


def test_the_border_is_a_sixteenth_of_each_side():
    mask = np.zeros((16, 32), bool)
    mask[:4, :4] = True
    assert measures.foreground(mask) == (16 / 512, 10 / 512)


def still_video(path, picture):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 2, {"preset": "ultrafast", "crf": "15"})
        stream.width, stream.height = picture.size
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return view_of(path)


@pytest.mark.slow
def test_each_real_detector_ranks_a_person_above_an_empty_or_blocked_view(sample_data, tmp_path, monkeypatch):
    without_ray(monkeypatch)
    need_resources(resources.find_mediapipe)
    with av.open(str(sample_data / "footage" / "balance" / "cam01.mp4")) as container:
        whole = next(container.decode(video=0)).to_image().resize((270, 480))
    blocked = whole.copy()
    blocked.paste(whole.filter(ImageFilter.GaussianBlur(60)).point(lambda value: value // 3).crop((0, 0, 270, 400)))
    pictures = {"empty": whole.crop((0, 340, 270, 480)), "blocked": blocked, "person": whole}
    views = [still_video(tmp_path / f"{name}.mp4", picture) for name, picture in pictures.items()]
    take = Take(name="a", views=views, clips=[Clip(start=0, end=1, narrations=["She holds a cup."], split="test")])
    workspace = workspace_of(tmp_path / "work", take)
    config = standin.config() | {"evaluate": {"judge": "standin", "metrics": "cider_paper", "vocabulary": "cup, chair"}}

    table = langview.evaluate(workspace.root, config=config)

    running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    assert not any("mediapipe_program" in " ".join(child.cmdline()) for child in running)
    rankings = baseline_rankings(workspace, take, read_sources(workspace))
    for name in ("hand_object", "body_area", "joint_count", "snap_angles"):
        (empty, hidden, shown), *_ = rankings[name].scores
        assert shown > max(empty, hidden), name
        assert chosen_views(workspace, take, name) == ["person"]
    assert table.descriptions["snap_angles"] == "google/owlvit-base-patch32 and facebook/sam2.1-hiera-tiny"

    without_models(monkeypatch)
    langview.evaluate(workspace.root, config=config, overrides={"evaluate.border_penalty": 5})
    penalised = baseline_rankings(workspace, take, read_sources(workspace))
    assert penalised["snap_angles"].scores[0, 2] < rankings["snap_angles"].scores[0, 2]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["grounding-dino", "owlv2"])
def test_the_detectors_of_the_gpu_presets_run_with_random_weights(tmp_path, family):
    from langview.evaluation.detectors import PinnedDetector
    from langview.evaluation.detectors.model import Detectors
    from langview.inference.stage import Request
    from tests.support.tiny_detectors import write_detector

    roles = {"objects": family, "masks": "sam", "pose": "vitpose"}
    pinned = {role: PinnedDetector(str(write_detector(name, tmp_path / name)), "") for role, name in roles.items()}
    frames = np.random.default_rng(0).integers(0, 255, (1, 48, 64, 3), np.uint8)
    queries = "hand_object", "body_area", "joint_count", "foreground", "border"

    (answer,) = Detectors(pinned, ("cup",) * 12, 64, "cpu").answer([Request(frames, 1.0, queries)])

    assert not isinstance(answer, Exception), answer
    assert 0 < answer["hand_object"] <= 1
    assert 0 < answer["border"] < answer["foreground"] <= 1
    assert 0 < answer["joint_count"] <= 17 and 0 < answer["body_area"] <= 1
