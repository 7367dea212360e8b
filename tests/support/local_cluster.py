"""The local cluster of cluster/local, driven as a user drives it: from outside, through its script."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class LocalCluster:
    def __init__(self, process):
        self.process = process
        self._read_description()

    @classmethod
    @contextlib.contextmanager
    def started(cls, environment, *options):
        command = [sys.executable, "-m", "cluster.local", "--json", "--cpus=1", *options]
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield cls(process)
            finally:
                process.terminate()

    def environment(self, **changes):
        """Give the variables with which a program joins the cluster."""
        return os.environ | self.variables | changes

    def submit(self, *entrypoint):
        """Run a job as docs/cluster.md says, and give its output. The submitter has no keys to the store."""
        submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--runtime-env", "jobs/runtime_env.yaml"]
        keyless = {name: value for name, value in self.environment().items() if not name.startswith("AWS_")}
        done = subprocess.run(
            [*submit, "--", "python", *map(str, entrypoint)], cwd=ROOT, env=keyless, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add_node(self):
        self.process.send_signal(signal.SIGUSR1)
        self._read_description()

    def offer_gpus(self, count):
        """Change how many GPU nodes the autoscaler may have."""
        file = self.folder / "autoscaler.yaml"
        config = json.loads(file.read_text())
        config["available_node_types"]["gpu"]["max_workers"] = count
        file.with_suffix(".new").write_text(json.dumps(config))
        file.with_suffix(".new").replace(file)

    def gpu_nodes(self):
        """Give the raylets of the autoscaler's GPU nodes that are up, the oldest first."""
        files = sorted(self.folder.glob("gpu*/raylet.pid"), key=lambda file: int(file.parent.name[3:]))
        return [raylet for raylet in (int(file.read_text() or 0) for file in files) if raylet and _is_up(raylet)]

    def newest_gpu_node_name(self):
        return max((folder.name for folder in self.folder.glob("gpu*")), key=lambda name: int(name[3:]))

    def listening(self):
        """Give the addresses on which any of its processes listens, with loopback in one spelling."""
        found = set()
        for process in family_of(self.process.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                found |= {link.laddr.ip for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
        return {"127.0.0.1" if address in ("::ffff:127.0.0.1", "::1") else address for address in found}

    def processes_of_node(self, index):
        return family_of(self._raylets[index])

    def kill_node(self, index):
        kill_family(self._raylets[index])

    def _read_description(self):
        line = self.process.stdout.readline()
        assert line, "the local cluster did not start"
        description = json.loads(line)
        self.variables, self._raylets = description["variables"], description["raylets"]
        self.folder = Path(description["folder"])


def family_of(raylet):
    parent = psutil.Process(raylet)
    return [parent, *parent.children(recursive=True)]


def kill_family(raylet):
    for process in family_of(raylet):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _is_up(raylet):
    try:
        return psutil.Process(raylet).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
