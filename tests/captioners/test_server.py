"""The `server` engine against a mock server on loopback. test_real_vllm.py has it against a real one."""

import base64
import contextlib
import email.utils
import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError
from langview.inference.stage import Request
from langview.models.captioners import server
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.server import ServerEngine
from langview.runtime.hardware import Hardware, Node
from tests.support.program import exported, langview
from tests.support.videos import write_take

KEY = "sk-made-up-for-this-test"
LAPTOP = Hardware((Node(2, 0, 8 << 30),))


def chat(body):
    """Answer as vLLM does. A token is a word, and its log-probability is minus its length."""
    reply = {"choices": [{"message": {"content": " A red picture.\n"}}]}
    if "prompt_logprobs" in body:
        user, assistant = body["messages"]
        words = ["<user>", *["<pixels>"] * 5, *user["content"][-1]["text"].split(), "<end>", "<assistant>"]
        scored = [{word: {"logprob": -len(word)}} for word in words + assistant["content"].split()]
        reply["prompt_logprobs"] = [None, *scored]
    return 200, reply, {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append({"path": self.path, "headers": self.headers, "body": body})
        outcome = self.server.script.pop(0) if self.server.script else self.server.respond(body)
        if outcome == "hang up":
            return
        status, reply, headers = outcome
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.seen, mock.script, mock.respond = [], [], chat
        mock.url = f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Makes the client's pauses instant, and records them."""

    class Clock:
        def __init__(self):
            self.pauses = []
            self.sleep, self.time = self.pauses.append, time.time

        def monotonic(self):
            return sum(self.pauses)

    clock = Clock()
    monkeypatch.setattr(server, "time", clock)
    return clock


def model(mock, **settings):
    given = {"name": "remote", "engine": "server", "model": "m", "url": mock.url, "prompt": "What is done?"}
    given["api_key_env"] = "OPENAI_API_KEY"
    return ServerEngine(ServerEngine.prepare(CaptionerSettings(**given | settings), LAPTOP))


def request(*queries):
    frames = np.zeros((2, 16, 24, 3), np.uint8)
    frames[0, ..., 0] = frames[1, ..., 2] = 200
    return Request(frames, 4.0, queries or (CAPTION,))


def picture(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def test_a_caption_is_asked_in_plain_openai_terms_with_the_frames_in_order(mock):
    assert model(mock).answer([request()]) == [{CAPTION: "A red picture."}]

    (seen,) = mock.seen
    assert (seen["path"], seen["headers"]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    *images, text = seen["body"].pop("messages")[0]["content"]
    assert seen["body"] == {"model": "m", "temperature": 0, "max_tokens": 40}
    assert text == {"type": "text", "text": "What is done?"}
    sent = [picture(image["image_url"]["url"].removeprefix("data:image/png;base64,")) for image in images]
    np.testing.assert_array_equal(sent, request().frames)


def test_a_video_is_sent_with_its_frame_rate(mock):
    model(mock, video=True).answer([request()])

    body = mock.seen[0]["body"]
    frames = body["messages"][0]["content"][0]["video_url"]["url"].removeprefix("data:video/jpeg;base64,")
    np.testing.assert_array_equal([picture(frame) for frame in frames.split(",")], request().frames)
    assert body["media_io_kwargs"]["video"]["fps"] == 0.5


def test_engine_args_add_and_remove_fields_of_the_request(mock):
    model(mock, engine_args={"max_tokens": None, "max_completion_tokens": 99}).answer([request()])

    assert "max_tokens" not in mock.seen[0]["body"]
    assert mock.seen[0]["body"]["max_completion_tokens"] == 99


def test_a_likelihood_sums_the_tokens_of_the_narration_alone(mock):
    answers = model(mock).answer([request("cuts an onion", "What is done? <end>")])

    assert answers == [{"cuts an onion": -(4 + 2 + 5), "What is done? <end>": -(4 + 2 + 5 + 5)}]


@pytest.mark.parametrize("status", [200, 400, 422])
def test_a_server_without_likelihoods_says_to_use_cider(mock, status):
    caption = chat({})[1]
    mock.respond = lambda body: (status if "prompt_logprobs" in body else 200, caption, {})

    with pytest.raises(InputError, match=r"gives no likelihoods .* label\.scorer=cider"):
        model(mock).answer([request("cuts")] * 50)
    assert len(mock.seen) <= 16


@pytest.mark.parametrize("status", [400, 401], ids=["a clip's failure", "the job's"])
def test_no_request_outlives_the_call_that_made_it(mock, status):
    both, late = threading.Barrier(2, timeout=20), []

    def respond(body):
        if body["messages"][-1]["content"] == "cuts":
            both.wait()
            time.sleep(0.2)
            late.append(body)
        elif "prompt_logprobs" not in body:
            both.wait()
            return status, {}, {}
        return chat(body)

    mock.respond = respond
    with contextlib.suppress(InputError):
        model(mock).answer([request(CAPTION, "cuts")])

    assert len(late) == 1


def test_a_refused_clip_fails_alone_and_is_not_taken_for_a_server_without_likelihoods(mock):
    mock.script += [(400, {"error": {"message": "The prompt is too long."}}, {})] * 2

    failed, answered = model(mock, concurrency=1).answer([request("cuts"), request("stirs")])

    assert str(failed) == f"{mock.url} answered 400: The prompt is too long"
    assert answered == {"stirs": -5}


def test_requests_from_all_threads_fill_the_bound_and_keep_to_it(mock):
    three_at_once = threading.Barrier(3, timeout=20)
    under_way, most = [], []

    def respond(body):
        under_way.append(1)
        three_at_once.wait()
        time.sleep(0.02)
        most.append(len(under_way))
        under_way.pop()
        return chat(body)

    mock.respond = respond
    captioner = model(mock, concurrency=3)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(captioner.answer, [[request()] * 2] * 6))

    assert (len(most), max(most)) == (12, 3)


def test_passing_failures_are_tried_again_after_growing_pauses(mock, clock):
    mock.script += [(503, b"", {}), "hang up", (429, b"", {}), (500, b"<html>", {})]

    assert model(mock).answer([request()]) == [{CAPTION: "A red picture."}]
    assert clock.pauses == pytest.approx([0.5, 1, 2, 4], rel=0.25)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(mock, clock, as_date):
    header = email.utils.formatdate(time.time() + 90, usegmt=True) if as_date else "90"
    mock.script.append((429, b"", {"Retry-After": header}))

    assert model(mock).answer([request()]) == [{CAPTION: "A red picture."}]
    assert sum(clock.pauses) == pytest.approx(90, abs=10 if as_date else 1e-6)


@pytest.mark.parametrize(("header", "seconds"), [("", 0), ("soon", 0), ("-3", 0), ("nan", 0), ("inf", 3600)])
def test_a_senseless_retry_after_stalls_nothing_for_good(header, seconds):
    assert server.retry_after_seconds(header) == seconds


def test_a_silent_server_times_out(mock):
    ended = threading.Event()
    mock.respond = lambda body: ended.wait(20) and "hang up"

    (error,) = model(mock, timeout_seconds=0.05, retries=1).answer([request()])
    ended.set()

    assert str(error) == f"{mock.url} gave no answer within 0.05 s"


def test_a_dead_server_is_not_waited_for_anew_by_every_request_and_may_come_back(mock):
    mock.respond = lambda body: (503, b"", {})
    captioner = model(mock, concurrency=1, retries=5)

    assert all(isinstance(answer, RunError) for answer in captioner.answer([request()] * 20))
    assert len(mock.seen) == 4 * 6 + 16
    mock.respond = chat
    assert captioner.answer([request()]) == [{CAPTION: "A red picture."}]


@pytest.mark.parametrize(("status", "advice"), [(401, "OPENAI_API_KEY"), (404, "`url`"), (308, "`url`")])
def test_a_wrong_key_or_address_stops_the_job_and_the_message_holds_no_key(mock, status, advice):
    mock.respond = lambda body: (status, {"error": f"{'x' * 290} {KEY} is wrong"}, {"Location": f"{mock.url}/other"})

    with pytest.raises(InputError, match=advice) as caught:
        model(mock).answer([request()])
    assert KEY[:6] not in str(caught.value)
    assert len(mock.seen) == 1


def test_openais_key_is_not_sent_to_another_server_unasked(mock):
    mock.respond = lambda body: (401, {"error": "who are you?"}, {})
    with pytest.raises(InputError, match=r"No key was sent: name the variable .* `api_key_env`"):
        model(mock, api_key_env=None).answer([request()])
    assert [seen["headers"]["Authorization"] for seen in mock.seen] == [None]


def test_the_key_comes_from_the_named_variable_or_is_left_out(mock, monkeypatch):
    monkeypatch.delenv("OTHER_KEY", raising=False)
    model(mock, api_key_env="OTHER_KEY").answer([request()])
    monkeypatch.setenv("OTHER_KEY", "other\n")
    model(mock, api_key_env="OTHER_KEY").answer([request()])

    assert [seen["headers"]["Authorization"] for seen in mock.seen] == [None, "Bearer other"]


@pytest.mark.parametrize(
    "reply",
    [
        b"<html>",
        pytest.param(b"[" * 9999, id="deep"),
        [],
        {"choices": []},
        {"choices": [{"message": {"content": None}}]},
    ],
)
def test_a_reply_without_a_caption_is_a_failure_and_never_a_result(mock, reply):
    mock.script.append((200, reply, {}))

    assert isinstance(model(mock).answer([request()])[0], RunError)


@pytest.mark.parametrize("settings", [{"url": None}, {"adapter": "lora"}, {"gpus": 1}, {"precision": "float16"}])
def test_settings_that_a_server_cannot_follow_are_refused(mock, settings):
    with pytest.raises(InputError, match=f"captioner remote: .*`{next(iter(settings))}`"):
        model(mock, **settings)


@pytest.mark.slow
def test_label_through_a_server_neither_stores_nor_shows_the_key(mock, tmp_path):
    mock.script.append((400, {"error": f"Too long for {KEY}"}, {}))
    remote = {"name": "remote", "engine": "server", "model": "m", "url": mock.url, "api_key_env": "OPENAI_API_KEY"}
    captioners, work = json.dumps([remote]), tmp_path / "work"
    langview("import", write_take(tmp_path / "take"), work)

    done = langview("label", work, "--config=cpu", f"--set=captioners={captioners}", "--set=label.scorer=cider")

    assert {seen["headers"]["Authorization"] for seen in mock.seen} == {f"Bearer {KEY}"}
    assert [row["caption"] for row in exported(work, "scores")].count("A red picture.") == 7
    assert exported(work, "problems")[0]["reason"].endswith("answered 400: Too long for <key>")
    assert KEY not in done.stdout + done.stderr
    assert not any(KEY.encode() in file.read_bytes() for file in work.rglob("*") if file.is_file())
