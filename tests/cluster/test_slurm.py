"""The SLURM script on an allocation of one node, with a stand-in for `scontrol`. No real SLURM is involved."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import langview
from tests.support.local_cluster import ROOT
from tests.support.videos import write_take

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(sys.platform != "linux", reason="SLURM runs on Linux")]


def test_the_script_runs_a_command_on_a_ray_of_the_allocations_size(tmp_path, outside):
    (tmp_path / "scontrol").write_text("#!/bin/sh\necho 127.0.0.1\n")
    (tmp_path / "scontrol").chmod(0o755)
    langview.import_(write_take(tmp_path / "take"), tmp_path / "work")
    allocation = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_JOB_NODELIST": "here",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURM_MEM_PER_NODE": "2560",
        "CUDA_VISIBLE_DEVICES": "",
        "LANGVIEW_CLUSTER_PATIENCE_SECONDS": "2",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    # The end of the wait for a captioner's GPU says what the cluster has.
    too_large = [{"name": "large", "engine": "vllm", "model": str(tmp_path / "model")}]
    command = [
        "bash",
        ROOT / "cluster/slurm.sbatch",
        "label",
        tmp_path / "work",
        "--set",
        f"captioners={json.dumps(too_large)}",
        "--set=label.scorer=likelihood",
    ]

    done = subprocess.run(
        command, env=os.environ | outside.variables | allocation, capture_output=True, text=True, timeout=400
    )

    assert done.returncode == 1, done.stdout + done.stderr
    assert "The cluster has 1 CPU(s) and 0 GPU(s) on 1 node(s), and no node joined it." in done.stderr
    assert outside.asked == []
