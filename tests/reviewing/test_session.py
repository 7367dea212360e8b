"""The review through its requests."""

import json
from collections import Counter

import numpy as np
import pytest
from pydantic_core import to_jsonable_python

import langview
from langview import InputError
from langview.errors import StorageError
from langview.io import Location
from langview.reviewing.queues import Queues
from langview.serving.server import Refusal
from langview.workspace import TakeSelections
from langview.workspace.corrections import corrections
from langview.workspace.judgements import Judgement, Judgements
from tests.support import studies
from tests.support.pages import client, served
from tests.support.reviews import judged, make_work, save_labels, session_of
from tests.support.workspaces import paper_take, workspace_of

VIEWS = paper_take("any", ["x"], ("a", "b", "c"), seconds=100).views


@pytest.fixture
def work(tmp_path):
    return make_work(tmp_path, VIEWS)


class Page:
    """Keeps its place as the page's script does."""

    def __init__(self, workspace, order=None, against=None, run="main"):
        self.session = session_of(workspace, order, against, run)
        self.where = {key: self.ask("/start")[key] for key in ("order", "against")}
        self.step("resume")

    def ask(self, path, **request):
        return to_jsonable_python(self.session.respond(path, json.dumps(request).encode()))

    def step(self, action, **more):
        self.turn = self.ask("/turn", **self.where | {"action": action} | more)
        self.clip = self.turn["clip"]
        self.where |= {"position": self.turn["position"], "place": self.clip and self.clip["place"]}
        return self.turn

    def skip_all(self):
        places = []
        while self.clip:
            places.append(tuple(self.clip["place"][:2]))
            self.step("skip")
        return places


def test_the_doubtful_clips_of_all_takes_come_first_and_a_restart_goes_on_with_the_rest(tmp_path):
    work = make_work(tmp_path, VIEWS, ("soup", "stew"), clips=2)
    save_labels(work, "stew", [0, 0], confidence=[0.1, 0.5])
    page = Page(work)
    assert (page.clip["place"], page.clip["model"], page.clip["confidence"]) == (["stew", 0, 1], ["a"], 0.1)
    page.step("choose", good=["c", "b"], poor=["a"])
    page.step("skip")
    assert judged(work) == {("stew", 0, "review"): (("b", "c"), ("a",)), ("soup", 1, "review"): ((), ())}
    again = Page(work)
    assert (again.turn["done"], again.turn["total"], again.skip_all()) == (2, 4, [("stew", 1), ("soup", 0)])


def test_only_the_clips_in_which_another_run_or_a_selector_differs_are_offered(work):
    save_labels(work, "soup", [1, 0, 2, 0], run="big")
    page = Page(work, "differ")
    assert (page.clip["model"], page.clip["rival"], page.skip_all()) == (["a"], ["c"], [("soup", 2), ("soup", 0)])
    spans = work.run("main").labels("soup").spans
    work.run("main").save_selections(TakeSelections("soup", spans, ["a", "b", "c"], np.eye(3)[[0, 0, 0, 1]], "x"))
    assert Page(work, against="selector:main").skip_all() == [("soup", 3)]
    assert Page(work, against="big").turn["total"] == 2


@pytest.mark.parametrize(
    ("order", "against", "message"),
    [
        ("worst", None, "no order 'worst'. Choose doubtful"),
        ("differ", None, "Name one of labels:big, labels:small with --against"),
        (None, "bog", "cannot be set against 'bog'. Name one of labels:big"),
        (None, "main", "cannot be set against 'main'"),
        ("sample", "big", "--against is for the order `differ`"),
    ],
)
def test_an_order_that_cannot_be_had_is_refused_before_the_page_is_served(work, order, against, message):
    for run in "big", "small":
        save_labels(work, "soup", [0] * 4, run)
    with pytest.raises(InputError, match=message):
        langview.review(work.root, order=order, against=against, ready=pytest.fail)


def test_a_workspace_with_no_labels_can_be_judged_in_order(tmp_path):
    work = workspace_of(tmp_path, paper_take("soup", ["x", ()]))
    page = Page(work)
    page.step("choose", good=["right"])
    assert page.skip_all() == [("soup", 1)] and corrections(work, work.take("soup")) == {(0, 1): ("right",)}
    with pytest.raises(InputError, match="no labels or selections"):
        Page(work, "doubtful")


def test_the_sample_is_the_same_whatever_a_model_or_an_earlier_correction_chose(work):
    first = Page(work, "sample").turn
    save_labels(work, "soup", [2] * 4, confidence=[0.3])
    for clip in work.take("soup").clips:
        work.judgements.save(Judgement.of(work.take("soup"), clip.span, ["b"]))
    assert Page(work, "sample").turn == first


def test_every_clip_is_as_likely_to_open_the_sample_as_any_other(tmp_path):
    """Of a take with one clip and a take with three, under many names."""
    work, firsts = make_work(tmp_path, VIEWS, clips=3), Counter()
    take = work.take("soup")
    work.take = lambda name: take.model_copy(update={"clips": take.clips[: 1 if name[0] == "s" else 3]})
    for index in range(400):
        first = Queues(work, [f"s{index}", f"l{index}"], None).build("sample", None)[0]
        firsts[first.take[0], first.start] += 1
    assert firsts == pytest.approx(dict.fromkeys([("s", 0), ("l", 0), ("l", 1), ("l", 2)], 100), abs=30)


def test_only_blind_choices_count_towards_the_accuracy_which_is_compares(work):
    doubtful = Page(work)
    doubtful.step("choose", good=["c"])
    assert doubtful.ask("/accuracy")["clips"] == 0
    page = Page(work, "sample")
    # The labels rank a, b, c. So these win 2 of 2 pairs, 1 of 2, and 1 of 1.
    page.step("choose", good=["a"])
    page.step("choose", good=["b"])
    page.step("skip")
    last = page.where["place"]
    page.step("choose", good=["b"], poor=["c"])
    figures = page.ask("/accuracy")
    assert (figures["pair_accuracy"], figures["clips"]) == (pytest.approx(2.5 / 3), 3)
    assert figures["pair_accuracy_interval"] == pytest.approx([0.3100, 0.9823], abs=1e-3)  # Wilson's
    with_the_label = Page(work)
    with_the_label.step("choose", place=last, good=["c"])
    assert with_the_label.ask("/accuracy") == figures
    assert corrections(work, work.take("soup"))[tuple(last[1:])] == ("c",)
    compared = langview.compare(work.root).methods["labels:main"]
    assert (compared.pair_accuracy, compared.clips) == (figures["pair_accuracy"], 3)


def test_undo_brings_back_what_a_choice_or_a_withdrawal_replaced(work):
    page = Page(work)
    first = dict(page.where)
    from_a_file = Judgement.of(work.take("soup"), (1, 2), ["b"], origin="file")
    work.judgements.save(from_a_file)
    chosen = page.step("choose", good=["c"])["undo"]
    assert page.step("skip", **first)["undo"] is None
    withdrawn = page.step("withdraw", **first)
    assert (withdrawn["done"], withdrawn["clip"]["judged"], judged(work)) == (0, None, {})
    assert page.step("undo", undo=withdrawn["undo"])["clip"]["judged"] == {"good": ["c"], "poor": []}
    for _ in range(2):  # as when the reply is lost
        page.step("undo", undo=chosen)
        assert list(work.judgements) == [from_a_file]


def test_a_clip_from_the_timeline_is_judged_and_the_queue_then_goes_on_where_it_was(work):
    page = Page(work)
    assert page.step("show", place=["soup", 0, 1])["clip"]["narrations"] == ["Stir. 0"]
    turn = page.step("choose", good=["b"])
    assert (turn["clip"]["place"], turn["done"]) == (["soup", 1, 2], 1)
    assert [each["good"] for each in turn["clip"]["timeline"]] == [["b"], None, None, None]


@pytest.mark.parametrize(
    ("order", "step", "message"),
    [
        ("take", {"good": ["d"]}, "has no view 'd'"),
        ("take", {"good": ["a"], "poor": ["a"]}, "both good and poor"),
        ("take", {}, "Bad Request"),
        ("take", {"good": ["a"], "place": ["soup", 0, 9]}, "has no clip at 0 s"),
        ("take", {"good": ["a"], "place": ["tea", 0, 1]}, "has no clip at 0 s"),
        ("sample", {"good": ["a"], "position": 1}, "only a clip that was drawn"),
    ],
)
def test_a_choice_that_does_not_fit_is_refused_and_saves_nothing(work, order, step, message):
    with pytest.raises(Refusal) as refusal:
        Page(work, order).step("choose", **step)
    assert message in refusal.value.text and not judged(work)


def test_a_choice_that_the_store_refuses_does_not_count_as_done(work, monkeypatch):
    def full(*_):
        raise StorageError("No space left on device.")

    page = Page(work)
    monkeypatch.setattr(Judgements, "save", full)
    with pytest.raises(Refusal) as refusal:
        page.step("choose", good=["b"])
    assert refusal.value.text == "No space left on device."
    assert (page.step("show")["done"], page.clip["judged"]) == (0, None)


class Bucket:
    """The calls of s3fs that a workspace makes."""

    def __init__(self):
        self.objects = {}

    def pipe_file(self, uri, data, mode):
        self.objects[uri] = data

    def cat_file(self, uri):
        if uri not in self.objects:
            raise FileNotFoundError(uri)
        return self.objects[uri]

    def rm_file(self, uri):
        self.objects.pop(uri, None)

    def ls(self, uri, detail):
        below = [key.removeprefix(f"{uri}/").split("/") for key in list(self.objects) if key.startswith(f"{uri}/")]
        return [{"name": f"{uri[5:]}/{name}", "type": "directory" if rest else "file"} for name, *rest in below]

    def info(self, uri):
        return {"type": "directory"} if self.ls(uri, True) else {"type": "file", "size": len(self.cat_file(uri))}


def test_both_pages_serve_a_workspace_in_a_bucket_on_loopback_and_only_with_the_token(tmp_path, monkeypatch):
    bucket = Bucket()
    monkeypatch.setattr("langview.io.s3.filesystem", lambda: bucket)
    monkeypatch.setattr("langview.io.s3._check_bucket", lambda *_: None)
    work = studies.make_work(Location.of("s3://bucket"), studies.cameras(tmp_path))
    with served(session_of(work)) as url, client(url) as page, client(url.partition("?")[0]) as stranger:
        assert url.startswith("http://127.0.0.1:")
        clip = page.post("/turn", json={"order": "take"}).json()["clip"]
        video = f"/videos/{clip['video']}.mp4"
        assert page.get(video).content[4:8] == b"ftyp"
        choice = {"order": "take", "action": "choose", "place": clip["place"], "good": ["doorcam"]}
        refused = [stranger.get("/"), stranger.get(video), stranger.post("/turn", json=choice)]
        assert {each.status_code for each in refused} == {403} and not judged(work)
        page.post("/turn", json=choice).raise_for_status()
    with studies.serving(work) as url, client(url) as page:
        answer = {"ticket": page.post("/turn", json={"judge": "a"}).json()["ticket"], "choice": "tie", "seconds": 1}
        page.post("/turn", json={"judge": "a", "answer": answer}).raise_for_status()
    assert judged(work) == {("minestrone", 0, "review"): (("doorcam",), ())}
    assert sum("/answers/" in key for key in bucket.objects) == 1
