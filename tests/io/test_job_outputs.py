import pytest

import langview
from langview.errors import InputError
from langview.workspace import Workspace
from tests.support.videos import write_take

REFUSAL = "in a submitted job, a relative path"


@pytest.fixture
def job_folder(tmp_path, monkeypatch):
    folder = tmp_path / "ray/session_1/runtime_resources/working_dir_files/_ray_pkg_1"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    return folder


@pytest.mark.parametrize("work", ["work", ".", "../work"])
def test_a_job_makes_no_workspace_in_rays_copy_of_its_folder(job_folder, tmp_path, work):
    write_take(tmp_path / "take")

    with pytest.raises(InputError, match=REFUSAL):
        langview.import_(tmp_path / "take", work, config="cpu")
    assert list(job_folder.parent.rglob("*")) == [job_folder]


def test_a_job_refuses_a_workspace_that_was_sent_with_it_and_a_relative_output(job_folder, tmp_path):
    Workspace.create(tmp_path / "sent")
    (tmp_path / "sent").rename("sent")
    Workspace.create(tmp_path / "shared")

    with pytest.raises(InputError, match=REFUSAL):
        langview.status("sent")
    with pytest.raises(InputError, match=REFUSAL):
        langview.export(tmp_path / "shared", "problems", out="problems.csv")


def test_a_job_that_was_sent_no_folder_refuses_a_relative_workspace_too(job_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match=REFUSAL):
        Workspace.create("work")
    monkeypatch.delenv("RAY_JOB_CONFIG_JSON_ENV_VAR")
    assert Workspace.create("work").root.uri == str(tmp_path / "work")
