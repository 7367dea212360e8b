"""Start the local cluster, and keep it until Ctrl-C or SIGTERM. SIGUSR1 adds a node. Nothing of it is kept."""

import argparse
import contextlib
import json
import os
import queue
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from cluster.local.nodes import Nodes
from cluster.local.store import BUCKET, s3_server
from langview.runtime.hardware import this_machine

_NODES = 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cluster.local", description=__doc__)
    parser.add_argument("--cpus", type=int, default=max(1, int(this_machine().cpus) // _NODES), help="CPUs per node")
    parser.add_argument("--gpus", type=int, help="begin with no worker, and autoscale up to so many pretend GPUs")
    parser.add_argument("--gpu-type", default="L40S", help="the accelerator type that they declare")
    parser.add_argument("--json", action="store_true", help="describe the cluster as JSON, a line for each change")
    arguments = parser.parse_args()

    signals: queue.SimpleQueue[int] = queue.SimpleQueue()

    def listen() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, lambda number, _: signals.put(number))

    listen()
    with contextlib.ExitStack() as stack:
        # Short, because Ray's Unix sockets lie in it.
        temporary = tempfile.TemporaryDirectory(prefix="lv-", dir="/tmp", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(temporary))
        store = stack.enter_context(s3_server(folder / "s3"))
        os.environ.update(store)  # the nodes hold the keys, so no job has to carry them
        nodes = Nodes(folder, arguments.cpus, arguments.gpus, arguments.gpu_type)
        stack.callback(nodes.stop)
        variables = store | nodes.variables
        exports = folder / "env.sh"
        exports.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
        if arguments.gpus is None:
            nodes.add()
        while True:
            listen()  # Ray has put its own handler in place
            if arguments.json:
                print(json.dumps({"variables": variables, "raylets": nodes.raylets, "folder": str(folder)}), flush=True)
            else:
                print(
                    f"{len(nodes.raylets)} node(s) and s3://{BUCKET} are up. In another shell: . {exports}", flush=True
                )
            if signals.get() != signal.SIGUSR1:
                print("Stopping.", file=sys.stderr)
                return
            nodes.add()


main()
