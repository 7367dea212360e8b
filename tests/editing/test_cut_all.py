import json
import os
import shutil

import pytest

import langview
from langview import InputError, RunError, cut_all
from langview.config import load_settings
from langview.editing.steps import StepPredictor
from langview.inference.tasks import run_tasks
from langview.runtime.hardware import Hardware, Node
from langview.workspace import Workspace
from tests.support.cuts import numbers
from tests.support.program import langview as program
from tests.support.timelines import read_timeline
from tests.support.videos import write_take

BEST = {"soup": "left", "tea": "right", "toast": "left"}


@pytest.fixture
def work(tmp_path):
    for index, name in enumerate(BEST):
        write_take(tmp_path / "footage" / name, clips=1, first=100 * index)
    langview.import_(tmp_path / "footage", tmp_path / "work")
    langview.label(tmp_path / "work", scores=scores_for(tmp_path, BEST))
    return tmp_path / "work"


def scores_for(folder, best):
    rows = [f"{take},0,1,{view},{int(view == best[take])}\n" for take in best for view in ("left", "right")]
    (folder / "scores.csv").write_text("take,start,end,view,score\n" + "".join(rows))
    return folder / "scores.csv"


def shown(file):
    return [os.path.basename(item.path) for item in read_timeline(file, 30).shots]


def test_only_the_cuts_that_are_missing_or_stale_are_written_again(work, tmp_path):
    out = tmp_path / "cuts" / "{take}.otio"
    assert (cut_all(work, out, takes="t*").written, cut_all(work, out).written, cut_all(work, out).written) == (2, 1, 0)
    (tmp_path / "cuts" / "soup.otio").unlink()
    langview.label(work, scores=scores_for(tmp_path, BEST | {"tea": "left"}))
    assert cut_all(work, out).written == 2
    assert shown(tmp_path / "cuts" / "tea.otio") == ["left.mp4"]
    cut_all(work, out, overrides={"cut.ban": "toast/left"})
    assert [shown(tmp_path / "cuts" / f"{take}.otio") for take in BEST] == [["left.mp4"], ["left.mp4"], ["right.mp4"]]


def test_labels_from_before_two_cameras_swapped_names_are_neither_cut_nor_exported_nor_studied(work, tmp_path):
    soup = tmp_path / "footage" / "soup"
    for old, new in ("left", "x"), ("right", "left"), ("x", "right"):
        (soup / f"{old}.mp4").rename(soup / f"{new}.mp4")
    langview.import_(tmp_path / "footage", work)
    for use in (
        lambda: cut_all(work, tmp_path / "{take}.otio"),
        lambda: langview.export(work, "labels"),
        lambda: langview.export(work, "scores"),
        lambda: langview.study(work, ready=pytest.fail),
    ):
        with pytest.raises(InputError, match=r"labels of the take 'soup' are stale.*langview label"):
            use()
    assert len(langview.export(work, "clips")) == 3
    assert cut_all(work, tmp_path / "{take}.otio", takes="t*").written == 2


def test_a_take_with_a_trials_labels_is_not_cut_as_if_it_had_all(tmp_path, caplog):
    write_take(tmp_path / "soup", clips=2)
    langview.import_(tmp_path / "soup", work := tmp_path / "work")
    scores = scores_for(tmp_path, {"soup": "left"})
    scores.write_text(scores.read_text() + "soup,1,2,left,0\nsoup,1,2,right,1\n")
    langview.label(work, scores=scores, limit=1)
    with pytest.raises(InputError, match=r"soup: only some of its clips are labelled\. Run `langview label"):
        cut_all(work, tmp_path / "out.otio")
    assert len(langview.export(work, "labels")) == 1 and "lack some clips, such as 'soup'" in caplog.text
    langview.label(work, scores=scores)
    assert cut_all(work, tmp_path / "out.otio", overrides={"cut.min_shot_seconds": 0}).cuts[0].shots == 2


def test_a_file_that_took_a_cuts_place_is_not_reported_as_that_cut(work, tmp_path):
    cut_all(work, tmp_path / "{take}.otio")
    (tmp_path / "tea.otio").write_text("my own edit")
    assert [problem.take for problem in cut_all(work, tmp_path / "{take}.otio").failed] == ["tea"]
    assert (tmp_path / "tea.otio").read_text() == "my own edit"


def test_a_warning_that_holds_for_every_take_is_given_once(work, tmp_path, caplog):
    cut_all(work, tmp_path / "{take}.edl")
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [
        "An EDL has one frame rate, here 30, and the footage has 10. The other timelines mix rates."
    ]


def test_files_in_a_code_page_are_refused_with_advice_that_works(tmp_path):
    write_take(tmp_path / "żurek", clips=1)
    langview.import_(tmp_path / "żurek", work := tmp_path / "work")
    scores, steps = tmp_path / "scores.csv", tmp_path / "steps.csv"
    scores.write_text("take,start,end,view,score\nżurek,0,1,left,0\nżurek,0,1,right,1\n", "cp1250")
    steps.write_text("start,end,text\n0,1,Pokrój cebulę\n", "cp1250")
    for use in (
        lambda **options: cut_all(work, tmp_path / "out.otio", scores=scores, **options),
        lambda **options: cut_all(work, tmp_path / "out.otio", scores=scores, steps=steps, **options),
        lambda **options: langview.evaluate(scores=scores, takes="żurek", **options),
    ):
        with pytest.raises(InputError, match=r"import\.encoding"):
            use()
        use(overrides={"import.encoding": "cp1250"})
    assert shown(tmp_path / "out.otio") == ["right.mp4"]
    assert "Pokrój cebulę" in (tmp_path / "out.chapters.vtt").read_text("utf-8")


def test_a_wrong_call_writes_nothing(work, tmp_path):
    with pytest.raises(InputError, match=r"there are 3 takes to cut. Name a folder, or a file such as .*\{take\}.edl"):
        cut_all(work, tmp_path / "cuts" / "all.edl")
    with pytest.raises(InputError, match=r"no take could be cut\. soup: the run 'other' has no scores"):
        cut_all(work, tmp_path / "cuts", name="other")
    with pytest.raises(InputError, match="never overwritten"):
        cut_all(work, tmp_path / "footage" / "{take}" / "left.mp4")
    assert not (tmp_path / "cuts").exists()


@pytest.mark.slow
def test_the_command_cuts_the_takes_that_have_scores_and_names_the_others(work, tmp_path):
    scores = scores_for(tmp_path, {"soup": "right", "toast": "left"})
    done = program("cut", work, tmp_path / "{take}.edl", "--scores", scores, "--json", "--strict", status=1)
    assert [cut["take"] for cut in json.loads(done.stdout)["cuts"]] == ["soup", "toast"]
    assert "tea was not cut" in done.stderr
    assert shown(tmp_path / "soup.edl") == ["right.mp4"]


def test_on_ray_a_take_whose_footage_is_gone_stops_no_other_and_is_tried_again(work, tmp_path, private_ray):
    shutil.move(tmp_path / "footage" / "soup", tmp_path / "away")
    result = cut_all(work, tmp_path / "cuts")
    assert ([problem.take for problem in result.failed], result.written) == (["soup"], 2)
    assert langview.export(work, "problems")["take"].to_pylist() == ["soup"]
    assert sorted(os.listdir(tmp_path / "cuts")) == ["tea.mp4", "toast.mp4"]
    assert numbers(tmp_path / "cuts" / "tea.mp4") == list(range(1100, 1110))

    shutil.move(tmp_path / "away", tmp_path / "footage" / "soup")
    result = cut_all(work, tmp_path / "cuts")
    assert (result.written, result.problems, len(langview.export(work, "problems"))) == (1, 0, 0)
    assert numbers(tmp_path / "cuts" / "soup.mp4") == list(range(10))


@pytest.mark.slow
def test_a_trained_selector_chooses_the_shots_and_predicted_steps_become_chapters(tmp_path):
    from langview.training.trainer import publish
    from langview.training.worker import Worker
    from tests.support import selectors, standin

    workspace, config = selectors.lamp_workspace(tmp_path, [selectors.TAKES[0], selectors.TAKES[3]])
    job = selectors.job_of(workspace, config, tmp_path, epochs=1)
    job(Worker())
    publish(job, workspace.run("main").selector)
    config |= standin.config(control=tmp_path / "control") | {"steps": {"window_seconds": 1.0, "min_seconds": 0.5}}
    options = {"model": workspace.root, "steps": "predict", "config": config}
    (cut,) = cut_all(workspace.root, tmp_path / "all.otio", takes="a", **options).cuts
    assert cut_all(workspace.root, tmp_path / "all.otio", takes="a", **options).written == 0

    (tmp_path / "take").mkdir()
    for view in workspace.take("a").views:
        shutil.copy(view.uri, tmp_path / "take")
    result = langview.cut(tmp_path / "take", tmp_path / "one.otio", **options)
    assert shown(tmp_path / "one.otio") == shown(tmp_path / "all.otio")
    assert cut.chapters == len(result.chapters) >= 1
    assert (result.chapters[0].start, result.chapters[-1].end) == (0, 5)
    assert all(set(chapter.title.lower().strip(".").split()) <= set(standin.WORDS) for chapter in result.chapters)


def test_a_task_that_kills_its_worker_costs_only_itself(private_ray):
    outcomes = dict(run_tasks(lambda number: 10 // number if number >= 0 else os._exit(1), [-1, 0, 5]))
    assert outcomes[5] == 2
    assert isinstance(outcomes[0], RunError) and "ZeroDivisionError" in str(outcomes[0])
    assert "kept dying" in str(outcomes[-1])


@pytest.mark.parametrize(
    ("gpus", "overrides", "reserved"),
    [(2, {}, 1), (0, {}, 0), (2, {"captioners.0.gpus": 0.5}, 0.5), (2, {"steps.summaries": False}, 0)],
)
def test_a_take_whose_steps_a_captioner_summarises_reserves_that_captioners_gpu(gpus, overrides, reserved):
    hardware = Hardware((Node(16, gpus, 0),))
    assert StepPredictor(None, "main").gpus(load_settings("gpu", overrides), hardware) == reserved


def test_a_view_or_a_file_that_was_not_placed_is_left_out_and_named_each_time(work, tmp_path):
    workspace = Workspace.open(work)
    take = workspace.take("soup")
    left, right = take.views
    stray = right.files[0].model_copy(update={"uri": str(tmp_path / "stray.mp4")})
    views = left.model_copy(update={"placed": False}), right.model_copy(update={"unplaced": (stray,)})
    workspace.save_take(take.model_copy(update={"views": views}))
    for written in 1, 0:
        result = cut_all(work, tmp_path / "soup.otio", takes="soup", scores=tmp_path / "scores.csv")
        first, second = (problem.reason for problem in result.cuts[0].problems)
        assert "'left' could not be placed" in first and "stray.mp4 could not be placed" in second
        assert (shown(tmp_path / "soup.otio"), result.written) == (["right.mp4"], written)


@pytest.mark.parametrize(
    ("setting", "outdates"),
    [({key: 2}, False) for key in ("steps.epochs", "train.epochs", "label.others", "captioners.0.replicas")]
    + [({key: 64}, True) for key in ("steps.max_windows", "steps.min_seconds", "label.size", "train.encoder.size")],
)
def test_predicted_chapters_are_outdated_only_by_the_settings_that_shape_them(setting, outdates):
    key = StepPredictor(None, "main").key
    assert (key(load_settings("cpu", setting)) != key(load_settings("cpu"))) == outdates
