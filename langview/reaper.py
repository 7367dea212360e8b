"""Clears up after a private Ray, even where the driver was killed.

Ray's two agents outlive a killed driver by minutes, and its folder stays for good. So this file
also runs as a small process of its own, which acts when its pipe from the driver closes.
"""

import contextlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable

import psutil


class Reaper:
    def __init__(self, folder: str | None) -> None:
        """`folder` is deleted at the end."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, *([folder] if folder else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of Ctrl-C's reach
        )
        self._earlier = set(psutil.Process().children(recursive=True))

    def adopt_new_processes(self) -> None:
        """Take on the processes that have been started below this one since the reaper was."""
        assert self._process.stdin
        for process in set(psutil.Process().children(recursive=True)) - self._earlier:
            with contextlib.suppress(psutil.Error):
                self._process.stdin.write(f"{json.dumps([process.pid, process.create_time()])}\n".encode())
        self._process.stdin.flush()

    def finish(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):  # a fork of the driver may still hold the pipe
            self._process.communicate(timeout=10)


def _reap(lines: Iterable[str], folders: list[str]) -> None:
    for pid, created in [json.loads(line) for line in lines]:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if abs(process.create_time() - created) < 2:  # otherwise the id has gone to another process
                process.kill()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.stdin, sys.argv[1:])
