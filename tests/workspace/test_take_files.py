"""Tables of many takes in packs: the same as a file each, whoever else writes, and whenever a job dies."""

import contextlib
import itertools
import random
import subprocess
import sys
import uuid

import pyarrow as pa
import pytest

import langview
from langview.errors import InputError
from langview.io import Location
from langview.workspace import take_files
from langview.workspace.take_files import TakeFiles, packing
from langview.workspace.take_packs import TakePacks
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_video

MANY = 300


@pytest.fixture
def files(tmp_path):
    return TakeFiles(Location.of(tmp_path / "labels"))


def write(files, values):
    with packing(MANY):
        for take, value in values.items():
            files.write(take, pa.table({"value": [value]}))


def read(files):
    return {take: files.read(take)["value"][0].as_py() for take in files.names()}


def count(folder):
    return len(list(Location.of(folder).walk()))


def process(monkeypatch, packs):
    """Go on as the process that has this index."""
    monkeypatch.setattr(take_files, "packs_in", lambda _: packs)


@pytest.mark.parametrize("seed", range(4))
def test_any_writes_of_several_processes_read_as_a_dictionary_would(files, monkeypatch, seed):
    monkeypatch.setattr("langview.workspace.take_packs.MOST_TAKES", 8)
    generator, expected = random.Random(seed), {}
    processes, takes = [TakePacks(files.folder / "packs") for _ in range(3)], [f"a/{at}" for at in range(24)]

    def check(take):
        table = files.read(take)
        assert (table and table["value"][0].as_py(), files.has(take)) == (expected.get(take), take in expected)

    for _ in range(40):
        process(monkeypatch, generator.choice(processes))
        with packing(generator.choice([1, MANY, MANY])):
            for take in generator.choices(takes, k=generator.randint(1, 7)):
                if size := generator.choice([0, 4, 4, 4, 20_000]):
                    expected[take] = generator.randbytes(size)
                    files.write(take, pa.table({"value": [expected[take]]}))
                else:
                    expected.pop(take, None)
                    files.delete(take)
                check(take)
            assert files.names() == sorted(expected)
        process(monkeypatch, generator.choice(processes))
        for take in takes:
            check(take)
    assert read(files) == expected


def test_writing_again_and_again_leaves_no_more_files(files):
    for value in range(3):
        write(files, dict.fromkeys(map(str, range(MANY)), value))
        assert count(files.folder) == 3  # two packs, and the mark of the last change
    for take in range(20):
        files.write(str(take), pa.table({"value": [7]}))
    assert count(files.folder) == 3
    assert read(files) == {str(take): 7 if take < 20 else 2 for take in range(MANY)}


def test_moving_a_row_to_a_fuller_pack_does_not_undo_another_jobs_write(files, monkeypatch):
    write(files, {"a": 1, "b": 1})
    write_bytes, other = Location.write_bytes, TakePacks(files.folder / "packs")

    def overtaken(file, data):
        monkeypatch.setattr(Location, "write_bytes", write_bytes)
        process(monkeypatch, other)
        write(files, {"a": 2})
        write_bytes(file, data)

    descending = (uuid.UUID(int=2**128 - number) for number in itertools.count(1))
    monkeypatch.setattr("uuid.uuid4", descending.__next__)
    monkeypatch.setattr(Location, "write_bytes", overtaken)
    write(files, {"c": 3})  # its pack has the old `a`, and the later name

    assert read(files) == {"a": 2, "b": 1, "c": 3}


def test_a_job_that_dies_at_any_step_leaves_each_take_old_or_new(tmp_path, monkeypatch):
    old, new = {"a": 1, "b": 1, "c": 1}, {"b": 2, "c": 2, "d": 2}
    for steps in itertools.count():
        files = TakeFiles(Location.of(tmp_path / str(steps)))
        write(files, old)
        left = iter(range(steps))
        with monkeypatch.context() as dying, contextlib.suppress(StopIteration, RuntimeError):
            for name in ("write_bytes", "delete"):
                real = getattr(Location, name)
                dying.setattr(Location, name, lambda *given, real=real, left=left: (next(left), real(*given)))
            write(files, new)
            break
        with monkeypatch.context() as later:
            process(later, TakePacks(files.folder / "packs"))
            assert read(files) == (old | new if steps else old)
    assert steps == 3


def test_the_pack_of_a_job_that_died_does_not_hide_a_later_write(files, monkeypatch):
    running = TakePacks(files.folder / "packs")
    process(monkeypatch, running)
    assert not files.has("a")
    process(monkeypatch, TakePacks(files.folder / "packs"))
    write(files, {"a": 1})
    (files.folder / "packs/changed").delete()  # it died before it wrote this

    process(monkeypatch, running)
    files.write("a", pa.table({"value": [2]}))

    assert read(files) == {"a": 2}


def test_the_takes_of_a_deleted_folder_are_gone(files):
    write(files, {"a": 1})
    assert files.names() == ["a"]
    files.folder.delete_tree()
    assert not files.has("a")


def test_a_job_lists_a_folder_of_files_once_however_many_takes_it_writes(files, monkeypatch):
    monkeypatch.setattr(take_files, "MOST_TAKES", 2)
    entries, listed = Location.entries, []
    monkeypatch.setattr(Location, "entries", lambda folder: listed.append(folder) or entries(folder))
    with packing(MANY):
        for take in "abcdef":
            files.write(take, pa.table({"value": [random.Random(0).randbytes(20_000)]}))
        files.delete("a")
    assert listed.count(files.folder) == 1
    assert files.names() == list("bcdef")


def test_what_was_written_before_an_error_is_kept(files):
    with pytest.raises(KeyboardInterrupt), packing(MANY):
        files.write("a", pa.table({"value": [1]}))
        raise KeyboardInterrupt
    assert read(files) == {"a": 1}


def test_a_slow_take_is_stored_at_once(files, monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count(step=60).__next__)
    with packing(MANY):
        files.write("a", pa.table({"value": [1]}))
        assert TakePacks(files.folder / "packs").names() == ["a"]


WRITER = """
import sys, pyarrow as pa
from langview.io import Location
from langview.workspace.take_files import TakeFiles, packing
files, job = TakeFiles(Location.of(sys.argv[1])), sys.argv[2]
for value in range(30):
    with packing(1000):
        for take in range(value % 3, 30, 3):
            files.write(f"{job}{take}", pa.table({"value": [value]}))
    assert files.read(f"{job}{value % 3}")["value"][0].as_py() == value
"""


def written_at_once(folder):
    """Run three jobs, and give what they left and what they should have."""
    jobs = [subprocess.Popen([sys.executable, "-c", WRITER, str(folder), job]) for job in "abc"]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    return read(TakeFiles(folder)), {f"{job}{take}": 27 + take % 3 for job in "abc" for take in range(30)}


def test_jobs_that_write_at_once_lose_nothing(files):
    found, expected = written_at_once(files.folder)
    assert found == expected


def test_a_damaged_pack_is_named_and_may_be_deleted(tmp_path):
    files = TakeFiles(Location.of(tmp_path / "takes"))
    write(files, dict.fromkeys(map(str, range(MANY)), 1))
    first = min((tmp_path / "takes/packs").iterdir())
    copy = TakeFiles(Location.of(tmp_path / "copy/takes"))
    files.folder.copy_to(copy.folder)
    (copy.folder / "packs" / first.name).write_bytes(b"PAR1")
    with pytest.raises(InputError, match=rf"{first.name}: .* damaged. Delete it, and run `langview import`"):
        copy.names()
    assert len(files.names()) == MANY
    first.unlink()
    assert (len(files.names()), files.read("0")) == (MANY - 256, None)


def test_many_episodes_make_few_files_and_can_be_labelled_again_renamed_and_pruned(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.inference.executor._is_small", lambda *_: True)
    source, work, config = tmp_path / "in", tmp_path / "work", standin.config() | {"label": {"size": 32, "frames": 1}}
    config["label"]["scorer"] = "contrast"
    write_video(source / "left.mp4", 150)
    write_video(source / "right.mp4", 150, first=2000)

    def import_(names, **options):
        views = [f"{name},{view},{view}.mp4,{at},{at + 1}" for at, name in names.items() for view in ("left", "right")]
        (source / "views.csv").write_text("\n".join(["take,view,uri,offset,end", *views]))
        narrations = [f"{name},0,1,Step {at}." for at, name in names.items()]
        (source / "narrations.csv").write_text("\n".join(["take,start,end,text", *narrations]))
        return langview.import_(source, work, **options)

    def labels():
        return {row["take"]: row["best"] for row in langview.export(work, "labels").to_pylist()}

    import_({at: f"e{at}" for at in range(150)})
    assert langview.label(work, config=config).labelled == 150
    assert langview.label(work, overrides={"label.contrast_weight": 0.25}).stale_takes == 150
    before = labels()
    assert count(work) - count(work / "outputs") < 30

    result = import_({at: f"e{at}" for at in range(1, 70)} | {0: "first"}, prune=True)

    assert (result.renamed, result.removed) == ({"e0": "first"}, 80)
    assert labels() == {f"e{at}": before[f"e{at}"] for at in range(1, 70)} | {"first": before["e0"]}
    assert langview.label(work).stale_takes == 0
    assert count(work) - count(work / "outputs") < 35
