"""The report and the study in Chromium, used as a reader and a judge would."""

import dataclasses
import io
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import langview
from langview.evaluation.record import Evaluation, save_evaluation
from langview.reporting.attention import Insight, overlay
from tests.support import reports, studies
from tests.support.browser import LAPTOP, PHONE, chromium, overflows, tab
from tests.support.pages import client
from tests.support.videos import frame_number, view_of, write_video

pytestmark = pytest.mark.slow

HOSTILE = '</script><img src=x onerror="document.title=1">' + "long" * 30


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    workspace = reports.make_work(tmp_path_factory.mktemp("report"), takes=(HOSTILE, "stew"), text=HOSTILE)
    run, stew = workspace.run("main"), workspace.take("stew")
    clips = (*stew.clips[:3], stew.clips[3].model_copy(update={"narrations": ("Add the CRÈME.",)}))
    workspace.save_take(stew.model_copy(update={"clips": clips}))
    run.save_labels(dataclasses.replace(run.labels("stew"), confidence=np.array([0.9, 0.1, np.nan, 0.8])))
    metrics = {f"metric{index}": f"Metric {index}" for index in range(6)}
    table = {"metrics": metrics, "methods": {HOSTILE: dict.fromkeys(metrics, 0.5)}, "intervals": {}, "differences": {}}
    save_evaluation(workspace, Evaluation(**table, under_test=HOSTILE, clips=8, takes=2))
    place = ("stew", (3.0, 4.0), "left")
    seen = Insight({place: overlay(np.eye(4), stew.views[0], "squash")}, {place: (0, 0)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("langview.reporting.page.read_card", lambda _: reports.CARD)
        patch.setattr("langview.reporting.page.look_inside", lambda *_: seen)
        return Path(langview.report(workspace.root).path).as_uri()


def visible_clips(page):
    facts = page.locator("article:visible .facts").all_inner_texts()
    return [("stew" if text.startswith("stew") else "other", int(text.split("0:")[1][:2])) for text in facts]


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_report_opens_offline_fits_the_screen_and_runs_no_users_text(browser, report, device):
    with tab(browser, device, offline=True) as page:
        requests, messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(report)
        page.get_by_role("link", name="Clips", exact=True).click()
        assert page.locator(".narrations").first.inner_text() == HOSTILE
        assert (
            page.locator("article img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 64
        )
        assert page.title().endswith("LangView") and not overflows(page)
        assert [url for url in requests if not url.startswith("data:")] == [report] and not messages


def test_the_reports_clips_can_be_filtered_sorted_and_reached_by_links(browser, report):
    with tab(browser) as page:
        page.goto(report)
        page.get_by_role("searchbox").fill("stew")  # a take's name, which no clip says
        assert not visible_clips(page)
        page.get_by_role("searchbox").fill("crème add")
        assert (visible_clips(page), page.locator("output").inner_text()) == ([("stew", 3)], "1 of 8")
        page.locator(".timeline .links a").last.click()
        assert "CRÈME" in page.locator("article:target").inner_text()
        page.locator(".timeline a").first.click()
        assert visible_clips(page) == [("other", at) for at in range(4)]
        page.get_by_label("Take", exact=True).select_option("stew")
        for order, starts in [("Least confident", [1, 3, 0, 2]), ("Most confident", [0, 3, 1, 2])]:
            page.get_by_label("Order").select_option(label=order)
            assert [start for _, start in visible_clips(page)] == starts
        page.get_by_label("Order").select_option(label="Selector least sure")
        page.get_by_label("Best view").select_option("right")
        assert visible_clips(page) == [("stew", 1), ("stew", 2)]
        page.get_by_label("Split").select_option("val")
        assert visible_clips(page) == [("stew", 2)]
        page.locator(".scatter circle").click()
        assert len(visible_clips(page)) == 8 and "CRÈME" in page.locator("article:target").inner_text()
        page.get_by_label("Kind of clip").select_option("differs")
        assert visible_clips(page) == [("other", 3), ("stew", 3)]
        assert not page.locator("img.attention").is_visible()
        page.get_by_label("Attention maps").check()
        assert page.locator("img.attention").is_visible()


def start(page, url, judge="Ada"):
    page.goto(url)
    page.get_by_label("Your name").fill(judge)
    page.keyboard.press("Enter")


def reach(page, count):
    page.locator(f"#question:has(.choices button:enabled) #count:text-is('{count}')").wait_for()


def frames_on_show(page):
    script = """video => {
        const canvas = Object.assign(document.createElement("canvas"), {width: 64, height: 48});
        canvas.getContext("2d").drawImage(video, 0, 0);
        return [...atob(canvas.toDataURL().split(",")[1])].map(sign => sign.charCodeAt(0));
    }"""
    files = [bytes(video.evaluate(script)) for video in page.locator("video").all()]
    return [frame_number(np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))) for file in files]


def answers(workspace, column):
    return sorted(langview.export(workspace.root, "answers")[column].to_pylist())


@pytest.mark.parametrize("container", ["mp4", "webm"])
def test_two_views_that_no_browser_could_play_loop_in_step(browser, tmp_path, container):
    early = view_of(write_video(tmp_path / "a.avi", 3, codec="mjpeg"), offset=1.0)
    late = view_of(write_video(tmp_path / "b.mkv", 3, codec="mpeg4", first=1010))
    workspace = studies.make_work(tmp_path, [early, late], clips=1)
    with studies.serving(workspace, compare="view:a vs view:b", min_seconds=1) as url, tab(browser) as page:
        if container == "webm":
            page.add_init_script("HTMLMediaElement.prototype.canPlayType = () => ''")
        start(page, url)
        reach(page, "1 of 1")
        assert page.locator("#left").get_attribute("src").partition("?")[0].endswith(container)
        page.locator("#left").evaluate("video => new Promise(done => video.addEventListener('seeked', done))")
        page.locator("#left").evaluate(
            "video => new Promise(done => setInterval(() => video.currentTime > 0.3 && !video.ended && done(), 10))"
        )
        page.keyboard.press("Space")
        assert page.locator("video").evaluate_all("videos => videos.every(video => video.paused)")
        first, second = sorted(frames_on_show(page))
        assert 10 <= first < 20 and abs(second - 1000 - first) <= 2  # a busy machine may hold one back for a moment


def test_a_judge_answers_by_key_goes_back_and_goes_on_after_a_restart(browser, tmp_path):
    workspace = studies.make_work(tmp_path)
    with tab(browser, {"viewport": {"width": 1280, "height": 800}}) as page:
        with studies.serving(workspace, compare="selector vs ego") as url:
            start(page, url)
            reach(page, "1 of 3")
            assert page.locator("header").get_by_text("Ada").is_visible()
            left_is_the_selectors = frames_on_show(page)[0] // 1000 == 1
            assert not any(secret in page.content() for secret in (*studies.VIEWS, "selector", studies.NARRATION))
            page.keyboard.press("ArrowLeft" if left_is_the_selectors else "ArrowRight")
            reach(page, "2 of 3")
            assert answers(workspace, "outcome") == ["win"]
            page.keyboard.press("Backspace")
            reach(page, "1 of 3")
            assert ("Left" if left_is_the_selectors else "Right") in page.get_by_role(
                "button", pressed=True
            ).inner_text()
            page.keyboard.press("ArrowRight" if left_is_the_selectors else "ArrowLeft")
            reach(page, "2 of 3")
            page.reload()
            reach(page, "2 of 3")
        page.keyboard.press("ArrowDown")
        page.get_by_text("Your answer may not have been saved").wait_for()
        bar, question, last = (page.locator(part).bounding_box() for part in ("#trouble", "#question", "footer"))
        assert bar["y"] + bar["height"] <= question["y"] and last["y"] + last["height"] <= 800
        with studies.serving(workspace, port=urlsplit(url).port) as url:
            page.get_by_role("button", name="Try again").click()
            page.get_by_text("open its new address").wait_for()
            page.goto(url)
            reach(page, "2 of 3")
            page.keyboard.press("ArrowDown")
            reach(page, "3 of 3")
            page.keyboard.press("ArrowDown")
            page.get_by_text("You have judged all 3 pairs").wait_for()
    assert answers(workspace, "outcome") == ["loss", "tie", "tie"]


@pytest.mark.parametrize(
    "act",
    [
        'document.querySelector("[data-value=tie]").click()',
        'document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "0", bubbles: true}))',
    ],
    ids=["click", "key"],
)
def test_the_second_half_of_a_double_click_or_press_does_not_answer_the_next_pair(browser, tmp_path, act):
    workspace = studies.make_work(tmp_path)
    with studies.serving(workspace, compare="selector vs ego") as url, tab(browser) as page:
        start(page, url)
        reach(page, "1 of 3")
        playing = 'new Promise((done) => document.addEventListener("play", done, {capture: true}))'
        page.evaluate(f"async () => {{ {act}; await {playing}; {act}; }}")
        reach(page, "2 of 3")
    assert answers(workspace, "choice") == ["tie"]


def test_on_a_phone_both_videos_and_the_buttons_fit_and_a_tap_answers(browser, tmp_path):
    workspace = studies.make_work(tmp_path)
    with studies.serving(workspace, compare="selector vs ego") as url, tab(browser, PHONE) as page:
        start(page, url)
        reach(page, "1 of 3")
        top, bottom, stop = (page.locator(part).bounding_box() for part in ("#left", "#right", "footer"))
        assert top["y"] + top["height"] <= bottom["y"] and top["height"] == bottom["height"] > 180
        assert stop["y"] + stop["height"] <= PHONE["viewport"]["height"] and not overflows(page)
        page.get_by_role("button", name="Top", exact=True).tap()
        reach(page, "2 of 3")
        page.get_by_role("button", name="Stop for now").tap()
        page.get_by_label("Your name").fill("Bo")
        page.get_by_role("button", name="Start").tap()
        reach(page, "1 of 3")
    assert answers(workspace, "choice") == ["left"]


def test_a_page_from_another_origin_cannot_answer(browser, tmp_path):
    workspace = studies.make_work(tmp_path)
    (tmp_path / "other.html").write_text("<p>Another page</p>")
    with studies.serving(workspace) as url, client(url) as judge, tab(browser) as page:
        ticket = judge.post("/turn", json={"judge": "a"}).json()["ticket"]
        body = {"judge": "a", "answer": {"ticket": ticket, "choice": "left", "seconds": 1}}
        post = """([url, body]) => Promise.allSettled(["cors", "no-cors"].map(mode => fetch(url,
            {method: "POST", mode, headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)})))"""
        for address, saved in [((tmp_path / "other.html").as_uri(), []), (url, ["left"])]:
            page.goto(address)
            page.evaluate(post + ".then(() => 0)", [url.replace("?", "turn?"), body])
            assert answers(workspace, "choice") == saved
