"""The files for clouds. They are only read: to launch them would call a cloud."""

import json
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from importlib import metadata

import jsonschema
import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.local_cluster import ROOT

LAUNCHER = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
KUBERAY = yaml.safe_load((ROOT / "cluster/kuberay/ray-cluster.yaml").read_text())["spec"]
ACCOUNT = yaml.safe_load((ROOT / "cluster/aws/account.yaml").read_text())["Resources"]
MACHINES = {name: kind["node_config"] for name, kind in LAUNCHER["available_node_types"].items()}


def role_of(machine):
    name = MACHINES[machine]["IamInstanceProfile"]["Name"]
    (profile,) = [each for each in ACCOUNT.values() if each["Properties"].get("InstanceProfileName") == name]
    return profile["Properties"]["Roles"][0]["Ref"]


def rights_of(machine):
    """Give each action that a machine's role allows, with what it is allowed on."""
    policies = [ACCOUNT[each["Ref"]] for each in ACCOUNT[role_of(machine)]["Properties"]["ManagedPolicyArns"]]
    statements = [each for policy in policies for each in policy["Properties"]["PolicyDocument"]["Statement"]]
    return [(action, each["Resource"]) for each in statements for action in each["Action"]]


def test_the_launcher_file_fits_rays_schema():
    schema = metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")

    jsonschema.validate(LAUNCHER, json.loads(schema.read_text()))


def test_clusters_want_a_token_and_keep_the_dashboard_from_the_outside():
    assert LAUNCHER["auth_mode"] == KUBERAY["authOptions"]["mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in LAUNCHER["head_start_ray_commands"][-1]
    assert KUBERAY["headGroupSpec"]["serviceType"] == "ClusterIP"


def test_the_image_and_the_manifest_name_the_release_of_ray_that_is_tested():
    assert KUBERAY["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]
    assert f"rayproject/ray-llm:{KUBERAY['rayVersion']}-" in (ROOT / "cluster/Dockerfile").read_text()


def test_the_vllm_of_rays_image_is_one_that_we_admit():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (pin,) = {
        pin for each in map(Requirement, metadata.requires("ray")) if each.name == "vllm" for pin in each.specifier
    }

    assert pin.version in Requirement(extras["vllm"][0]).specifier


def test_the_heads_take_no_work_which_marks_a_cluster_that_grows():
    assert LAUNCHER["available_node_types"][LAUNCHER["head_node_type"]]["resources"] == {"CPU": 0}
    assert KUBERAY["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"


@pytest.mark.parametrize("worker", sorted(set(MACHINES) - {"head"}))
def test_the_head_may_launch_a_worker_that_may_use_the_bucket_and_launch_nothing(worker):
    actions = {action for action, _ in rights_of(worker)}

    assert ("iam:PassRole", {"Fn::GetAtt": [role_of(worker), "Arn"]}) in rights_of("head")
    assert {"s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "ecr:BatchGetImage"} <= actions
    assert not [action for action in actions if action.startswith(("ec2:", "iam:"))]


@pytest.mark.parametrize("machine", MACHINES)
def test_each_machine_has_an_image_that_the_head_may_look_up_and_may_read_its_keys(machine):
    def may_read(machine, parameter):
        allowed = [on["Fn::Sub"] for action, on in rights_of(machine) if action == "ssm:GetParameters"]
        return any(fnmatch(parameter, arn.partition(":parameter")[2]) for arn in allowed)

    keys, file = re.search(r"--names (\S+) .*> (\S+)", LAUNCHER["initialization_commands"][-1]).groups()

    assert may_read("head", MACHINES[machine]["ImageId"].removeprefix("resolve:ssm:"))
    assert may_read(machine, keys)
    assert f"--env-file {file}" in LAUNCHER["docker"]["run_options"]


def test_a_gpu_pod_asks_for_the_disk_of_three_captioners_a_judge_and_a_merged_copy():
    (group,) = [group for group in KUBERAY["workerGroupSpecs"] if group["groupName"] == "gpu"]
    disk = group["template"]["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"]

    assert int(disk.removesuffix("Gi")) >= 5 * 17


@pytest.mark.parametrize("job", sorted(file.name for file in (ROOT / "jobs").glob("*.py")))
def test_a_job_is_the_command_of_its_name(job):
    done = subprocess.run([sys.executable, ROOT / "jobs" / job, "--help"], capture_output=True, text=True, check=True)

    assert done.stdout.startswith(f"Usage: langview {job.removesuffix('.py')} ")
