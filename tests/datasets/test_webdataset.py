import gzip
import io
import json
import pickle
import tarfile

import av
import pytest

import langview
from langview.errors import InputError
from langview.video.frames import read_frames
from tests.support import standin
from tests.support.datasets import write_frames
from tests.support.videos import frame_number, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Gives 2 s of video whose frames count from a number."""
    folder = tmp_path_factory.mktemp("videos")

    def video(first):
        if not (path := folder / f"{first}.mp4").exists():
            write_video(path, first=first)
        return path.read_bytes()

    return video


def write_shard(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def sample(video, key, first):
    return {f"{key}.front.mp4": video(first), f"{key}.Wrist.MP4": video(first + 50), f"{key}.txt": b"Pick it up\n"}


def narrations(take):
    return [(clip.span, clip.narrations) for clip in take.clips]


def test_each_sample_is_a_take_whose_videos_are_read_in_place(project, video):
    timed = {"narrations": [{"start": 0.5, "end": 1, "text": "Grip"}], "split": "validation"}
    write_shard(
        project.source / "data/train-000000.tar",
        sample(video, "./a.b/e0", 100)
        | {"__meta__/x.mp4": video(0), "README": b"no field"}
        | {"e1.mp4": video(200), "e1.json": timed}
        | {
            "e2.top.mp4": video(300),
            "e2.json": {"Caption": ["Lift", "Raise"]},
            "e2.steps.csv": b"start,end,text\n0,1,Up",
        },
    )
    result, takes = project.import_(), project.takes

    assert (result.layout, result.problems) == ("WebDataset", 0)
    assert {name: [view.name for view in take.views] for name, take in takes.items()} == {
        "a.b/e0": ["front", "wrist"],
        "e1": ["video"],
        "e2": ["top"],
    }
    assert narrations(takes["a.b/e0"]) == [((0, 2), ("Pick it up",))]
    assert narrations(takes["e1"]) == [((0.5, 1), ("Grip",))]
    assert narrations(takes["e2"]) == [((0, 2), ("Lift", "Raise"))]
    assert (takes["e1"].clips[0].split, takes["e2"].clips[0].split, takes["e2"].steps[0].text) == ("val", "train", "Up")
    for decoder in ("pyav", "decord"):
        frames = read_frames(takes["a.b/e0"].views[1], [0, 1.95], (128, 96), decoder)
        assert list(map(frame_number, frames)) == [150, 169]
    assert [path.name for path in project.source.rglob("*") if path.is_file()] == ["train-000000.tar"]


def test_shards_that_are_all_named_train_are_split_by_import(project, video):
    for number in range(5):
        cue = {f"e{number}.srt": b"1\n00:00:00,500 --> 00:00:01,000\nGrip\n"}
        write_shard(project.source / f"train-{number}.tar", {f"e{number}.mp4": video(100 + 50 * number)} | cue)
    assert project.import_().splits == {"train": 3, "val": 1, "test": 1}
    assert narrations(project.takes["e0"]) == [((0.5, 1), ("Grip",))]


def test_a_shard_and_frames_are_labelled_reported_and_cut_to_video_but_to_no_timeline(project, video, tmp_path):
    shard = write_shard(project.source / "s.tar", sample(video, "e0", 100))
    for first, view in [(300, "a"), (400, "b")]:
        write_frames(tmp_path / "e1" / view, [f"{number}.png" for number in range(20)], first)
    (tmp_path / "e1/narrations.csv").write_text("start,end,text\n0,2,Stir")
    project.import_()
    project.import_(tmp_path / "e1", fps=10)
    assert langview.label(project.work, config=standin.config()).problems == 0
    assert langview.report(project.work).shown == 2

    for take, source, firsts in [("e0", shard, (100, 150)), ("e1", tmp_path / "e1", (300, 400))]:
        (out := tmp_path / f"{take}.mp4").touch()
        langview.cut(source, out, config=standin.config(), overrides={"import.fps": 10})
        with av.open(out) as cut:
            numbers = [frame_number(frame.to_ndarray(format="rgb24")) for frame in cut.decode(video=0)]
        assert numbers in [list(range(first, first + 20)) for first in firsts]
        with pytest.raises(InputError, match="a timeline cannot point"):
            langview.cut(source, tmp_path / "cut.otio", config=standin.config(), overrides={"import.fps": 10})


def test_one_shard_or_a_range_of_them_may_be_the_source(project, video):
    for number in (8, 9, 10):
        write_shard(project.source / f"s-{number:03}.tar", sample(video, f"e{number}", 100 * (number - 7)))
    assert project.import_(project.source / "s-008.tar").takes == 1
    result = project.import_(project.source / "s-{009..011}.tar")
    assert (result.takes, set(project.takes)) == (2, {"e8", "e9", "e10"})
    assert "s-011.tar: the file is not there" in result.set_aside[0].reason
    with pytest.raises(InputError, match="braces must name from 1 to 1,000,000"):
        project.import_(project.source / "s-{0..99999999999}.tar")


def test_keys_that_recur_are_told_apart_and_scattered_members_are_gathered(project, video):
    write_shard(project.source / "a.tar", sample(video, "e0", 100))
    write_shard(
        project.source / "b.tar",
        sorted((sample(video, "e0", 200) | sample(video, "e1", 300)).items(), key=lambda item: item[0][3:]),
    )
    project.import_()
    assert {name: len(take.views) for name, take in project.takes.items()} == {"a/e0": 2, "b/e0": 2, "e1": 2}


@pytest.mark.parametrize("damage", ["cut in a video", "cut between members", "bad header", "zeroed header"])
def test_a_damaged_shard_is_named_keeps_its_whole_samples_and_loses_none_to_prune(project, video, damage):
    write_shard(project.source / "s-0.tar", sample(video, "good", 100))
    shard = write_shard(project.source / "s-1.tar", sample(video, "before", 200) | sample(video, "after", 300))
    project.import_()
    with tarfile.open(shard) as tar:
        at, data = tar.getmember("after.Wrist.MP4").offset, shard.read_bytes()
    damaged = {"cut in a video": data[: at + 900], "cut between members": data[:at]}
    shard.write_bytes(damaged.get(damage) or data[:at] + (b"?" if "bad" in damage else b"\0") * 512 + data[at + 512 :])

    result = project.import_(prune=True)
    assert (result.takes, result.removed, set(project.takes)) == (2, 0, {"good", "before", "after"})
    assert "s-1.tar: the shard is damaged or cut short" in project.problems["s-1.tar", None]


def test_a_broken_sample_is_named_and_the_rest_finish(project, video):
    members = [*sample(video, "good", 100).items(), ("json.mp4", video(200)), ("json.json", b"{oops")]
    members += [("twice.mp4", video(300)), ("twice.MP4", video(300)), ("junk.mp4", b"junk"), ("bare.txt", b"Hi")]
    write_shard(project.source / "s.tar", members)
    (project.source / "t.tar").write_bytes(b"no tar" * 200)
    project.import_()
    assert list(project.takes) == ["good"]
    causes = {"json": "not valid JSON", "twice": "mp4 twice", "junk": "is no video", "bare": "has no video"}
    for (take, _), reason in project.problems.items():
        assert (causes | {"t.tar": "is no tar file"})[take] in reason
    assert len(project.problems) == 5


def test_a_compressed_shard_is_refused_with_the_remedy(project, video, tmp_path):
    plain = write_shard(tmp_path / "s.tar", sample(video, "e0", 100))
    (project.source / "s.tar.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with pytest.raises(InputError, match=r"s\.tar\.gz: a compressed shard .* `gunzip`"):
        project.import_()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_pickle_is_loaded_no_link_followed_and_no_key_is_a_path(project, video, tmp_path):
    write_video(tmp_path / "private.mp4")
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    members = sample(video, "../../up", 100) | {f"../../up.{kind}": trap for kind in ("pkl", "pyd", "pth", "npy")}
    shard = write_shard(project.source / "s.tar", members | sample(video, f"{tmp_path}/root", 200))
    with tarfile.open(shard, "a") as tar:
        link = tarfile.TarInfo("link.mp4")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.mp4")
        tar.addfile(link)
    project.import_()
    assert set(project.takes) == {"up", f"{str(tmp_path)[1:]}/root"}
    assert all(view.uri.startswith(f"{shard}#") for take in project.takes.values() for view in take.views)
    assert {path.name for path in tmp_path.iterdir()} == {"footage", "work", "private.mp4"}


def test_the_narration_may_be_under_a_key_that_the_user_names(project, video):
    write_shard(project.source / "s.tar", {"e0.mp4": video(100), "e0.json": {"task": "Tidy", "goal": "Fold the towel"}})
    project.import_(options={"text": "goal"})
    assert narrations(project.takes["e0"]) == [((0, 2), ("Fold the towel",))]


def test_a_backup_beside_takes_does_not_make_them_shards(project, video):
    write_video(project.source / "soup/left.mp4")
    write_shard(project.source / "backup-2000.tar", {"soup/left.mp4": video(100)})
    assert project.import_().layout == "folder"
