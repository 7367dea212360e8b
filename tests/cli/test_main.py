import json
import subprocess
import sys

import pytest

from tests.support.program import exported, langview
from tests.support.workspaces import paper_take, workspace_of


@pytest.fixture
def work(tmp_path):
    workspace_of(tmp_path / "work", paper_take("t", ["he cuts", "she stirs"]))
    return tmp_path / "work"


NOISY = """
import threading, langview
from langview.cli.main import main
status = langview.status

def with_a_notice(*given, **named):
    (thread := threading.Thread(target=print, args=["(raylet) A worker died"])).start()
    thread.join()
    return status(*given, **named)

langview.status = with_a_notice
main()
"""


@pytest.mark.parametrize("verbose", [[], ["--verbose"]])
def test_what_another_thread_prints_goes_to_the_log_and_not_among_the_results(work, verbose):
    command = [sys.executable, "-c", NOISY, "status", work, "--json", *verbose]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["takes"] == 1
    assert ("A worker died" in done.stderr) == bool(verbose)


@pytest.mark.parametrize("arguments", [["--help"], ["export", "WORK", "clips"], ["status", "WORK"]])
def test_light_commands_import_neither_torch_nor_ray(work, arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "langview",
        *(str(work) if a == "WORK" else a for a in arguments),
    ]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "langview.cli.main" in imported
    assert not imported & {"torch", "ray", "transformers"}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["status", "absent"], "absent: no workspace is here"),
        (["run", "absent", "new"], "absent"),
        (["export", "work", "lables"], "there is no table 'lables'"),
        (["export", "work", "labels", "--set", "label.frmes=2"], "label.frames"),
        (["label", "work", "--scores", "absent.csv"], "absent.csv"),
        (["label", "work", "--config", "absent.yaml"], "absent.yaml"),
        (["label", "work", "--name", "../x"], "cannot name a run"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(work, arguments, named):
    done = langview(*arguments, status=2, cwd=work.parent)
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert named in line
    assert not done.stdout


@pytest.mark.parametrize(
    "line",
    [
        "label work --set captioners.0.engine_args.api_key sk-made-up",
        "label --set=captioners.0.engine_args.headers.Authorization=Bearer sk-made-up work",
        "steps train work --set captioners.0.engine_args={token: sk-made-up}",
    ],
)
def test_a_secret_that_a_space_cut_off_from_its_setting_is_not_quoted(line):
    said = langview(*line.split(), status=2).stderr
    assert "Write --set as key=value" in said and "made-up" not in said


def test_strict_turns_a_problem_into_status_1(work):
    (file := work.parent / "scores.csv").write_text("take,start,end,view,score\nt,0,1,left,1\nt,7,8,left,1\n")
    assert "Set aside: 1 problem." in langview("label", work, "--scores", file).stdout
    langview("label", work, "--scores", file, "--strict", status=1)
    assert [row["best"] for row in exported(work, "labels")] == [["left"]]
