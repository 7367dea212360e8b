"""Training in this process, with no Ray."""

import dataclasses
import math
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import langview
from langview.config import load_settings
from langview.errors import InputError, RunError
from langview.io import Location
from langview.models.encoders.encoder import load_encoder
from langview.models.encoders.pinned import pin_encoder
from langview.models.selector.examples import collect_examples
from langview.models.selector.feeds import FrameFeed, TokenFeed
from langview.models.selector.spec import SelectorSpec
from langview.models.selector.start import Start
from langview.models.selector.task import SelectorTask, collate
from langview.training.checkpoints import read_state
from langview.training.trainer import publish
from langview.training.worker import Worker
from langview.video.sampling import FrameSpec, clip_frames
from tests.support.here import without_models
from tests.support.selectors import TAKES, job_of, kept, lamp_workspace, lit_view

CPU = torch.device("cpu")
LEARNS = {"encoder.learn": True}


def trained(job, folder):
    job(Worker())
    publish(job, Location.of(folder))
    return langview.load_selector(folder)


def chosen(selector, take):
    return selector.probabilities(take, [clip.span for clip in take.clips]).argmax(1).tolist()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pose_weight": 0},
        {"pose_displacement": "exact"},
        {"loss": "random"},
        {"loss": "soft"},
        LEARNS,
        {"pose_bin_degrees": 50},
        {"precision": "bfloat16"},
        {"precision": "float16"},
    ],
    ids=str,
)
def test_a_selector_finds_the_lamp_in_an_unseen_take_with_more_views(lamps, tmp_path, changes):
    selector = trained(job_of(*lamps, tmp_path, **changes), tmp_path / "selector")
    assert chosen(selector, lamps[0].take("e")) == [lit_view(clip, 5) for clip in range(6)]


def test_clips_of_the_test_split_never_train(lamps, tmp_path):
    examples = job_of(*lamps, tmp_path).examples
    assert [take.take for take in examples.train] == ["a", "b", "c"]
    assert [take.take for take in examples.validation] == ["d"]


class Killed(Exception):
    pass


@pytest.mark.parametrize("changes", [{"loss": "random"}, LEARNS | {"head": "paper", "epochs": 2}], ids=str)
def test_a_run_that_is_killed_again_and_again_ends_where_an_undisturbed_one_does(lamps, tmp_path, monkeypatch, changes):
    changes = changes | {"checkpoint_seconds": 0, "min_validation_clips": 1, "best_by": "loss"}
    undisturbed, disturbed = (job_of(*lamps, tmp_path / name, **changes) for name in "ab")
    undisturbed(Worker())
    measure, calls, deaths = SelectorTask.measure, [], 0

    def measure_or_die(*arguments):
        calls.append(1)
        if len(calls) % 5 == 0:  # in the middle of an epoch, at its start, and in validation
            raise Killed
        return measure(*arguments)

    monkeypatch.setattr(SelectorTask, "measure", measure_or_die)
    while not getattr(read_state(disturbed.checkpoint), "finished", False):
        try:
            disturbed(Worker())
        except Killed:
            deaths += 1
    assert deaths >= 3
    torch.testing.assert_close(kept(disturbed), kept(undisturbed), rtol=0, atol=0)


def test_another_seed_gives_another_selector(lamps, tmp_path):
    keys = [
        trained(job_of(*lamps, tmp_path / name, seed=seed), tmp_path / name).key
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    ]
    assert keys[0] == keys[1] != keys[2]


def test_training_stops_early_and_keeps_the_best_epoch(lamps, tmp_path):
    changes = {"epochs": 20, "patience": 2, "min_validation_clips": 5, "schedule": "constant", "pose_weight": 0}

    def contrary(job):  # the more it learns, the worse it validates
        validation = [dataclasses.replace(take, best=~take.best) for take in job.examples.validation]
        return dataclasses.replace(job, examples=dataclasses.replace(job.examples, validation=validation))

    long = contrary(job_of(*lamps, tmp_path / "long", **changes, best_by="loss"))
    short = contrary(job_of(*lamps, tmp_path / "short", **changes | {"epochs": 1}))
    too_few = contrary(job_of(*lamps, tmp_path / "few", **changes | {"epochs": 4, "min_validation_clips": 6}))
    for job in (long, short, too_few):
        job(Worker())
    assert [row["kept_epoch"] for row in kept(long)[1]] == [1, 1, 1]
    torch.testing.assert_close(kept(long)[0], kept(short)[0], rtol=0, atol=0)
    assert [row["kept_epoch"] for row in kept(too_few)[1]] == [1, 2, 3, 4]


@pytest.mark.parametrize("head", ["attention", "paper"])
def test_batches_of_one_clip_with_or_without_poses_give_no_nan(lamps, tmp_path, head):
    job = job_of(*lamps, tmp_path, head=head, batch_size=1, epochs=1)
    job(Worker())
    weights, [row] = kept(job)
    assert all(value.isfinite().all() for value in weights.values())
    assert all(math.isfinite(value) for value in row.values()) and row["train_pose_loss"] > 0


def test_a_loss_that_runs_away_is_an_error_and_no_selector(lamps, tmp_path):
    with pytest.raises(RunError, match="Lower the learning rate"):
        job_of(*lamps, tmp_path, learning_rate=1e20)(Worker())


def batch_of(job, take, clips, seed=0, **changes):
    settings, pairs = job.settings.model_copy(update=changes), [(take, clip) for clip in clips]
    inputs = [[np.full(1, view) for view in range(len(take.views))] for _ in clips]
    randoms = [np.random.default_rng([seed, at]) for at in range(len(clips))]
    return collate(pairs, inputs, randoms, settings, np.zeros(1), CPU)


def test_shuffled_views_keep_their_labels_and_poses(lamps, tmp_path):
    job = job_of(*lamps, tmp_path)
    batch = batch_of(job, job.examples.train[2], [0] * 20)
    views = batch.inputs.view(20, 4)
    assert len({tuple(order) for order in views.tolist()}) > 8
    assert (views[batch.best] == lit_view(0, 4)).all()
    assert (batch.pose_bins[..., 0] == 3 * (views[:, :, None] - views[:, None, :]) % 12).all()  # 90 degrees apart


def test_a_view_that_was_never_scored_is_not_taught_to_be_worse(lamps, tmp_path):
    job = job_of(*lamps, tmp_path, pose_weight=0)
    take = job.examples.train[0]  # of whose three views the second is lit in the first clip
    batch = batch_of(job, dataclasses.replace(take, scores=take.scores * [1, 1, np.nan]), [0])
    logits = torch.where(batch.inputs.view(1, 3) == 2, 5.0, 0.0)
    loss, _ = job.task(Worker(), CPU).measure(lambda *_: (logits, None), batch)["view_loss"]
    assert loss.item() == pytest.approx(math.log(2))


def test_a_random_label_is_one_of_the_best_and_a_tie_of_all_has_no_weight(lamps, tmp_path):
    job = job_of(*lamps, tmp_path)
    best, confidence = np.array([[1, 0, 1], [1, 1, 1]], bool), np.array([0.25, 1], np.float32)
    take = dataclasses.replace(job.examples.train[0], best=best, confidence=confidence)
    batch = batch_of(job, take, [0] * 200, loss="random")
    drawn = np.bincount(batch.inputs.view(200, 3)[batch.target == 1], minlength=3)
    assert drawn.sum() == 200 and drawn[1] == 0 and 70 < drawn[0] < 130
    assert batch_of(job, take, [0, 1]).weight.tolist() == [1, 0]
    assert batch_of(job, take, [0, 1], weigh_by_confidence=True).weight.tolist() == [0.25, 0]


def test_tokens_beyond_the_memory_allowed_are_dropped_and_read_again(lamps, tmp_path):
    job = job_of(*lamps, tmp_path)
    steps = [[(take, 0)] for take in job.examples.train * 2]
    small, large = (TokenFeed(job.workspace.outputs(job.start.encoder.token_key), room) for room in (0, 1 << 30))
    for [(take, _)], lean, full in zip(steps, small.inputs(steps), large.inputs(steps), strict=True):
        np.testing.assert_array_equal(lean, full)
        assert small.held_bytes == take.best.size * 2 * 2 * 64 * 2


def test_frames_keep_their_places_across_streams_idle_steps_and_a_view_that_was_off(lamps, tmp_path, monkeypatch):
    monkeypatch.setattr("langview.training.batches._STEPS_PER_STREAM", 2)
    take, spec = job_of(*lamps, tmp_path).examples.train[0], FrameSpec(1, 17)
    first, second = take.views[:2]
    take = dataclasses.replace(take, views=(first.model_copy(update={"offset": -1000.0}), second))
    feed = FrameFeed(spec, "auto", Worker().stream)
    steps = list(feed.inputs([[(take, 0)], [], [], [], [(take, 2), (take, 1)]]))
    assert list(map(len, steps)) == [1, 0, 0, 0, 2] and not feed.unreadable
    for (off, frames), clip in zip(steps[0] + steps[-1], (0, 2, 1), strict=True):
        assert off is None
        np.testing.assert_array_equal(frames, clip_frames(second, [take.spans[clip]], [spec])[0][0])


def test_an_encoder_learns_at_its_own_rate_and_goes_on_without_an_unreadable_view(tmp_path):
    workspace, config = lamp_workspace(tmp_path)
    (tmp_path / "b1.mp4").write_bytes(b"no video")
    changes = {"epochs": 1, "min_epoch_steps": 1, "batch_size": 11, "schedule": "constant", "weight_decay": 0}
    job = job_of(workspace, config, tmp_path, **LEARNS | changes, encoder_learning_rate=1e-4)
    before = job.task(Worker(), CPU).network.state_dict()
    job(Worker())
    # Adam's first step moves each weight by its learning rate.
    moved = {name: (value - before[name]).abs().max().item() for name, value in kept(job)[0].items()}
    assert moved["encoder.backbone.patch_embed.proj.weight"] == pytest.approx(1e-4, rel=0.01)
    assert moved["view_head.score.weight"] == pytest.approx(3e-3, rel=0.01)
    assert [(problem.take, problem.view) for problem in read_state(job.checkpoint).problems] == [("b", "b1")]


def test_tensorboard_gets_each_epochs_measures(lamps, tmp_path):
    job = job_of(*lamps, tmp_path)
    job(Worker())
    logged = {}
    for file in sorted((tmp_path / "logs").glob("events.out.tfevents.*")):
        data = file.read_bytes()
        while data:  # a length, its checksum, the record, and its checksum
            [length] = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            logged.update(
                (event.step, value.simple_value) for value in event.summary.value if value.tag == "train/loss"
            )
    assert logged == pytest.approx({row["epoch"]: row["train_loss"] for row in kept(job)[1]})


@pytest.mark.slow
def test_a_portable_folder_works_with_no_ray_no_workspace_and_no_encoder_file(tmp_path):
    workspace, config = lamp_workspace(tmp_path)
    trained(job_of(workspace, config, tmp_path), tmp_path / "selector")
    (tmp_path / "take").mkdir()
    for video in tmp_path.glob("e?.mp4"):
        video.rename(tmp_path / "take" / video.name)
    shutil.rmtree(tmp_path / "work")
    (tmp_path / "encoder.safetensors").unlink()
    folder = (tmp_path / "selector").rename(tmp_path / "elsewhere")
    assert sorted(file.name for file in folder.iterdir()) == [
        "README.md",
        "history.json",
        "selector.json",
        "weights.safetensors",
    ]
    script = """
import sys, langview
found = langview.load_selector("elsewhere").predict("take", [(1, 2), (0, 1), (90, 91)])
print(*(max(shares, key=shares.get, default=None) for shares in found), "ray" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout == f"e{lit_view(1, 5)} e{lit_view(0, 5)} None False\n"


def test_with_a_cache_only_what_could_not_be_read_is_encoded_again(tmp_path, monkeypatch):
    workspace, config = lamp_workspace(tmp_path, TAKES[:2])
    selector = trained(job_of(workspace, config, tmp_path, epochs=1), tmp_path / "selector")
    take, spans, cache = workspace.take("a"), [(1, 3), (0, 2)], Location.of(tmp_path / "cache")
    video = Path(take.views[0].files[0].uri)
    video.rename(tmp_path / "away")
    assert np.isnan(selector.probabilities(take, spans, cache)[:, 0]).all()
    (tmp_path / "away").rename(video)
    whole = selector.probabilities(take, spans, cache)
    assert np.isfinite(whole).all()
    without_models(monkeypatch)
    np.testing.assert_array_equal(selector.probabilities(take, spans, cache), whole)


def test_a_view_with_no_picture_has_no_probability(lamps, tmp_path):
    selector, take = trained(job_of(*lamps, tmp_path), tmp_path / "selector"), lamps[0].take("d")
    late = take.views[0].model_copy(update={"offset": -2.0})
    found = selector.probabilities(
        take.model_copy(update={"views": (late, *take.views[1:])}), [(0, 1), (2, 2), (90, 91)]
    )
    assert np.isnan(found).tolist() == [[True, False, False], [False] * 3, [True] * 3]
    np.testing.assert_allclose(np.nansum(found, axis=1), [1, 1, 0])
    assert selector.probabilities(take, []).shape == (0, 3)
    with pytest.raises(InputError, match="2 s to 1 s is no span"):
        selector.predict(tmp_path, [(2, 1)])


def test_a_damaged_or_wrong_folder_is_named(lamps, tmp_path):
    trained(job_of(*lamps, tmp_path), tmp_path / "selector")
    (tmp_path / "selector" / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"weights\.safetensors: these are not the weights"):
        langview.load_selector(tmp_path / "selector")
    with pytest.raises(InputError, match="neither a workspace nor a selector's folder"):
        langview.load_selector(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="the run 'other' has no selector"):
        langview.load_selector(lamps[0].root, "other")


def test_the_paper_preset_says_that_it_needs_a_checkpoint(lamps):
    with pytest.raises(InputError, match=r"needs EgoVLPv2's weights.*train\.encoder\.checkpoint=FILE"):
        langview.train(lamps[0].root, config="paper")


@pytest.mark.slow
def test_the_paper_preset_trains_a_few_steps(lamps, tmp_path):
    """All twelve layers at their full width, from random weights, on small frames."""
    workspace = lamps[0]
    small = {
        "train.encoder.checkpoint": "random",
        "train.encoder.size": 32,
        "train.epochs": 1,
        "train.min_epoch_steps": 3,
    }
    settings = load_settings("paper", small).train
    examples = collect_examples(workspace, workspace.run("main"), workspace.pick("c", limit=2))
    place = Location.of(tmp_path)
    job = SelectorSpec(
        workspace,
        settings,
        Start(pin_encoder(workspace, settings.encoder)),
        examples,
        folder=place / "state",
        logs=place / "logs",
    )
    selector = trained(job, tmp_path / "selector")
    weights, [row] = kept(job)
    assert row["steps"] == 3 and math.isfinite(row["train_view_loss"]) and math.isfinite(row["train_pose_loss"])
    before = load_encoder(job.start.encoder).state_dict(prefix="encoder.")
    for layer in (0, 11):
        name = f"encoder.backbone.blocks.{layer}.timeattn.qkv.weight"
        assert weights[name].shape == (3 * 768, 768)
        assert 0 < (weights[name] - before[name]).abs().max() < 4e-5
    assert selector.probabilities(workspace.take("b"), [(0, 1)]).sum() == pytest.approx(1)
    with pytest.raises(InputError, match=r"e: the take has 5 views.*up to 4"):
        selector.probabilities(workspace.take("e"), [(0, 1)])
