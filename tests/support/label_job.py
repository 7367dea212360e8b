"""Jobs on the local cluster, with the stand-in, that a test can watch and disturb."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time

import langview
from tests.support import standin
from tests.support.program import exported

_MOST_SECONDS = 400


class Program:
    """A command of the program with the stand-in, which joins the cluster."""

    def __init__(self, cluster, *arguments):
        self.cluster, self.arguments = cluster, arguments

    @contextlib.contextmanager
    def running(self, status=0, **variables):
        command = [sys.executable, "-m", "tests.support.standin", *map(str, self.arguments)]
        with tempfile.TemporaryFile("a+") as self._errors:
            environment = self.cluster.environment(**variables)
            with subprocess.Popen(command, env=environment, stderr=self._errors) as self._process:
                try:
                    yield
                    self._process.wait(_MOST_SECONDS)
                finally:
                    self._process.kill()
                    self.messages = self.said()
                    print(self.messages)
        assert self._process.returncode == status
        assert "Traceback" not in self.messages

    def run(self, status=0, **variables):
        with self.running(status, **variables):
            pass
        return self.messages

    def interrupt(self):
        self._process.send_signal(signal.SIGINT)

    def said(self):
        self._errors.seek(0)
        return self._errors.read()

    def wait_until(self, condition):
        deadline = time.monotonic() + _MOST_SECONDS
        while not condition():
            assert self._process.poll() is None, "the job ended too soon"
            assert time.monotonic() < deadline, "the job is stuck"
            time.sleep(0.02)


class Job(Program):
    """`label`, on a take that is imported first."""

    def __init__(self, cluster, footage, work, folder, *captioners, **engine_args):
        super().__init__(cluster, "label", work.uri, "--strict", "--config", folder / "config.yaml")
        self.work, self.control = work, folder
        langview.import_(footage, work)
        (folder / "config.yaml").write_text(json.dumps(standin.config(*captioners, control=folder, **engine_args)))

    def slow_down(self, seconds=0.03):
        (self.control / "delay").write_text(str(seconds))

    def answers(self, processes=None):
        """Count the clip-views answered so far, repeats included."""
        authors = [int(line.split()[0]) for line in standin.lines(self.control, "answers")]
        return len(authors) if processes is None else sum(authors.count(process.pid) for process in processes)

    def tables(self):
        return {table: exported(self.work, table) for table in ("scores", "labels", "problems")}
