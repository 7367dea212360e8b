import dataclasses
import json
from collections import Counter

import numpy as np
import pytest

import langview
from langview import InputError
from langview.records import Clip, Problem, Take
from langview.reporting import gallery
from langview.workspace.judgements import Judgement
from tests.support.program import langview as program
from tests.support.reports import Page, make_work, page_of


def test_the_summary_gives_counts_shares_and_agreement_per_split(tmp_path):
    make_work(tmp_path, takes=("soup", "stew"))
    printed = json.loads(program("report", tmp_path / "work", "--json").stdout)
    assert printed == {"takes": 2, "clips": 8, "shown": 8, "path": str(tmp_path / "work/runs/main/report.html")}
    page = Page(printed["path"])
    assert page.texts(".//dl/div") == ["Takes 2", "Clips 8", "Labelled 8", "Ties 2", "Selected 8"]
    assert page.texts(".//*[@id='shares']/tr")[1:] == ["left 62% 25%", "right 38% 75%"]  # 2.5 and 1.5 of 4 labels
    assert page.texts(".//*[@id='agreement']/tr")[1:] == ["train 4 100% 50%", "val 2 0% 50%"]  # the tie is left out


def test_each_clip_shows_its_middle_frames_with_the_winner_and_the_choice_marked(tmp_path):
    page = page_of(make_work(tmp_path))
    assert page.frame_numbers() == [5, 1005, 15, 1015, 25, 1025, 35, 1035]
    assert page.texts(".//*[@class='name']")[4:] == [
        "left Tied best",
        "right Tied best Selected",
        "left Best",
        "right Selected",
    ]
    assert page.texts(".//figcaption")[0] == "left Best Selected small \N{MINUS SIGN}1.50 A caption: Stir. selector 90%"
    assert page.texts(".//article/header")[1] == "Stir. soup 0:01.0\N{EN DASH}0:02.0 train confidence 75%"


def test_a_corrected_clip_is_marked_beside_what_the_model_said_and_the_legend_explains_the_frames(tmp_path):
    workspace = make_work(tmp_path)
    assert page_of(workspace).texts(".//*[@id='marks']/span")[0] == "in the label"
    workspace.judgements.save(Judgement.of(workspace.take("soup"), (0, 1), ["right"]))
    page = page_of(workspace)
    assert page.texts(".//*[@class='name']")[:2] == ["left Model's best Selected", "right Corrected"]
    assert page.texts(".//data")[0] == "\N{MINUS SIGN}1.50" and "confidence" not in page.texts(".//article")[0]
    assert "Corrected 1" in page.texts(".//dl/div") and "chosen in a correction" in page.texts(".//*[@id='marks']/span")
    assert page.texts(".//*[@class='lanes']/small") == ["labels", "corrected", "selector"]
    assert page.texts(".//*[@id='shares']/tr")[1] == "left 38% 25%"


def test_a_damaged_correction_is_named_once_and_the_rest_is_shown(tmp_path):
    workspace = make_work(tmp_path)
    (workspace.judgements.folder / "soup/0-1.json").write_bytes(b"{")
    page = page_of(workspace)
    (warning,) = page.texts(".//*[@class='warning']")
    assert "0-1.json: this judgement is damaged" in warning and len(page.texts(".//article")) == 4


def test_the_combined_score_leads_and_a_view_that_the_cascade_dropped_says_so(tmp_path):
    workspace = make_work(tmp_path, views=("a", "b"), selections=False)
    run = workspace.run("main")
    scores, weighted = np.tile([[-3, np.nan], [0.25, 0.125]], (4, 1, 1)), np.tile([0.5, -0.5], (4, 1))
    changes = {"captioners": ["small", "motion"], "scores": scores, "captions": None, "weighted": weighted}
    run.save_labels(dataclasses.replace(run.labels("soup"), **changes))
    assert page_of(workspace).texts(".//figcaption")[1] == "b combined \N{MINUS SIGN}0.50 small not scored motion 0.125"


@pytest.mark.parametrize(
    ("lacking", "first_clip"), [("selections", ["left Best", "right"]), ("labels", ["left Selected", "right"])]
)
def test_labels_alone_or_selections_alone_make_a_report(tmp_path, lacking, first_clip):
    page = page_of(make_work(tmp_path, **{lacking: False}))
    assert page.texts(".//*[@class='name']")[:2] == first_clip
    assert f"This run has no {lacking}" in page.texts(".//main")[0]


def test_users_text_stays_text_and_the_page_loads_nothing(tmp_path):
    text = '"></p><script src=x>1</script><img src=x> {{ 7 * 7 }} &amp; é'
    workspace = make_work(tmp_path, takes=(text,), views=(text, "right"), text=text)
    workspace.problems.replace("import", text, [Problem(take=text, view=text, stage="import", reason=text)])
    page = page_of(workspace)
    assert page.texts(".//*[@class='take']")[0] == page.texts(".//*[@class='narrations']")[0] == text
    assert page.texts(".//q")[0] == f"A caption: {text}"
    assert page.texts(".//li") == [f"{text} / {text} import {text}"]
    assert page.root.find(".//img").get("alt") == f"{text} at 0:00.0"
    links = [value for element in page.root.iter() for key, value in element.items() if key in ("src", "href")]
    assert all(link.startswith(("data:image/jpeg;", "#")) for link in links)
    assert len(page.root.findall(".//script")) == 1  # the page's own


def test_many_clips_give_a_stated_sample_that_the_seed_decides(tmp_path):
    workspace = make_work(tmp_path, takes=[f"take{index}" for index in range(6)])
    first, again, other = (page_of(workspace, clips=5, seed=seed) for seed in (1, 1, 2))
    assert first.texts(".//*[@id='sample']")[0].startswith("A random sample of 5 of the 24 clips")
    assert len(first.texts(".//article")) == 5
    assert first.texts(".//article") == again.texts(".//article") != other.texts(".//article")
    assert "Clips 24" in first.texts(".//dl/div")


def test_every_clip_is_as_likely_to_be_drawn_as_any_other():
    draws = (gallery.sample({"a": 1, "empty": 0, "b": 3}, 2, seed) for seed in range(400))
    counts = Counter((take, place) for drawn in draws for take, places in drawn.items() for place in places)
    assert counts == pytest.approx(dict.fromkeys([("a", 0), ("b", 0), ("b", 1), ("b", 2)], 200), abs=40)


def test_each_view_is_decoded_once(tmp_path, monkeypatch):
    read, read_frames = [], gallery.read_frames
    monkeypatch.setattr(gallery, "read_frames", lambda view, *rest: read.append(view.name) or read_frames(view, *rest))
    page_of(make_work(tmp_path))
    assert read == ["left", "right"]


def test_footage_that_has_gone_leaves_the_scores_and_says_so(tmp_path):
    workspace = make_work(tmp_path)
    (tmp_path / "0.mp4").unlink()
    page = page_of(workspace)
    assert page.frame_numbers() == [1005, 1015, 1025, 1035]
    assert page.texts(".//figure")[0].startswith("No picture: 0.mp4: the file is not there. left Best")


def test_results_are_not_shown_after_the_take_is_imported_anew(tmp_path):
    workspace = make_work(tmp_path)
    take = workspace.take("soup")
    clips = (Clip(start=0, end=0.5), take.clips[3])
    workspace.save_take(Take(name="soup", views=take.views[::-1], clips=clips))
    with pytest.raises(InputError, match="the labels of the take 'soup' are stale"):
        page_of(workspace)


def test_a_run_that_does_not_exist_is_an_error_that_names_the_others(tmp_path):
    with pytest.raises(InputError, match=r"run 'mian' has no labels or selections.*Its runs are: main"):
        langview.report(make_work(tmp_path).root, name="mian")


def test_the_clips_can_be_sorted_by_confidence_across_takes(tmp_path):
    workspace = make_work(tmp_path, takes=("soup", "stew"), views=("left", "right"))
    run = workspace.run("main")
    for take, confidence in [("soup", [0.9, 0.2, 0.5, 0.1]), ("stew", [0.3, 0.6, 0.7, 0.8])]:
        run.save_labels(dataclasses.replace(run.labels(take), confidence=np.array(confidence)))
    least, most = (page_of(workspace, order=order, clips=3) for order in ("least_confident", "most_confident"))
    takes = ".//*[@class='take']"
    assert (least.texts(takes), least.frame_numbers()[::2]) == (["soup", "soup", "stew"], [35, 15, 5])
    assert (most.texts(takes), most.frame_numbers()[::2]) == (["soup", "stew", "stew"], [5, 35, 25])
    assert least.texts(".//p[@id='sample']")[0].startswith("The least confident labels first: 3 of 8.")
