"""Sources outside disks and S3, through the real clients and against stand-ins on loopback."""

import contextlib
import random
import sys
import traceback

import fsspec
import pytest
from huggingface_hub import HfApi, constants, hf_hub_url

import langview
from langview.errors import InputError, StorageError
from langview.io import Location
from langview.io.stores import forget_listings
from langview.video.frames import read_frames
from langview.workspace import Workspace
from tests.support.lerobot import write_lerobot
from tests.support.servers import serving
from tests.support.stores import REPOSITORY, Hub, WebServer
from tests.support.videos import frame_number, write_video

DATA = random.Random(0).randbytes(3 << 20)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Gives the address at which a kind of store has the folder `footage`, and its stand-in."""
    folder = tmp_path / "footage"
    folder.mkdir()
    monkeypatch.setattr("langview.io.retries.time.sleep", lambda seconds: None)
    monkeypatch.setenv("HF_TOKEN", "hf_sesame")

    def publish(kind):
        if kind == "memory":
            fsspec.filesystem("memory").put(f"{folder}/", f"/{tmp_path.name}", recursive=True)
            stack.callback(fsspec.filesystem("memory").rm, f"/{tmp_path.name}", recursive=True)
            return f"memory://{tmp_path.name}", None
        server = Hub(folder) if kind == "hub" else WebServer(folder, sends_ranges=kind == "web")
        url = stack.enter_context(serving(server))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        assert hf_hub_url(REPOSITORY, "a").startswith(url) and HfApi().endpoint == url
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        return f"hf://datasets/{REPOSITORY}" if kind == "hub" else url, server

    forget_listings()
    with contextlib.ExitStack() as stack:
        yield publish


@pytest.mark.parametrize("kind", ["hub", "web", "web without ranges", "memory"])
def test_a_source_in_a_store_gives_the_takes_and_frames_of_the_same_folder_on_a_disk(kind, publish, tmp_path):
    for number, view in enumerate(["left", "50% wide #2"]):
        write_video(tmp_path / f"footage/pea soup/{view}.mp4", first=100 * number)
    (tmp_path / "footage/pea soup/narrations.csv").write_text("start,end,text\n0.5,1.5,Stir\n")
    source, _ = publish(kind)
    langview.import_(source, tmp_path / "there")
    langview.import_(tmp_path / "footage", tmp_path / "here")

    there, here = (Workspace.open(tmp_path / work).take("pea soup") for work in ("there", "here"))
    assert (there.view_keys, there.clips) == (here.view_keys, here.clips)
    assert there.views[1].uri == f"{source}/pea soup/left.mp4"
    assert [frame_number(frame) for frame in read_frames(there.views[0], [0.3, 1.7], (64, 48))] == [103, 117]
    assert langview.import_(source, tmp_path / "there").changed == 0
    assert not any(b"sesame" in file.read_bytes() for file in (tmp_path / "there").rglob("*") if file.is_file())


@pytest.mark.parametrize("kind", ["hub", "web"])
def test_a_look_into_a_file_fetches_little_of_it_and_outlasts_a_busy_server(kind, publish, tmp_path):
    (tmp_path / "footage/a.mp4").write_bytes(DATA)
    source, server = publish(kind)
    statuses = [503, 429, 500]
    server.refusal = lambda path, headers: (statuses.pop(), {}, b"") if statuses and "Range" in headers else None
    with (Location.of(source) / "a.mp4").open() as file:
        file.seek(2_000_000)
        assert file.read(1000) == DATA[2_000_000:2_001_000]
    assert not statuses and server.sent < 300_000


@pytest.mark.parametrize("kind", ["hub", "web"])
def test_a_file_that_changed_in_the_store_is_imported_anew(kind, publish, tmp_path):
    for view in "ab":
        write_video(tmp_path / f"footage/{view}.mp4", first=ord(view))
    source, _ = publish(kind)
    langview.import_(source, tmp_path / "work")
    write_video(tmp_path / "footage/a.mp4", first=500)
    assert langview.import_(source, tmp_path / "work").changed == 1


def test_the_hub_gets_the_token_and_its_refusals_name_the_remedy(publish, tmp_path):
    (tmp_path / "footage/a.mp4").write_bytes(b"video")
    source, hub = publish("hub")
    gate = 403, {"X-Error-Code": "GatedRepo"}, b""
    hub.refusal = lambda path, headers: None if headers.get("Authorization") == "Bearer hf_sesame" else gate
    assert (Location.of(source) / "a.mp4").read_bytes() == b"video"
    hub.refusal = lambda path, headers: gate if "resolve" in path else None
    with pytest.raises(StorageError, match=r"Accept the dataset's terms .* HF_TOKEN"):
        (Location.of(source) / "a.mp4").read_bytes()
    for wrong, cause in [("hf://datasets/maker/other", "no such dataset"), (f"{source}@v9", "not that revision")]:
        with pytest.raises(InputError, match=cause):
            langview.import_(wrong, tmp_path / "work")


def test_a_failing_server_is_not_taken_for_lost_footage_and_its_signature_is_not_shown(publish, monkeypatch, caplog):
    source, server = publish("web")
    monkeypatch.setenv("LANGVIEW_STORE_PATIENCE_SECONDS", "0.05")
    monkeypatch.setattr("langview.io.retries._silent_until", 0.0)
    redirect = 302, {"Location": "/cdn?Signature=sesame"}, b""
    server.refusal = lambda path, headers: (503, {}, b"") if path == "/cdn" else redirect
    with pytest.raises(StorageError, match="HTTP 503") as caught:
        (Location.of(source) / "a.mp4").exists()
    assert "sesame" not in caplog.text + "".join(traceback.format_exception(caught.value, limit=0))


@pytest.mark.parametrize(
    "address",
    [
        "http://me:sesame@127.0.0.1/x",
        "http://sesame@127.0.0.1/x",
        "sftp://me:se/sesame@127.0.0.1/x",
        "memory://x/y?sig=sesame",
        "zip://x::http://me:sesame@127.0.0.1/x.zip",
    ],
)
def test_an_address_that_holds_a_credential_is_refused_and_not_repeated(address):
    with pytest.raises(InputError) as caught:
        Location.of(address)
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "stored", "root"),
    [
        ("https://huggingface.co/datasets/a/b/tree/main/c/", "hf://datasets/a/b/c", "hf://datasets/a/b"),
        ("hf:/datasets/a/b@refs/pr/1/c", "hf://datasets/a/b@refs/pr/1/c", "hf://datasets/a/b@refs/pr/1"),
        ("S3A://bucket/c/", "s3://bucket/c", "s3://bucket"),
        ("abfs://box@account/c", "abfs://box@account/c", "abfs://box@account"),
        ("file:///a%20b", "/a b", "/"),
    ],
)
def test_an_address_has_one_spelling_and_a_root_that_is_its_own_parent(typed, stored, root):
    location = Location.of(typed)
    assert (location.uri, location.parent.uri, location.parent.parent.uri) == (stored, root, root)


def test_a_missing_package_is_named_with_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match=r"needs gcsfs\. .*pip install 'fsspec\[gs\]'"):
        langview.import_("gs://bucket/footage", tmp_path / "work")
    with pytest.raises(InputError, match="fsspec knows no store sz://"):
        langview.import_("sz://bucket/footage", tmp_path / "work")


def test_a_workspace_in_a_store_that_is_only_read_is_refused(tmp_path):
    write_video(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="only reads from this store"):
        langview.import_(tmp_path, "memory://work")
    assert not fsspec.filesystem("memory").exists("/work")


@pytest.mark.parametrize("path", ["../x", "a/../../x", "a\\..\\..\\x", "/x", "C:\\x", "memory://x", "%2e%2e/x", "a::b"])
def test_a_path_from_metadata_cannot_leave_its_folder(path):
    with pytest.raises(InputError, match="leads outside the dataset"):
        Location.of("/data").inside(path)


def test_a_published_table_cannot_name_a_file_of_the_users(publish, tmp_path):
    write_video(tmp_path / "private.mp4")
    write_video(tmp_path / "footage/a.mp4")
    (tmp_path / "footage/views.csv").write_text(f"take,view,uri\nfine,a,./a.mp4\nsly,a,{tmp_path}/private.mp4\n")
    source, _ = publish("memory")
    with pytest.raises(InputError, match=r"line 3: .* leads outside the dataset"):
        langview.import_(source, tmp_path / "work")
    assert langview.import_(source, tmp_path / "work", takes="fine").takes == 1


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_a_lerobot_dataset_on_the_hub_gives_the_frames_that_it_gives_on_a_disk(dtype, publish, tmp_path):
    write_lerobot(tmp_path / "footage", lengths=(10, 10), dtype=dtype)
    source, _ = publish("hub")
    with pytest.raises(InputError, match=f"Import its root, {source};"):
        langview.import_(f"{source}/data", tmp_path / "there")
    seen = []
    for place, work in [(source, "there"), (tmp_path / "footage", "here")]:
        langview.import_(place, tmp_path / work)
        views = [view for take in Workspace.open(tmp_path / work).takes() for view in take.views]
        seen.append([frame_number(next(read_frames(view, [0.1], (64, 48)))) for view in views])
    assert seen[0] == seen[1] and len(set(seen[0])) == len(seen[0]) > 2


@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_keys_before_a_bucket_are_refused_unquoted_and_an_object_may_have_their_signs(scheme):
    with pytest.raises(InputError, match="may hold no password") as refusal:
        Location.of(f"{scheme}://KEY:open/sesame@bucket/footage")
    assert "sesame" not in str(refusal.value)
    assert Location.of(f"{scheme}://bucket/12:30@home?a=b").uri == "s3://bucket/12:30@home?a=b"
