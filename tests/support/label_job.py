"""A labeling job on the local cluster, with the stand-in, that a test can watch and disturb."""

import contextlib
import json
import subprocess
import sys
import time

import langview
from tests.support import standin
from tests.support.program import exported


class Job:
    """`label` in a program that joins the cluster."""

    def __init__(self, cluster, footage, work, folder, *captioners, **engine_args):
        self.cluster, self.work, self.control = cluster, work, folder
        langview.import_(footage, work)
        (folder / "config.yaml").write_text(json.dumps(standin.config(*captioners, control=folder, **engine_args)))

    @contextlib.contextmanager
    def running(self, status=0, **variables):
        command = [sys.executable, "-m", "tests.support.standin", "label", self.work.uri, "--strict"]
        command += ["--config", self.control / "config.yaml"]
        with subprocess.Popen(command, env=self.cluster.environment(**variables), stderr=subprocess.PIPE) as process:
            self._process = process
            try:
                yield
                self.messages = process.communicate(timeout=400)[1].decode()
            finally:
                process.kill()
        assert process.returncode == status, self.messages
        assert "Traceback" not in self.messages

    def slow_down(self, seconds=0.03):
        (self.control / "delay").write_text(str(seconds))

    def wait_until(self, condition):
        while not condition():
            assert self._process.poll() is None, f"the job ended too soon: {self._process.stderr.read()}"
            time.sleep(0.02)

    def answers(self, processes=None):
        """Count the clip-views answered so far, repeats included."""
        authors = [int(line.split()[0]) for line in standin.lines(self.control, "answers")]
        return len(authors) if processes is None else sum(authors.count(process.pid) for process in processes)

    def tables(self):
        return {table: exported(self.work, table) for table in ("scores", "labels", "problems")}
