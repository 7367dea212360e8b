"""Where a job runs, and that it stores the same outputs in either place."""

import dataclasses
import os
import subprocess
import sys
import zlib

import pytest

import langview
from langview import runtime
from langview.errors import InputError, RunError
from langview.inference.executor import Clips, Executor, ViewSpans
from langview.inference.stage import ModelLost, ReplicaResources, Stage
from langview.io import Location
from langview.runtime.hardware import Hardware, Node
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace
from langview.workspace.outputs import Outputs
from tests.support.here import without_ray
from tests.support.videos import write_take


class Checksum:
    def answer(self, requests):
        print("a model's chatter")
        return [{"": f"{zlib.crc32(request.frames.tobytes())} {os.getpid()}"} for request in requests]


class Lost:
    def answer(self, requests):
        raise ModelLost("out of memory")


STAGE = Stage("checksum", "key", FrameSpec(2, 32), Checksum)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("executor")
    langview.import_(write_take(folder / "soup", clips=4), folder / "work")
    return Workspace.open(folder / "work")


@pytest.fixture
def clips(workspace):
    return Clips(workspace.take, {"soup": None})


@pytest.fixture
def executor(tmp_path):
    return Executor(Location.of(tmp_path / "cache"))


@pytest.fixture
def sent_to_ray(monkeypatch):
    """The clip-views of each job that would have started Ray."""
    sent = []
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.inference.executor.run_on_ray", lambda *job: sent.append(job[4].left.total()))
    return sent


def stored(executor, clips):
    """Give the checksums, and the processes that worked them out."""
    answers = {view.name: Outputs(executor.cache / "key").read(view) for view in clips.read_take("soup").views}
    values = {(view, *asked): value.split() for view, found in answers.items() for asked, value in found.items()}
    return {asked: value[0] for asked, value in values.items()}, {int(value[1]) for value in values.values()}


def test_a_small_job_runs_in_the_process_and_leaves_it_as_it_was(executor, clips, sent_to_ray, capsys):
    stage = dataclasses.replace(STAGE, resources=ReplicaResources(cpus=1, concurrency=2))
    executor.run([dataclasses.replace(stage, key="first")], clips)
    before = dict(os.environ)
    assert executor.run([stage], clips).computed == {"checksum": 8}
    assert executor.run([stage], clips).computed == {"checksum": 0}
    assert (stored(executor, clips)[1], sent_to_ray) == ({os.getpid()}, [])
    assert (dict(os.environ), capsys.readouterr().out) == (before, "")


def test_a_ray_that_is_up_is_used_and_stores_the_same_outputs(executor, clips, tmp_path, private_ray):
    here = Executor(Location.of(tmp_path / "here"), in_process=True)
    assert executor.run([STAGE], clips) == here.run([STAGE], clips)
    (on_ray, workers), (in_process, own) = stored(executor, clips), stored(here, clips)
    assert on_ray == in_process and len(on_ray) == 8
    assert own == {os.getpid()} and not own & workers


@pytest.mark.parametrize(
    "change",
    [
        {"frames": FrameSpec(9, 512)},
        {"resources": ReplicaResources(gpus=1)},
        {"resources": ReplicaResources(replicas=2)},
        {"resources": ReplicaResources(isolated=True)},
    ],
)
def test_what_is_large_or_wants_processes_of_its_own_goes_to_ray(executor, clips, sent_to_ray, change):
    executor.run([dataclasses.replace(STAGE, **change)], clips)
    assert sent_to_ray == [8]


def test_a_cluster_that_the_environment_names_gets_even_a_small_job(executor, clips, sent_to_ray, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    executor.run([STAGE], clips)
    assert sent_to_ray == [8]


def test_a_small_job_whose_model_does_not_fit_is_refused(executor, clips, sent_to_ray, monkeypatch):
    monkeypatch.setattr(runtime, "current_hardware", lambda: Hardware((Node(2, 0, 1 << 30),)))
    with pytest.raises(InputError, match=r"checksum needs .* 2\.0 GiB"):
        executor.run([dataclasses.replace(STAGE, resources=ReplicaResources(memory_bytes=2 << 30))], clips)


def test_an_engine_that_dies_in_the_process_leaves_the_rest_to_ray(executor, clips, sent_to_ray):
    stage = dataclasses.replace(STAGE, load=Lost)
    executor.run([stage], clips)
    assert sent_to_ray == [8]
    with pytest.raises(RunError, match="out of memory"):
        dataclasses.replace(executor, in_process=True).run([stage], clips)


def test_after_a_model_has_crashed_the_program_the_next_try_goes_to_ray(executor, workspace, clips, sent_to_ray):
    program = f"""
import os
from tests.inference.test_executor import *
stage = dataclasses.replace(STAGE, load=lambda: os._exit(9))
clips = Clips(Workspace.open({workspace.root.uri!r}).take, {{"soup": 1}})
Executor(Location.of({executor.cache.uri!r})).run([stage], clips)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    for _ in range(2):  # and once Ray has met no problem, the process is trusted again
        executor.run([STAGE], clips)
    assert sent_to_ray == [8]


def test_spans_are_asked_about_once_and_the_model_is_closed(executor, workspace, sent_to_ray):
    events = []

    class Engine:
        def answer(self, requests):
            events.append("asked")
            return [{"": f"{request.seconds} s"} for request in requests]

        def close(self):
            events.append("closed")

    stage = dataclasses.replace(STAGE, load=Engine)
    spans = ViewSpans("soup", workspace.take("soup").views[0], [(0.0, 1.0), (1.0, 3.0), (90.0, 91.0)])
    for _ in range(2):
        assert not executor.run_spans(stage, [spans])
    assert executor.read_spans(stage, spans) == ["1.0 s", "2.0 s", None]
    assert events == ["asked", "closed"]


def test_a_large_jobs_parts_are_merged_by_the_workers(executor, workspace, clips, private_ray, monkeypatch):
    dataclasses.replace(executor, in_process=True).run([STAGE], Clips(workspace.take, {"soup": 2}))
    monkeypatch.setattr("langview.inference.executor._UNITS_TO_COMPACT_HERE", 1)
    monkeypatch.setattr(Outputs, "compact", lambda *_: pytest.fail("the driver merged parts"))

    executor.run([STAGE], clips)

    assert len(list((executor.cache / "key").walk())) == 2
    assert len(stored(executor, clips)[0]) == 8
