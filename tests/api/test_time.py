"""The bottleneck and the estimate, from timings small enough to work out."""

import re

import pytest

import langview
from langview.cli.results import status_summary
from langview.config import load_settings
from langview.inference import bottleneck
from langview.inference.stage import ReplicaResources, Stage
from langview.labeling.forecast import measured_rates, seconds_left
from langview.runtime.hardware import Hardware, Node
from langview.video.sampling import FrameSpec
from langview.workspace.runs import PassTime, PoolTime, Timing
from tests.support.workspaces import paper_take, workspace_of


def timing(model=190, write=1, decode=20, cpu=20, start_up=10, key="k"):
    """100 s of work by two replicas and four decoders, and 5 s of scoring."""
    pool = PoolTime(name="c", key=key, slots=2, clip_views=50, load_seconds=4, model_seconds=model, write_seconds=write)
    found = PassTime(
        start_up_seconds=start_up,
        working_seconds=100,
        decoders=4,
        decode_seconds=decode,
        decode_cpu_seconds=cpu,
        pools=(pool,),
    )
    return Timing(seconds=105 + start_up, rest="planning and scoring", asked="contrast", passes=(found,))


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(tmp_path, paper_take("t", ["he cuts"]))


@pytest.mark.parametrize(
    ("changes", "part", "advice"),
    [
        ({}, "c", "captioners.c.replicas"),
        ({"model": 40, "decode": 390, "cpu": 380}, "decoding", "Add CPUs"),
        ({"model": 40, "decode": 390, "cpu": 30}, "reading footage", "nearer"),
        ({"model": 40, "write": 150}, "writing outputs", "faster store"),
        ({"model": 40}, "scheduling", "too few units"),
        ({"start_up": 300}, "start-up", "RAY_ADDRESS"),
    ],
)
def test_status_names_the_part_that_the_others_waited_for(workspace, changes, part, advice):
    workspace.run("main").save_timing("label", timing(**changes))
    status = langview.status(workspace.root)
    run = status.runs["main"]
    assert (run.bottleneck.stage, run.bottleneck.part) == ("label", part)
    assert sum(run.time["label"].parts.values()) == run.time["label"].seconds
    assert advice in status_summary(status)[-1]


def test_the_bottleneck_is_the_longest_part_of_any_stage(workspace):
    workspace.run("main").save_timing("label", timing())
    workspace.run("main").save_timing("train", Timing(seconds=345, rest="fitting"))
    found = langview.status(workspace.root).runs["main"].bottleneck
    assert (found.stage, found.part, found.share) == ("train", "fitting", 0.75)


def test_all_advice_names_settings_that_exist():
    advice = " ".join([*bottleneck._ADVICE.values(), bottleneck._CAPTIONER_ADVICE, bottleneck._ENCODER_ADVICE])
    keys = re.findall(r"`(\w+\.[\w.]+)", advice.format(name="0", frames="label.frames"))
    assert len(keys) > 8
    for key in keys:
        value = load_settings("cpu").dump()
        for word in key.split("."):
            value = value[int(word) if word.isdecimal() else word]


@pytest.mark.parametrize(("cpus", "gpus", "seconds"), [(64, 2, 10 + 9550), (64, 8, 10 + 2387.5), (1, 40, 10 + 2000)])
def test_the_estimate_scales_a_trial_to_the_slowest_pool_of_the_cluster(workspace, cpus, gpus, seconds):
    workspace.run("trial").save_timing("label", timing())
    stage = Stage("c", "k", FrameSpec(1, 32), load=None, resources=ReplicaResources(gpus=1))
    rates = measured_rates([workspace], "contrast")
    assert seconds_left([stage], {"c": 5000}, 500, rates, Hardware((Node(cpus, gpus, 0),))) == pytest.approx(seconds)
    assert not measured_rates([workspace], "cider")
