"""The study through its requests and its command."""

import csv
import io
import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import av
import pytest
from typer.testing import CliRunner

import langview
from langview import InputError
from langview.cli.main import build_app
from langview.records import Problem, Step
from langview.studying.store import Store
from tests.support import reports
from tests.support.pages import client
from tests.support.studies import NARRATION, VIEWS, add_take, cameras, make_work, serving
from tests.support.videos import frame_number

pytestmark = pytest.mark.slow

LABELS = "labels vs labels:worst"


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    return cameras(tmp_path_factory.mktemp("footage"))


@pytest.fixture
def work(tmp_path, views):
    return make_work(tmp_path, views)


def turn(page, judge, ticket=None, choice=None, **more):
    answer = {"answer": {"ticket": ticket, "choice": choice, "seconds": 1.5}} if choice else {}
    return page.post("/turn", json={"judge": judge} | answer | more).raise_for_status().json()


def on_the_left(page, ticket):
    """Tell the view by its pixels, as a judge must."""
    with av.open(io.BytesIO(page.get(f"/videos/{ticket}-left.mp4").content)) as container:
        return VIEWS[frame_number(next(container.decode()).to_ndarray(format="rgb24")) // 1000]


def judge_all(page, judge, favourite):
    ticket = turn(page, judge)["ticket"]
    while ticket:
        choice = "tie" if favourite is None else "left" if on_the_left(page, ticket) == favourite else "right"
        ticket = turn(page, judge, ticket, choice)["ticket"]


def test_the_summary_follows_what_judges_saw_and_shows_in_the_report(work):
    with serving(work, compare=LABELS) as url, client(url) as page:
        for judge, favourite in [("a", VIEWS[0]), ("b", VIEWS[0]), ("c", VIEWS[2]), ("d", None)]:
            judge_all(page, judge, favourite)
    (verdict,) = langview.study(work.root, summary=True).comparisons
    assert (verdict.win, verdict.loss, verdict.tie) == (0.5, 0.25, 0.25)
    assert (verdict.judges, verdict.pairs, verdict.answers, verdict.p) == (4, 4, 16, 2 / 2**4)
    assert verdict.agreement == pytest.approx(1 / 6)
    assert reports.page_of(work, clips=0).texts(".//*[@class='verdict']") == [
        "labels:main against labels:main:worst 4 pairs, 4 judges, p = 0.125, agreement 17% 50% 25% 25%"
    ]


def test_an_answer_is_saved_at_once_and_a_judge_goes_on_after_a_restart(work):
    with serving(work, compare=LABELS) as url, client(url) as page:
        first = turn(page, "Zoë Smith")["ticket"]
        second = turn(page, "Zoë Smith", first, "left")
        assert langview.export(work.root, "answers")["choice"].to_pylist() == ["left"]
    with serving(work) as url, client(url) as page:
        assert turn(page, " zoe\u0308  SMITH") == second
        assert (second["done"], second["total"], second["previous"]) == (1, 4, first)
        assert turn(page, "zoë smith", again=first)["done"] == 0
        assert turn(page, "zoë smith", first, "tie") == second
        assert turn(page, "someone else")["done"] == 0
    assert langview.export(work.root, "answers")["choice"].to_pylist() == ["tie"]


def test_going_back_follows_the_judges_own_answers_and_shows_them_after_more_pairs_are_drawn(work):
    with serving(work, compare=LABELS, pairs=2) as url, client(url) as page:
        first = turn(page, "a")["ticket"]
        second = turn(page, "a", first, "left")["ticket"]
        turn(page, "a", second, "right")
    add_take(work, "more", work.take("minestrone").views, 4)
    with serving(work, pairs=8) as url, client(url) as page:
        given = [(first, "left"), (second, "right")]
        now = turn(page, "a")
        while now["ticket"]:
            assert (now["previous"], now["choice"], now["done"]) == (given[-1][0], None, len(given))
            given.append((now["ticket"], "tie"))
            now = turn(page, "a", now["ticket"], "tie")
        turn(page, "a", first, "left")
    with serving(work) as url, client(url) as page:
        now = turn(page, "a")
        for done, (ticket, choice) in reversed(list(enumerate(given))):
            now = turn(page, "a", again=now["previous"])
            assert (now["ticket"], now["choice"], now["done"]) == (ticket, choice, done)
    assert len(given) == 8


def test_a_study_that_cannot_have_its_port_writes_nothing(work):
    def stored():
        return {file: file.read_bytes() for file in Store(work.run("main")).folder.walk()}

    with serving(work, pairs=2) as url:
        before = stored()
        with pytest.raises(InputError, match=r"port \d+ cannot be used"):
            langview.study(work.root, port=urlsplit(url).port, overrides={"study.pairs": 3})
    assert stored() == before


def test_the_report_tells_two_seeds_apart_and_names_a_damaged_answer_that_it_leaves_out(work, caplog):
    for seed in 0, 7:
        with serving(work, compare=LABELS, seed=seed) as url, client(url) as page:
            judge_all(page, "a", None)
    damaged = next(file for file in Store(work.run("main")).folder.walk() if file.parent.name == "answers")
    damaged.write_bytes(b"{")
    page = reports.page_of(work, clips=0)
    titles = [re.search(r"worst (\(seed \d\)) (\d) pairs", text) for text in page.texts(".//*[@class='verdict']")]
    assert [title[1] for title in titles] == ["(seed 0)", "(seed 7)"]
    assert sorted(title[2] for title in titles) == ["3", "4"]
    (warning,) = page.texts(".//*[@class='warning']")
    assert f"{damaged}: this file of the study is damaged" in warning and damaged.name in caplog.text


def test_nothing_that_is_served_names_a_method_a_view_a_take_or_a_narration(work):
    with serving(work) as url, client(url) as page:
        asked = page.post("/turn", json={"judge": "a"})
        videos = [f"/videos/{asked.json()['ticket']}-{side}.mp4" for side in ("left", "right")]
        served = [
            asked,
            *(page.get(path).raise_for_status() for path in ["/", "/page.js", "/page.css", "/common.js", *videos]),
        ]
    everything = b"".join(each.content + str(each.headers).encode() for each in served)
    for secret in (*VIEWS, "minestrone", NARRATION, "selector:", "labels", "worst"):
        assert secret.encode() not in everything


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Host": "rebound.invalid", "Origin": "http://rebound.invalid"},
        {"Content-Type": "text/plain"},
    ],
)
def test_an_answer_that_is_not_from_the_page_is_refused(work, headers):
    with serving(work) as url, client(url) as page:
        answer = {"ticket": turn(page, "a")["ticket"], "choice": "left", "seconds": 1}
        assert page.post("/turn", json={"judge": "a", "answer": answer}, headers=headers).status_code == 403
    assert not len(langview.export(work.root, "answers"))


def test_without_the_token_of_this_start_nothing_is_served_and_nothing_saved(work):
    with serving(work) as earlier:
        pass
    with serving(work) as url, client(url) as page:
        ticket = turn(page, "a")["ticket"]
        body = {"judge": "a", "answer": {"ticket": ticket, "choice": "left", "seconds": 1}}
        base, token = url.split("?token=")
        for query in "", "token=", "token=\xe9", f"token={token[:-1]}", urlsplit(earlier).query:
            with client(f"{base}?{query}") as other:
                replies = [other.get(path) for path in ("/", "/page.js", "/page.css", f"/videos/{ticket}-left.mp4")]
                replies.append(other.post("/turn", json=body))
            assert [(each.status_code, token in each.text) for each in replies] == [(403, False)] * 5
    assert not len(langview.export(work.root, "answers"))


def test_only_the_page_and_its_videos_are_served_and_bad_requests_save_nothing(work):
    with serving(work) as url, client(url) as page:
        assert urlsplit(url).hostname == "127.0.0.1"
        ticket = turn(page, "a")["ticket"]
        video = f"/videos/{ticket}-left.mp4"
        assert page.get(video, headers={"Host": "rebound.invalid"}).status_code == 403
        assert page.get(video, headers={"Range": "bytes=4-7"}).content == b"ftyp"
        assert page.get(video, headers={"Range": "bytes=99999999-"}).status_code == 416
        assert {page.get(path).status_code for path in ("/videos/abc-left.mp4", "/%2e%2e/store.py")} == {404}
        answer = {"ticket": ticket, "choice": "left", "seconds": 1}
        bodies = [{"judge": " "}, {"judge": "a", "answer": answer | {"choice": "both"}}, [], {"judge": "b" * 5000}]
        assert {page.post("/turn", json=body).status_code for body in bodies} == {400}
        assert page.post("/turn", json={"judge": "b", "answer": answer}).status_code == 409
    assert not len(langview.export(work.root, "answers"))


def test_pairs_whose_footage_has_gone_are_left_out_and_named_in_the_terminal(tmp_path, caplog):
    work = make_work(tmp_path)
    (tmp_path / "doorcam.mp4").unlink()
    with serving(work) as url, client(url) as page:
        judge_all(page, "a", None)
        assert turn(page, "a").items() >= {"ticket": None, "done": 4, "total": 4, "unplayable": 3}.items()
    assert caplog.text.count("doorcam.mp4: the file is not there") == 3


def test_a_pair_is_not_shown_once_its_views_name_other_footage_than_judges_saw(work, caplog):
    with serving(work, compare=LABELS) as url, client(url) as page:
        turn(page, "a", turn(page, "a")["ticket"], "tie")
    take = work.take("minestrone")
    swapped = [view.model_copy(update={"name": name}) for view, name in zip(take.views, VIEWS[::-1], strict=True)]
    work.save_take(take.model_copy(update={"views": tuple(swapped)}))
    with serving(work) as url, client(url) as page:
        assert turn(page, "b").items() >= {"ticket": None, "unplayable": 4}.items()
    assert "its footage has changed since it was drawn" in caplog.text


@pytest.mark.parametrize(("content", "message"), [(b"{", "is damaged. Restore it"), (b'{"format": 2}', "Upgrade")])
def test_a_file_of_the_study_that_cannot_be_read_is_named(work, content, message):
    with serving(work) as url, client(url) as page:
        turn(page, "a", turn(page, "a")["ticket"], "tie")
    (file,) = (file for file in Store(work.run("main")).folder.walk() if file.parent.name == "answers")
    file.write_bytes(content)
    with pytest.raises(InputError, match=f"{file.name}.*{message}"):
        langview.study(work.root, summary=True)


def test_names_and_narrations_stay_text_in_every_exported_csv(tmp_path):
    names, formula = ("=cam", "@cam"), '=HYPERLINK("x"),\n+1'
    work = reports.make_work(tmp_path, takes=("-take",), views=names, text=formula)
    work.save_take(work.take("-take").model_copy(update={"steps": (Step(start=0, end=1, text=formula),)}))
    work.problems.replace("import", "-take", [Problem(take="-take", view="=cam", stage="import", reason=formula)])
    with serving(work, compare="view:=cam vs view:@cam") as url, client(url) as page:
        turn(page, "+judge", turn(page, "+judge")["ticket"], "left")
    for table in ("views", "clips", "steps", "scores", "labels", "selections", "problems", "answers"):
        langview.export(work.root, table, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert "'-take" in cells
        assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)], table


def test_the_command_serves_until_it_is_stopped_and_then_prints_the_summary(work):
    command = [sys.executable, "-m", "langview", "study", work.root.uri, "--set", "study.compare=selector vs ego"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with client(re.search(r"http://\S+", server.stdout.readline())[0]) as page:
                judge_all(page, "a", VIEWS[1])
        finally:
            server.send_signal(signal.SIGINT)
        row = server.stdout.read().splitlines()[1]
    assert server.returncode == 0
    assert " ".join(row.split()) == "selector:main vs ego 100.0% 0.0% 0.0% 0.250 - - 3 1 25.0%"
    printed = CliRunner().invoke(build_app(), ["study", work.root.uri, "--summary", "--json"]).stdout
    assert json.loads(printed)["comparisons"][0]["win"] == 1
