"""Sweeps of labeling settings. The stand-in's scores are hashes, so a heavy contrast is as good as a guess."""

import shutil

import pytest

import langview
from langview import InputError
from langview.cli.training import sweep_summary
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_take

TAKES, CLIPS = 9, 6
SCORERS = {"sweep.space.label.scorer": ["contrast", "likelihood"], "label.contrast_weight": 50}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A workspace whose run `fixed` has labels by `likelihood`, and a file that judges the views as they do."""
    folder = tmp_path_factory.mktemp("label-sweep")
    for number in range(TAKES):
        write_take(folder / f"source/take{number}", clips=CLIPS, first=2000 * number, fps=2)
    splits = [f"take{number},{'train' if number else 'test'}\n" for number in range(TAKES)]
    (folder / "source/splits.csv").write_text("take,split\n" + "".join(splits))
    config = standin.config(control=folder / "control")
    with pytest.MonkeyPatch.context() as patch:
        without_ray(patch)
        langview.import_(folder / "source", folder / "work")
        langview.label(folder / "work", name="fixed", config=config, overrides={"label.scorer": "likelihood"})
    rows = [
        f"{row['take']},{row['start']},{row['end']},{row['best'][0]},{({'left', 'right'} - {*row['best']}).pop()}\n"
        for row in langview.export(folder / "work", "labels", name="fixed").to_pylist()
    ]
    (folder / "judged.csv").write_text("take,start,end,good,poor\n" + "".join(rows))
    return folder, config


@pytest.fixture
def sweep(made, tmp_path, monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.evaluation.label_sweep.sweep_png", lambda *_: b"")
    work = shutil.copytree(made[0] / "work", tmp_path / "work")

    def call(overrides, **options):
        return langview.sweep(work, config=made[1], overrides=overrides, **options)

    call.work, call.file = work, made[0] / "judged.csv"
    return call


def test_the_scorer_that_the_judges_agree_with_is_found_and_a_grown_sweep_asks_no_model(made, sweep):
    first = sweep(SCORERS, judgements=sweep.file)
    assert first.best == {"label.scorer": "likelihood"}
    assert [(row["mean"] == 1, row["tied_with_best"], row["test_mean"]) for row in first.settings] == [
        (True, True, 1),
        (False, False, None),
    ]
    assert sweep_summary(first)[-2].endswith("--set label.scorer=likelihood")

    answers, wider = (
        standin.lines(made[0] / "control", "answers"),
        SCORERS | {"sweep.space.label.cider": ["paper", "coco"]},
    )
    assert sweep(wider, judgements=sweep.file, dry_run=True).left == 2
    grown = sweep(wider, judgements=sweep.file)
    assert standin.lines(made[0] / "control", "answers") == answers
    assert grown.ran == 2 and [row["metric"] for row in grown.trials[:2]] == [row["metric"] for row in first.trials]
    assert grown.effects["scorer"] < 0.05 and grown.effects["cider"] == 1
    assert langview.export(sweep.work, "settings").to_pylist() == grown.settings
    assert not langview.status(sweep.work).runs["main"].labelled_clips

    with pytest.raises(InputError, match=r"as it drops values of label\.cider\. Give another --name"):
        sweep(SCORERS, judgements=sweep.file)


def test_a_setting_is_not_ranked_against_the_labels_that_it_made(sweep):
    result = sweep({"sweep.space.label.scorer": ["contrast", "likelihood"]}, against="fixed")
    assert [(row["status"], row["metric"] is None) for row in result.trials] == [("finished", False), ("skipped", True)]
    assert result.best == {"label.scorer": "contrast"}


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        (SCORERS, {}, "Give --judgements FILE, or --against RUN"),
        (SCORERS, {"against": "fixed", "judgements": "judged.csv"}, "not both"),
        (SCORERS | {"sweep.space.dropout": [0, 0.1]}, {"against": "fixed"}, "`dropout` is the selector's"),
        ({"sweep.space.label.agregate": ["vote"]}, {"against": "fixed"}, "The nearest is `label.aggregate`"),
        ({}, {"against": "fixed"}, "has no key of `label`"),
    ],
)
def test_a_wrong_call_is_refused(sweep, overrides, options, message):
    with pytest.raises(InputError, match=message):
        sweep(overrides, **options)
