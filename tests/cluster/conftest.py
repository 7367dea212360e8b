import os
import socketserver
import threading
import uuid

import pytest

import langview
from cluster.local.store import BUCKET
from langview.io import Location, s3
from tests.support.gateway import gateway_to
from tests.support.local_cluster import LocalCluster


@pytest.fixture(scope="session")
def outside():
    """A proxy that is the nodes' only way out. It records what they ask of it, and answers nothing."""

    class Record(socketserver.StreamRequestHandler):
        def handle(self):
            self.server.asked.append(self.rfile.readline().decode(errors="replace").strip())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Record) as proxy:
        proxy.asked = []
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        names = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        proxy.variables = names | {name.upper(): value for name, value in names.items()} | {"HF_HUB_OFFLINE": "1"}
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture(scope="session")
def cluster(outside):
    with LocalCluster.started(os.environ | outside.variables) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def models_downloaded():
    """The nodes have no network, so they find only what `download` has fetched."""
    langview.download(config="cpu")


@pytest.fixture
def prefix(cluster, monkeypatch):
    """An empty prefix of the bucket. This process, and the programs that it starts, can reach it."""
    for name, value in cluster.variables.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    assert s3.filesystem().endpoint_url.startswith("http://127.0.0.1:")
    return Location.of(f"s3://{BUCKET}/{uuid.uuid4().hex}")


@pytest.fixture
def gateway(cluster, prefix, monkeypatch):
    """From here on, the store is reached through a gateway that can fail."""
    with gateway_to(cluster.variables["AWS_ENDPOINT_URL"]) as gateway:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
        yield gateway
