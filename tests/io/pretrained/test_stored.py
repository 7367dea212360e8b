import hashlib
import os
import shutil

import pytest

from langview.config.captioners import CaptionerSettings
from langview.config.train import EncoderSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.io.pretrained import stored
from langview.keys import digest
from langview.models.captioners.engines import output_key
from langview.models.encoders.pinned import pin_encoder
from langview.workspace import Workspace

MIB = 1 << 20


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/model.safetensors").write_bytes(bytes(3 * MIB))
    return tmp_path / "model"


@pytest.fixture
def settled(monkeypatch):
    """Files count as old enough for their times to be trusted."""
    monkeypatch.setattr(stored, "_COARSEST_CLOCK_SECONDS", -1)


def set_middle(folder, byte):
    """Change one byte in place, and keep the size and the time of modification."""
    path = folder / "model.safetensors"
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        with path.open("r+b") as file:
            file.seek(3 * MIB // 2)
            file.write(bytes([byte]))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def older_workspace(root):
    root.mkdir()
    (root / "workspace.json").write_text('{"format": 1}')
    return Workspace.open(root)


def keys(folder, workspace):
    return (
        output_key(CaptionerSettings(name="a", engine="transformers", model=str(folder)), workspace),
        output_key(CaptionerSettings(name="a", engine="transformers", model="a/b", adapter=str(folder)), workspace),
        pin_encoder(workspace, EncoderSettings(model=str(folder))).token_key,
    )


@pytest.mark.parametrize("make", [Workspace.create, older_workspace])
@pytest.mark.parametrize("is_settled", [False, True])
def test_weights_that_differ_in_one_middle_byte_share_no_outputs(folder, tmp_path, request, make, is_settled):
    if is_settled:
        request.getfixturevalue("settled")
    workspace = make(tmp_path / "work")
    first = keys(folder, workspace)

    set_middle(folder, 1)
    assert set(keys(folder, workspace)).isdisjoint(first)

    set_middle(folder, 0)
    assert keys(shutil.copytree(folder, tmp_path / "moved"), workspace) == first


def test_an_older_workspace_keeps_the_name_that_it_gave_its_weights(folder, tmp_path):
    by_its_ends = digest([("/model.safetensors", f"{3 * MIB}-{hashlib.sha256(bytes(2 * MIB)).hexdigest()[:24]}")])

    assert older_workspace(tmp_path / "old").identity_of(str(folder)) == by_its_ends
    assert (
        Workspace.create(tmp_path / "new").identity_of(str(folder)) == pretrained.identify(str(folder)) != by_its_ends
    )


def test_a_workspace_that_lost_its_marker_keeps_its_names(folder, tmp_path):
    identity = Workspace.create(tmp_path / "work").identity_of(str(folder))
    (tmp_path / "work/workspace.json").unlink()
    (tmp_path / "work/imports/learnt").mkdir(parents=True)

    assert Workspace.open(tmp_path / "work").identity_of(str(folder)) == identity


def test_unchanged_weights_are_read_once(folder, tmp_path, settled, monkeypatch):
    workspace = Workspace.create(tmp_path / "work")
    identity = workspace.identity_of(str(folder))
    monkeypatch.setattr(Location, "fingerprint", lambda file, whole=False: pytest.fail(f"{file} was read again"))

    assert pretrained.identify(str(folder)) == identity
    shutil.rmtree(tmp_path / "cache")
    assert workspace.identity_of(str(folder)) == identity


@pytest.mark.parametrize(("text", "cause"), [(None, "no config.json"), ("{", "not JSON"), ("[]", "a JSON object")])
def test_a_bad_configuration_is_named(folder, text, cause):
    if text:
        (folder / "config.json").write_text(text)

    with pytest.raises(InputError, match=cause):
        pretrained.read_config(str(folder))
