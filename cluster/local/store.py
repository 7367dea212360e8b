"""SeaweedFS as an S3 server: on loopback, with fresh keys and no telemetry."""

import contextlib
import json
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from cluster.local.ports import LOOPBACK, free_ports

BUCKET = "langview"
_INSTALLED = Path(__file__).parents[2] / ".tools" / "seaweedfs" / "bin"
_START_SECONDS = 90


@contextlib.contextmanager
def s3_server(folder: Path) -> Iterator[dict[str, str]]:
    """Serve one empty bucket from `folder`, and give the environment variables that lead to it."""
    weed = shutil.which("weed") or shutil.which("weed", path=_INSTALLED)
    if weed is None:
        raise SystemExit("error: SeaweedFS is missing. Run cluster/install_seaweedfs.sh.")
    folder.mkdir(parents=True)
    key, secret = secrets.token_hex(10), secrets.token_hex(20)
    user = {"name": "langview", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    options = dict(zip(names, free_ports(len(names)), strict=True)) | {
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.electionTimeout": "1s",
        "dir": folder,
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 64,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    variables = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{options['s3.port']}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    # These would win over the four above, and lead elsewhere.
    variables |= {"AWS_ENDPOINT_URL_S3": "", "AWS_SESSION_TOKEN": ""}
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    log = folder / "weed.log"
    with log.open("wb") as sink, subprocess.Popen(command, cwd=folder, stdout=sink, stderr=sink) as server:
        try:
            _make_bucket(variables, server, log)
            yield variables
        finally:
            server.kill()  # its data is thrown away, and a polite end takes ten seconds


def _make_bucket(variables: dict[str, str], server: subprocess.Popen[bytes], log: Path) -> None:
    client = botocore.session.Session().create_client(
        "s3",
        endpoint_url=variables["AWS_ENDPOINT_URL"],
        aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
        region_name=variables["AWS_DEFAULT_REGION"],
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket=BUCKET)
            return
        time.sleep(0.2)
    raise SystemExit(f"error: SeaweedFS did not start. Its log ends:\n{log.read_text()[-2000:]}")
