"""Storage on a real S3 server."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from langview.errors import InputError, StorageError
from langview.io import Location
from langview.video.frames import read_frames
from langview.workspace.outputs import Outputs, Part
from langview.workspace.packs import place_of
from tests.support.gateway import FAULTS
from tests.support.program import langview
from tests.support.videos import frame_number, view_of, write_take, write_video
from tests.workspace.test_take_files import written_at_once

pytestmark = pytest.mark.cluster


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    return Location.of(tmp_path) if request.param == "disk" else request.getfixturevalue("prefix")


def names(folder):
    return [(entry.location.name, entry.is_dir) for entry in folder.entries()]


def test_jobs_that_pack_takes_in_a_bucket_at_once_lose_nothing(prefix):
    found, expected = written_at_once(prefix / "labels")
    assert found == expected


def test_a_folder_lists_what_was_written_under_any_name(folder):
    odd = "Käse + 100% [raw]*#?.csv"
    for name in (f"take/{odd}", "take/deep/x", "take/.hidden", "take 2/y"):
        (folder / name).write_bytes(name.encode())

    assert names(folder / "take") == [(odd, False), ("deep", True)]
    assert (folder / "take" / odd).read_bytes() == f"take/{odd}".encode()
    assert names(folder / "tak") == names(folder / "take" / odd) == []
    assert ((folder / "take").is_dir(), (folder / "take").is_file(), (folder / "tak").exists()) == (True, False, False)


def test_deleting_a_folder_spares_those_whose_names_begin_alike(folder):
    for name in ("run/a", "run/deep/b", "run2/a", "run.json"):
        (folder / name).write_bytes(b"x")

    (folder / "run").delete_tree()
    (folder / "absent").delete()

    assert list(folder.walk()) == [folder / "run.json", folder / "run2/a"]


def test_reading_by_ranges_gives_the_bytes_of_the_file(folder, tmp_path):
    data, file = os.urandom(5 << 20), folder / "video.mp4"
    with file.staged() as scratch:
        scratch.write_bytes(data)
    (tmp_path / "copy").write_bytes(data)

    with file.open() as stream:
        stream.seek(-10, os.SEEK_END)
        assert stream.read(100) == data[-10:]
        stream.seek(3)
        assert stream.read() == data[3:]
    assert file.read_range(len(data), len(data) + 5) == b""
    assert file.fingerprint() == Location.of(tmp_path / "copy").fingerprint()
    with pytest.raises(FileNotFoundError):
        (folder / "absent").open()


def test_of_several_writers_that_create_one_file_all_learn_the_same_winner(folder):
    with ThreadPoolExecutor(8) as threads:
        winners = set(threads.map((folder / "frozen.json").create, [bytes([number]) for number in range(8)]))

    assert winners == {(folder / "frozen.json").read_bytes()}


def test_a_store_without_conditional_writes_still_keeps_the_first_content(prefix, gateway):
    puts = iter([501, None, 501])
    gateway.fault = lambda method, path: next(puts) if method == "PUT" else None

    assert [(prefix / "a").create(data) for data in (b"first", b"second")] == [b"first", b"first"]


def test_a_folder_of_more_files_than_one_listing_holds_is_listed_whole(prefix):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: (prefix / f"{number:04d}").write_bytes(b""), range(1010)))

    assert names(prefix) == [(f"{number:04d}", False) for number in range(1010)]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_operation_outlasts_a_passing_fault(prefix, gateway, fault):
    def after_faults(action):
        faults = iter([fault] * 2)
        gateway.fault = lambda method, path: next(faults, None)
        return action()

    data = os.urandom(1000)
    assert after_faults(lambda: (prefix / "a").create(data)) == data
    assert after_faults((prefix / "a").read_bytes) == data
    assert after_faults(lambda: (prefix / "a").read_range(10, 900)) == data[10:900]
    assert after_faults((prefix / "a").exists)
    assert after_faults(lambda: names(prefix)) == [("a", False)]


def test_a_store_that_stays_down_is_an_error_and_never_an_empty_folder(prefix, gateway, monkeypatch):
    monkeypatch.setenv("LANGVIEW_STORE_PATIENCE_SECONDS", "0")
    gateway.fault = lambda method, path: "busy"

    for action in (prefix.entries, prefix.exists, (prefix / "a").read_bytes):
        with pytest.raises(StorageError, match=prefix.uri):
            action()


def test_a_request_that_can_never_succeed_is_not_repeated(prefix, gateway):
    gateway.fault = lambda method, path: 400 if method == "PUT" else None

    with pytest.raises(StorageError):
        (prefix / "a").write_bytes(b"x")
    assert gateway.faults[400] == 1


def test_a_misspelt_bucket_is_refused_and_not_made(prefix, tmp_path):
    done = langview("import", write_take(tmp_path / "take"), "s3://langveiw/work", status=2)

    assert "there is no bucket 'langveiw'" in done.stderr
    assert not Location.of("s3://langveiw").exists()
    with pytest.raises(InputError, match="the bucket's name is missing"):
        Location.of("s3://")


def test_an_address_that_went_through_pathlib_still_means_the_bucket(prefix):
    Location.of(Path(prefix.uri) / "a").write_bytes(b"x")

    assert (prefix / "a").read_bytes() == b"x"


def test_wrong_keys_get_one_line_that_does_not_hold_them(prefix, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")

    (line,) = langview("status", prefix, status=1).stderr.splitlines()

    assert "the store refuses access" in line
    assert "made-up-secret" not in line


def test_a_video_in_the_bucket_gives_its_frames_and_is_read_only_where_they_are(prefix, gateway, tmp_path):
    # Every frame is a picture of its own, which makes the file large.
    local = write_video(tmp_path / "cam.avi", seconds=120, fps=10, size=(160, 120), codec="rawvideo")
    Location.of(local).copy_to(prefix / "cam.avi")
    view, size = view_of(prefix / "cam.avi"), local.stat().st_size
    gateway.bytes_read.clear()

    def numbers(first, last):
        return [frame_number(frame) for frame in read_frames(view, np.arange(first, last) + 0.01, (32, 32))]

    assert numbers(60, 63) == [600, 610, 620]
    assert gateway.bytes_read.total() < size / 8
    gateway.bytes_read.clear()
    for window in range(0, 120, 30):
        assert numbers(window, window + 30) == list(range(10 * window, 10 * window + 300, 10))
    print(f"\nfour units fetch {gateway.bytes_read.total() / size:.2f} times the file's {size >> 20} MiB")
    assert gateway.bytes_read.total() < 1.5 * size


def test_the_outputs_of_short_episodes_share_an_object(prefix, tmp_path):
    outputs, view = Outputs(prefix / "key"), view_of(write_video(tmp_path / "a.mp4"))
    views = [view.model_copy(update={"offset": tenths / 10}) for tenths in range(5)]
    parts = [Part(outputs.part(each.key, 0, "a"), {(0, 1, ""): each.key.encode()}, place_of(each)) for each in views]
    outputs.write_together(parts)
    assert [outputs.read(each) for each in views] == [part.answers for part in parts]
    assert len(list(prefix.walk())) == 1
