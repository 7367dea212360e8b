"""The review in Chromium, used as a person would."""

import base64
import io
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import langview
from langview.api.review import ReviewResult
from langview.cli.viewing import review_summary
from langview.errors import StorageError
from langview.workspace.judgements import Judgements
from tests.support import standin
from tests.support.browser import LAPTOP, PHONE, chromium, overflows, tab
from tests.support.here import without_ray
from tests.support.pages import served
from tests.support.reviews import judged, make_work, session_of
from tests.support.selectors import lamp_workspace
from tests.support.videos import frame_number, view_of, write_video

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="document.title=1">' + "long" * 30


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def reach(page, count):
    """Wait until the clip has played long enough to be judged."""
    page.locator("body:has(.picture:enabled) #count", has_text=count).wait_for()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_corrections_made_by_key_outlast_a_killed_server_and_relabeling_and_are_what_train_reads(
    browser, tmp_path, monkeypatch
):
    without_ray(monkeypatch)
    work, config = lamp_workspace(tmp_path, [("a", 3, 6, "train", False), ("d", 3, 1, "val", False)])
    command = [sys.executable, "-m", "langview", "review", work.root.uri, "--order", "take"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, tab(browser) as page:
        try:
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            reach(page, "1 of 7")
            press(page, "3")
            reach(page, "2 of 7")
            press(page, "Shift+Digit1", "Shift+Digit2", "x", "3", "Enter")
            reach(page, "3 of 7")
            press(page, "s")
            reach(page, "4 of 7")
            press(page, "2")
            reach(page, "5 of 7")
            page.reload()
            reach(page, "5 of 7")
            press(page, "u")
            reach(page, "4 of 7 · 3 done")
            press(page, "ArrowRight")
            reach(page, "5 of 7")
            press(page, "1")
            reach(page, "6 of 7")
        finally:
            server.kill()
        server.wait()
        press(page, "2")
        page.get_by_text("This may not have been saved").wait_for()

    langview.label(work.root, config=standin.config("another"), overwrite=True)
    rows = [row for row in langview.export(work.root, "labels").to_pylist() if row["take"] == "a"]
    corrected = {row["start"]: row["best"] for row in rows if row["source"] == "correction"}
    assert corrected == {0: ["a2"], 1: ["a0", "a1"], 4: ["a0"]}
    assert judged(work)["a", 1, "review"] == (("a0", "a1"), ("a2",))

    class Launched(Exception):
        pass

    def launch(spec, *_):
        raise Launched(spec.examples.train)

    monkeypatch.setattr("langview.training.trainer.launch", launch)
    with pytest.raises(Launched) as launched:
        langview.train(work.root, config=config)
    ((read,),) = launched.value.args
    own = work.run("main").labels("a").best
    expected = own.copy()
    expected[[0, 1, 4]] = [[0, 0, 1], [1, 1, 0], [1, 0, 0]]
    assert read.best.tolist() == expected.tolist() != own.tolist()


def test_views_of_different_offsets_and_rates_are_within_a_frame_of_each_other_as_they_play_and_loop(browser, tmp_path):
    cameras = [(30, 0.0, "a.mp4", "libx264"), (25, 1.37, "b.avi", "mjpeg"), (60, 0.52, "c.mkv", "mpeg4")]
    views = [
        view_of(write_video(tmp_path / name, 3, fps=fps, codec=codec), offset=offset)
        for fps, offset, name, codec in cameras
    ]
    work = make_work(tmp_path / "work", views, clips=1)
    # Reads what the page shows at each of its own frames, through two loops.
    watch = """() => new Promise((done) => {
        const video = document.querySelector("video"), seen = [];
        let loops = 0, last = 0;
        (function look() {
            seen.push([...document.querySelectorAll("figure canvas")].map((canvas) => canvas.toDataURL()));
            loops += video.currentTime < last;
            last = video.currentTime;
            loops < 2 ? requestAnimationFrame(look) : done(seen);
        })();
    })"""
    with served(session_of(work, min_seconds=1)) as url, tab(browser) as page:
        page.goto(url)
        reach(page, "1 of 1")
        seen = set(map(tuple, page.evaluate(watch)))
        press(page, "ArrowUp", "ArrowUp", "Space")
        assert page.locator("video").evaluate("video => [video.playbackRate, video.paused]") == [2, True]
    assert len(seen) >= 3
    for pictures in seen:
        files = (Image.open(io.BytesIO(base64.b64decode(each.partition(",")[2]))) for each in pictures)
        numbers = [frame_number(np.asarray(file.convert("RGB"))) for file in files]
        times = [number / fps - offset for number, (fps, offset, *_) in zip(numbers, cameras, strict=True)]
        assert max(times) - min(times) < 1 / 25


def test_the_sample_hides_the_label_shows_the_accuracy_and_loses_no_choice_to_a_double_press_or_a_fault(
    browser, tmp_path, monkeypatch
):
    def full(*_):
        raise StorageError("No space left on device.")

    views = [view_of(write_video(tmp_path / f"{name}.mp4", 4)) for name in "ab"]
    session = session_of(work := make_work(tmp_path / "work", views))
    with served(session) as url, tab(browser) as page:
        page.goto(url)
        reach(page, "1 of 4")
        assert page.locator(".tags").all_inner_texts() == ["Label", ""]
        page.locator("#timeline").click(position={"x": 5, "y": 5})
        page.get_by_role("heading", name="Stir. 0").wait_for()
        page.get_by_label("Which clips").select_option(label="Random sample, blind")
        page.locator(".blind .picture:enabled").first.wait_for()
        assert (
            not re.search("Label|confidence", page.locator("main").inner_text()) and not page.locator(".model").count()
        )
        page.evaluate(
            """async () => {
                const key = {key: "1", code: "Digit1", bubbles: true};
                const press = () => document.body.dispatchEvent(new KeyboardEvent("keydown", key));
                press();
                await new Promise((playing) => document.addEventListener("play", playing, {capture: true}));
                press();
            }"""
        )
        reach(page, "2 of 4 · 1 done")
        with monkeypatch.context() as patch:
            patch.setattr(Judgements, "save", full)
            press(page, "2")
            page.get_by_text("This may not have been saved. No space left on device.").wait_for()
        page.get_by_role("button", name="Try again").click()
        page.get_by_text("Pair accuracy 50% (9% to 91%) in 2 sampled clips").wait_for()
    assert sorted((origin, good) for (*_, origin), (good, _) in judged(work).items()) == [
        ("sample", ("a",)),
        ("sample", ("b",)),
    ]
    assert review_summary(ReviewResult(session.corrected(), session.accuracy())) == [
        "Corrected or confirmed so far: 2 clips.",
        "Pair accuracy on 2 clips of the random sample: 50.0% (9.5% to 90.5%).",
    ]


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_twelve_views_and_every_button_fit_the_screen_and_users_text_stays_text(browser, tmp_path, device):
    view = view_of(write_video(tmp_path / "a.mp4", 1))
    views = [view.model_copy(update={"name": f"{HOSTILE}{index}"}) for index in range(12)]
    work = make_work(tmp_path / "work", views, ("<b>soup",), clips=1, text=HOSTILE)
    with served(session_of(work)) as url, tab(browser, device) as page:
        page.goto(url)
        reach(page, "1 of 1")
        assert page.get_by_role("heading").first.inner_text() == f"{HOSTILE} 0" and not overflows(page)
        covered = """buttons => buttons.filter((button) => {
            const { x, y, width, height } = button.getBoundingClientRect();
            return width && !button.contains(document.elementFromPoint(x + width / 2, y + height - 1));
        }).length"""
        assert page.locator("button").evaluate_all(covered) == 0
        page.locator(".picture").last.tap() if device is PHONE else press(page, "=")
        page.get_by_text("All done").wait_for()
    assert judged(work) == {("<b>soup", 0, "review"): ((f"{HOSTILE}11",), ())}
