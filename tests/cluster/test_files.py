"""The files for clouds. They are only read: to launch them would call a cloud."""

import json
import subprocess
import sys
from importlib import metadata

import jsonschema
import pytest
import yaml

from tests.support.local_cluster import ROOT

LAUNCHER = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
KUBERAY = yaml.safe_load((ROOT / "cluster/kuberay/ray-cluster.yaml").read_text())["spec"]


def test_the_launcher_file_fits_rays_schema():
    schema = metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")

    jsonschema.validate(LAUNCHER, json.loads(schema.read_text()))


def test_clusters_want_a_token_and_keep_the_dashboard_from_the_outside():
    assert LAUNCHER["auth_mode"] == KUBERAY["authOptions"]["mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in LAUNCHER["head_start_ray_commands"][-1]
    assert KUBERAY["headGroupSpec"]["serviceType"] == "ClusterIP"


def test_the_image_and_the_manifest_name_the_release_of_ray_that_is_tested():
    assert KUBERAY["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]
    assert f"rayproject/ray:{KUBERAY['rayVersion']}-" in (ROOT / "cluster/Dockerfile").read_text()


@pytest.mark.parametrize("job", sorted(file.name for file in (ROOT / "jobs").glob("*.py")))
def test_a_job_is_the_command_of_its_name(job):
    done = subprocess.run([sys.executable, ROOT / "jobs" / job, "--help"], capture_output=True, text=True, check=True)

    assert done.stdout.startswith(f"Usage: langview {job.removesuffix('.py')} ")
