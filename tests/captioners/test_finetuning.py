"""Fine-tuning, mostly on two-layer models with random weights and without Ray."""

import importlib.util

import numpy as np
import pytest

import langview
from langview import runtime
from langview.api.finetune import is_enabled
from langview.config import load_settings
from langview.errors import InputError, RunError
from langview.evaluation.scope import Scope, not_held_out
from langview.inference.stage import Request
from langview.io import Location
from langview.models.captioners.engines import output_key, resolve
from langview.models.captioners.finetuning.card import adopted_keys, with_tuning
from langview.models.captioners.finetuning.examples import frozen_examples, split_examples
from langview.models.captioners.finetuning.spec import CaptionerSpec, plan_specs, tune_and_adopt
from langview.records import Clip, Take
from langview.runtime.environment import LOOPBACK_ONLY
from langview.training.worker import Worker
from langview.workspace import Workspace
from tests.support.here import without_ray
from tests.support.videos import view_of, write_video

FRAMES = np.full((2, 56, 56, 3), 90, np.uint8)
TAUGHT = "cut"


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    from tests.support.tiny_captioners import write_model

    root = tmp_path_factory.mktemp("models")
    return lambda family: str(root / family if (root / family).exists() else write_model(family, root / family))


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.create(tmp_path / "work")
    for name, text, split in [("a", TAUGHT, "train"), ("b", TAUGHT, "val"), ("c", "secret", "test")]:
        add_take(workspace, tmp_path, name, text, split)
    return workspace


def add_take(workspace, folder, name, text, split):
    file = folder / f"{name}.mp4"
    write_video(file, seconds=3)
    clips = tuple(Clip(start=at, end=at + 1, narrations=(text,), split=split) for at in range(3))
    workspace.save_take(Take(name=name, views=(view_of(file),), clips=clips))


def settings_for(model, captioner=(), **finetune):
    return load_settings(
        {
            "captioners": [{"name": "tiny", "model": model, "precision": "float32", **dict(captioner)}],
            "label": {"frames": 2, "size": 56, "prompt": "What?", "scorer": "likelihood"},
            "finetune": {"epochs": 3, "batch_size": 2, "learning_rate": 3e-3, "warm_up_steps": 0} | finetune,
        }
    )


def job_for(workspace, settings, refresh=False):
    return plan_specs(
        workspace, settings, runtime.current_hardware(), *frozen_examples(workspace, None, None, refresh)
    )[0]


def tune(workspace, settings, on_report=lambda report: None):
    job = job_for(workspace, settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("langview.training.trainer.launch", lambda job, *_: job(Worker(report=on_report)))
        card, trained = tune_and_adopt(job, workspace.run("main"), settings, runtime.current_hardware())
    return job, card, trained


def labelling_captioner(workspace, settings, run="main"):
    resolved = resolve(settings.captioners[0], settings.label, workspace, runtime.current_hardware())
    return with_tuning([resolved], settings, workspace, workspace.run(run))[0]


def likelihood(captioner, text, frames=FRAMES):
    from langview.models.captioners.transformers_model import TransformersCaptioner

    return TransformersCaptioner(captioner).answer([Request(frames, 1.0, (text,))])[0][text]


def test_the_paper_preset_has_the_papers_schedule():
    paper = load_settings("paper")
    settings, nowhere = paper.finetune, Location.of("unused")
    spec = CaptionerSpec(paper.captioners[0], settings, range(100_000), (), folder=nowhere, logs=nowhere)
    rates = [spec.config.schedule(settings.learning_rate, step) for step in (0, 2500, 5000, 802_500, 1_600_000)]
    assert rates == pytest.approx([1e-6, 1.55e-5, 3e-5, 2e-5, 1e-5])
    assert (settings.method, settings.batch_size, settings.weight_decay) == ("connector", 8, 0.05)


def test_examples_pair_each_narration_with_the_views_that_were_recording_and_leave_out_the_test_split(workspace):
    [early] = workspace.take("a").views
    late = early.model_copy(update={"name": "late", "offset": -1.0})
    clips = [
        (0, ("x", "y"), "train"),
        (1, ("z",), "train"),
        (1.5, ("v",), "val"),
        (2, ("t",), "test"),
        (2.2, (), "train"),
    ]
    take = Take(
        name="t",
        views=(early, late),
        clips=tuple(Clip(start=at, end=at + 0.5, narrations=texts, split=split) for at, texts, split in clips),
    )
    train, validation = (
        [(examples[at].view.name, examples[at].narration) for at in range(len(examples))]
        for examples in split_examples([(take, None)])
    )
    assert train == [("a", "x"), ("a", "y"), ("a", "z"), ("late", "z")]
    assert validation == [("a", "v"), ("late", "v")]


@pytest.mark.parametrize(
    ("family", "video"), [("qwen3-vl", True), ("internvl", None), ("internvl", True), ("llava-onevision", True)]
)
def test_the_loss_of_a_padded_batch_is_the_engines_likelihood_of_each_answer_alone(workspace, model_of, family, video):
    import torch

    from langview.models.captioners.finetuning.task import Learner
    from langview.models.captioners.transformers_model import load_model

    job = job_for(workspace, settings_for(model_of(family), {"video": video}))
    model, prompter = load_model(job.captioner, torch.device("cpu"))
    wide = np.full((2, 32, 96, 3), 200, np.uint8)
    cases = [(FRAMES, "a long narration"), (wide, "short")]
    prompts = prompter.inputs([Request(frames, 1.0, ()) for frames, _ in cases])
    losses = Learner(model, job.settings, "tiny")(dict(prompts), [prompter.answer_ids(text) for _, text in cases])
    assert (-losses).tolist() == pytest.approx(
        [likelihood(job.captioner, text, frames) for frames, text in cases], abs=1e-3
    )


@pytest.mark.parametrize("method", ["lora", "connector"])
@pytest.mark.parametrize("family", ["qwen3-vl", "internvl", "llava-onevision"])
def test_what_label_loads_has_the_validation_loss_that_training_kept(workspace, model_of, family, method):
    import torch

    from langview.models.captioners.engines import frame_spec
    from langview.models.captioners.transformers_model import load_model
    from langview.video.sampling import clip_frames

    settings = settings_for(model_of(family), method=method)
    _, card, _ = tune(workspace, settings)
    take = workspace.take("b")

    def validation_loss(captioner):
        model, prompter = load_model(captioner, torch.device("cpu"))
        answer = torch.tensor([[*prompter.answer_ids(TAUGHT), prompter.tokenizer.eos_token_id]])
        losses = []
        for frames in clip_frames(take.views[0], [clip.span for clip in take.clips], [frame_spec(captioner)])[0]:
            inputs = dict(prompter.inputs([Request(frames, 1.0, ())]))
            labels = torch.cat([torch.full_like(inputs["input_ids"], -100), answer], 1)
            for name, more in [("input_ids", answer), ("attention_mask", answer**0), ("mm_token_type_ids", answer * 0)]:
                if name in inputs:
                    inputs[name] = torch.cat([inputs[name], more], 1)
            losses.append(model(**inputs, labels=labels).loss.item())
        return np.mean(losses)

    kept = card.history[card.kept_epoch - 1]["validation_loss"]
    assert validation_loss(labelling_captioner(workspace, settings)) == pytest.approx(kept, abs=1e-3)
    assert validation_loss(labelling_captioner(workspace, settings, run="untuned")) > kept + 0.05


def test_the_papers_method_changes_the_connector_and_nothing_else(workspace, model_of):
    from safetensors.numpy import load_file

    job, _, _ = tune(workspace, settings_for(model_of("internvl"), method="connector"))
    before, after = (
        load_file(f"{folder}/model.safetensors") for folder in (model_of("internvl"), job.folder / "weights")
    )
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == {name for name in before if "multi_modal_projector" in name}


def test_saving_memory_leaves_the_gradients_as_they_are(workspace, model_of):
    import torch

    from langview.models.captioners.finetuning.task import Learner
    from langview.models.captioners.transformers_model import load_model

    job = job_for(workspace, settings_for(model_of("qwen3-vl"), method="connector"))
    model, prompter = load_model(job.captioner, torch.device("cpu"))
    learner, prompts = Learner(model, job.settings, "tiny"), dict(prompter.inputs([Request(FRAMES, 1.0, ())]))
    plain = torch.autograd.grad(learner(prompts, [[5, 6, 7]]).sum(), list(learner.weights))
    learner.save_memory()
    torch.testing.assert_close(torch.autograd.grad(learner(prompts, [[5, 6, 7]]).sum(), list(learner.weights)), plain)


def test_an_interrupted_run_goes_on_and_ends_with_the_same_weights(workspace, model_of):
    def stop_after_an_epoch(report):
        if "state" in report:
            raise KeyboardInterrupt

    settings, reports = settings_for(model_of("internvl")), []
    job, _, _ = tune(workspace, settings)
    adapter = job.folder / "weights" / "adapter_model.safetensors"
    unbroken = adapter.read_bytes()
    job.folder.delete_tree()
    with pytest.raises(KeyboardInterrupt):
        tune(workspace, settings, stop_after_an_epoch)
    tune(workspace, settings, reports.append)
    assert [report["steps"] for report in reports if "state" in report] == [4, 6]
    assert adapter.read_bytes() == unbroken


def test_training_stops_once_the_validation_loss_rises_and_keeps_the_best_epoch(workspace, model_of, tmp_path):
    add_take(workspace, tmp_path, "b", "xyzxyzxyz", "val")
    _, card, _ = tune(workspace, settings_for(model_of("internvl"), epochs=30, patience=1))
    losses = [row["validation_loss"] for row in card.history]
    assert len(losses) < 30
    assert card.kept_epoch == len(losses) - 1 == np.argmin(losses) + 1


def test_a_new_take_counts_only_after_a_refresh_but_a_changed_narration_at_once(workspace, model_of, tmp_path):
    settings = settings_for(model_of("internvl"), epochs=1)
    first, _, _ = tune(workspace, settings)
    add_take(workspace, tmp_path, "d", "stir", "train")
    assert not tune(workspace, settings)[2]
    refreshed = job_for(workspace, settings, refresh=True)
    assert (len(first.train), len(refreshed.train), len(job_for(workspace, settings).train)) == (3, 6, 6)
    add_take(workspace, tmp_path, "d", "pour", "train")
    assert len({first.folder.uri, refreshed.folder.uri, job_for(workspace, settings).folder.uri}) == 3


def test_captioners_of_one_model_are_seeded_by_name_and_keep_their_outputs_apart(workspace, model_of):
    keys = set()
    for name in ("one", "two"):
        settings = settings_for(model_of("internvl"), {"name": name}, method="connector", epochs=1)
        tune(workspace, settings)
        keys.add(output_key(labelling_captioner(workspace, settings)))
    assert len(keys) == 2


def test_label_passes_over_a_tuned_captioner_when_told_to_or_when_the_model_is_another(workspace, model_of):
    settings = settings_for(model_of("internvl"), epochs=1)
    job, _, _ = tune(workspace, settings)
    assert labelling_captioner(workspace, settings).adapter == (job.folder / "weights").uri
    assert labelling_captioner(workspace, settings_for(model_of("internvl"), enabled=False)).adapter is None
    assert labelling_captioner(workspace, settings_for(model_of("qwen3-vl"))).adapter is None
    job.folder.delete_tree()
    with pytest.raises(InputError, match="the tuned captioner tiny is gone"):
        labelling_captioner(workspace, settings)


@pytest.mark.parametrize("family", ["qwen3-vl", "internvl", "llava-onevision"])
def test_a_captioner_on_vllm_learns_from_video_and_is_then_shown_video(workspace, model_of, family):
    arguments = {"enforce_eager": True, "trust_remote_code": True}
    settings = settings_for(model_of(family), {"engine": "vllm", "engine_args": arguments}, epochs=1)
    job, _, _ = tune(workspace, settings)
    tuned = labelling_captioner(workspace, settings)
    assert (job.captioner.video, tuned.video, tuned.engine, tuned.engine_args) == (True, True, "vllm", arguments)
    assert job.captioner.engine_args == {"trust_remote_code": True}


def test_an_unreadable_view_is_set_aside_and_with_none_readable_nothing_is_published(workspace, model_of, tmp_path):
    (tmp_path / "b.mp4").write_bytes(b"broken")
    _, card, _ = tune(workspace, settings_for(model_of("internvl"), epochs=1))
    assert [(problem.take, problem.stage) for problem in card.problems] == [("b", "finetune")]
    (tmp_path / "a.mp4").write_bytes(b"broken")
    with pytest.raises(RunError, match="no training clip could be read"):
        tune(workspace, settings_for(model_of("internvl"), epochs=2))


def test_what_cannot_be_tuned_is_refused_in_one_line(workspace):
    server = {"captioners": [{"name": "remote", "engine": "server", "model": "m", "url": "http://127.0.0.1:1/v1"}]}
    with pytest.raises(InputError, match="captioner remote: only one on the transformers or vllm engine"):
        langview.finetune(workspace.root.uri, config=server)
    with pytest.raises(InputError, match="no narrated clip in the train split"):
        langview.finetune(workspace.root.uri, takes="c", config="cpu")
    for config in (load_settings("cpu"), load_settings(server | {"preset": "paper"})):
        assert not is_enabled(config)


@pytest.fixture
def tunes_here(monkeypatch):
    monkeypatch.setattr("langview.training.trainer.launch", lambda job, *_: job(Worker()))


def test_a_renamed_take_is_still_learnt_from_and_a_new_one_of_its_old_name_is_not(workspace, model_of, tmp_path):
    settings = settings_for(model_of("internvl"))
    add_take(workspace, tmp_path, "d", "stir", "train")
    first = job_for(workspace, settings)
    workspace.rename_take("a", "z")
    assert job_for(workspace, settings).folder == first.folder
    workspace.save_take(workspace.take("d").model_copy(update={"name": "a"}))
    assert job_for(workspace, settings).folder == first.folder


def test_a_captioner_tuned_without_a_video_is_tuned_again_and_then_kept_from_its_loss(
    workspace, model_of, tmp_path, tunes_here
):
    work, video, away = workspace.root, tmp_path / "b.mp4", tmp_path / "away"
    video.rename(away)
    assert langview.finetune(work, config=settings_for(model_of("internvl"), epochs=1)).problems
    assert not langview.finetune(work).captioners[0].trained
    away.rename(video)
    whole = langview.finetune(work)
    assert whole.captioners[0].trained and not whole.problems
    video.rename(away)
    assert langview.finetune(work).captioners[0].path == whole.captioners[0].path
    add_take(workspace, tmp_path, "a", "pour", "train")
    with pytest.raises(InputError, match=r"b\.mp4: the file is not there\. Without it, this would replace the tuned"):
        langview.finetune(work)


def test_labels_rank_nothing_on_footage_that_their_captioner_has_learnt(workspace, model_of, tmp_path):
    def cautions(take):
        return not_held_out(workspace, Scope("test", {take: None}, [workspace.take(take)], None), {"main": None})

    write_video(other := tmp_path / "other.mp4", seconds=3, first=500)
    workspace.save_take(workspace.take("c").model_copy(update={"views": (view_of(other),)}))
    tune(workspace, settings_for(model_of("internvl"), epochs=1))
    assert cautions("a") == {"labels:main": "The captioners of main were fine-tuned on footage of the evaluated a."}
    assert cautions("c") == {}


def test_settings_that_ask_for_tuning_label_with_no_untuned_captioner(workspace, model_of, monkeypatch, tunes_here):
    without_ray(monkeypatch)
    work, settings = workspace.root, settings_for(model_of("internvl"), epochs=1, enabled=True)
    with pytest.raises(InputError, match=r"tiny is not fine-tuned\. Run `langview finetune"):
        langview.label(work, config=settings)
    assert langview.label(work, config=settings, limit=1).labelled == 1
    langview.finetune(work)
    assert langview.label(work).labelled == 9


def test_a_machine_that_would_choose_another_precision_asks_no_clip_again(workspace, model_of, monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.models.captioners.transformers.cpu_has_bfloat16", lambda: False)
    langview.label(workspace.root, config=settings_for(model_of("internvl"), {"precision": "auto"}))
    monkeypatch.setattr("langview.models.captioners.transformers.cpu_has_bfloat16", lambda: True)
    assert langview.label(workspace.root, dry_run=True).left == {"tiny": 0}
    named = {"captioners.tiny.precision": "bfloat16"}
    assert langview.label(workspace.root, dry_run=True, overrides=named).left == {"tiny": 9}


def test_a_runs_tuned_captioner_is_kept_from_trials_and_other_settings(workspace, model_of, tunes_here):
    work, run = workspace.root, workspace.run("main")
    langview.finetune(work, config=settings_for(model_of("internvl"), epochs=1))
    first = adopted_keys(run)
    assert not langview.finetune(work).captioners[0].trained
    assert langview.finetune(work, limit=1).name == "main+trial"
    with pytest.raises(InputError, match=r"replace the tuned captioner .* finetune\.rank from 8 to 2"):
        langview.finetune(work, overrides={"finetune.rank": 2})
    assert adopted_keys(run) == first
    langview.finetune(work, overrides={"finetune.rank": 2}, overwrite=True)
    assert adopted_keys(run) != first


@pytest.mark.ddp
def test_two_ray_workers_learn_what_one_process_does_and_label_uses_it(private_ray, workspace, model_of):
    settings = settings_for(model_of("qwen3-vl"), {"fit": "keep"}, epochs=2, workers=2)
    job, alone, _ = tune(workspace, settings)
    job.folder.delete_tree()
    work = workspace.root.uri
    [tuned] = langview.finetune(work, config=settings).captioners
    assert tuned.trained
    assert tuned.validation_loss == pytest.approx(alone.history[-1]["validation_loss"], abs=1e-3)
    assert not langview.finetune(work, config=settings).captioners[0].trained
    assert langview.label(work, takes="b", config=settings).labelled == 3
    assert workspace.run("main").settings("label")["captioners"][0]["adapter"] == tuned.path


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")
@pytest.mark.parametrize("method", ["lora", "connector"])
def test_vllm_scores_a_tuned_real_model_as_transformers_does(workspace, method, monkeypatch):
    from tests.captioners.test_real_vllm import SMOLVLM, own_engine

    for name, value in LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)
    settings = settings_for(
        SMOLVLM, {"frames": 1, "size": 512}, method=method, epochs=1, learning_rate=3e-4, cache_gib=0
    )
    job, _, _ = tune(workspace, settings)
    tuned, frames = labelling_captioner(workspace, settings), np.full((1, 512, 512, 3), 90, np.uint8)
    expected = likelihood(tuned, TAUGHT, frames)
    assert expected > likelihood(job.captioner, TAUGHT, frames) + 1
    with own_engine(tuned) as model:
        assert model.answer([Request(frames, 1.0, (TAUGHT,))])[0][TAUGHT] == pytest.approx(expected, abs=0.05)
