import json
import os
import re
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import langview
from langview.runtime import hardware

LOOK_AROUND = """
import json, os, time, psutil
{first}
from langview import runtime
runtime.connect()
import ray
home = ray.get(ray.remote(lambda: os.environ["HOME"]).remote())
time.sleep(3)  # the head makes its look-ups just after it starts
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
folder = os.path.dirname(os.environ["RAY_AUTH_TOKEN_PATH"])
programs = [os.path.basename(word) for p in family for word in p.cmdline()[:3]]
cpus = ray.cluster_resources()["CPU"]
modes = [os.stat(path).st_mode & 0o777 for path in (folder, os.environ["RAY_AUTH_TOKEN_PATH"])]
print(json.dumps({{name: globals()[name] for name in ("home", "listening", "folder", "cpus", "programs", "modes")}}))
"""


@pytest.fixture
def recorder():
    """A proxy on loopback that notes each request and passes none on."""
    requests = []

    class Note(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Note) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", requests
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "import ray"])
def test_a_private_ray_contacts_nothing_listens_on_loopback_and_leaves_nothing(tmp_path, recorder, first):
    proxy, requests = recorder
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_"))}
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], proxy)
    own = {"HOME": str(tmp_path), "no_proxy": "127.0.0.1,localhost", "SLURM_CPUS_PER_TASK": "1"}
    done = subprocess.run(
        [sys.executable, "-c", LOOK_AROUND.format(first=first)],
        env=plain | proxies | own,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    seen = json.loads(done.stdout)
    assert requests == []
    assert {address.removeprefix("::ffff:") for address in seen["listening"]} == {"127.0.0.1"}
    assert {"raylet", "monitor.py", "log_monitor.py", "dashboard.py"} & set(seen["programs"]) == {"raylet"}
    assert (seen["home"], seen["cpus"]) == (str(tmp_path), 1)
    assert seen["modes"] == [0o700, 0o600]
    assert list(tmp_path.iterdir()) == []
    assert not os.path.exists(seen["folder"])


@pytest.mark.slow
def test_a_call_to_ray_while_the_program_ends_starts_no_other_ray():
    program = """
import atexit, contextlib

def call_late():
    ray.init = lambda: print("another Ray")
    with contextlib.suppress(ray.exceptions.RaySystemError):
        ray.put(1)
    print("refused")

atexit.register(call_late)
from langview import runtime
runtime.connect()
import ray
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "refused\n"


def test_one_file_alone_reaches_into_rays_private_names_and_none_mocks():
    sources = {path: path.read_text() for path in Path(langview.__file__).parent.rglob("*.py")}
    private = re.compile(r"\bray(\.\w+)*\._[a-z]")
    assert [path.name for path, text in sources.items() if private.search(text)] == ["ray_internals.py"]
    assert not any("unittest" in text for text in sources.values())


def test_under_slurm_only_the_allocation_counts(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "512")
    machine = hardware.this_machine()
    assert (machine.cpus, machine.memory_bytes) == (1, 512 << 20)
