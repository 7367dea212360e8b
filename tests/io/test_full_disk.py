import contextlib
import os
import re
import resource
import subprocess
import sys

import pytest

import langview
from langview.errors import StorageError
from langview.io import Location, provenance
from tests.support.videos import write_take, write_video
from tests.support.workspaces import paper_take, workspace_of


@contextlib.contextmanager
def no_room_for(file):
    """Let no file grow beyond a few bytes, and expect an error that names this one."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with (
        pytest.raises(StorageError, match=f"^{re.escape(str(file))}: .*File too large"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(sys, "dont_write_bytecode", True)  # a late import would leave a .pyc that is cut short
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_names_the_file_and_leaves_the_old_one(tmp_path):
    file = Location.of(tmp_path / "old.mp4")
    file.write_bytes(b"old")
    with no_room_for(file):
        file.write_bytes(bytes(100))
    with no_room_for(file):
        provenance.write_bytes(file, bytes(100))
    with no_room_for(file), file.staged() as scratch:
        write_video(scratch, 1)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old.mp4", b"old")]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_an_export_names_its_file_and_not_the_scratch_one(tmp_path, ending):
    workspace_of(tmp_path / "work", paper_take("t", ["a", "b"]))
    with no_room_for(tmp_path / f"clips.{ending}"):
        langview.export(tmp_path / "work", "clips", tmp_path / f"clips.{ending}")


@pytest.mark.parametrize("ending", ["mp4", "edl"])
def test_a_cut_names_its_file(tmp_path, ending):
    take = write_take(tmp_path / "take", clips=1)
    (tmp_path / "scores.csv").write_text("start,end,view,score\n0,1,left,1\n0,1,right,0\n")
    langview.cut(take, tmp_path / "fills-the-cache.edl", scores=tmp_path / "scores.csv")
    with no_room_for(tmp_path / f"cut.{ending}"):
        langview.cut(take, tmp_path / f"cut.{ending}", scores=tmp_path / "scores.csv")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has a device that is always full")
@pytest.mark.parametrize("command", [["export", "work", "clips"], ["status", "work"]])
def test_redirected_output_is_named_once(tmp_path, command):
    workspace_of(tmp_path / "work", paper_take("t", ["a", "b"]))
    with open("/dev/full", "w") as full:
        program = [sys.executable, "-m", "langview", *command]
        done = subprocess.run(program, stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "error: standard output: No space left on device.\n")
