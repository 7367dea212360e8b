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
    def started(cls, environment):
        command = [sys.executable, "-m", "cluster.local", "--json", "--cpus=1"]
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

    def processes_of_node(self, index):
        raylet = psutil.Process(self._raylets[index])
        return [raylet, *raylet.children(recursive=True)]

    def kill_node(self, index):
        for process in self.processes_of_node(index):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def _read_description(self):
        line = self.process.stdout.readline()
        assert line, "the local cluster did not start"
        description = json.loads(line)
        self.variables, self._raylets = description["variables"], description["raylets"]
