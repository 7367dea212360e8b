"""The real S3 client, against stand-ins for a store and for the service that gives a machine its keys."""

import json
import os

import pytest

from langview.errors import StorageError
from langview.io import Location, s3
from tests.support.servers import serving

KEYS = {"AccessKeyId": "ROLEKEY", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"}
FILE = Location.of("s3://bucket/file")


class Cloud:
    def __init__(self):
        self.throttled, self.look_ups, self.uploads = 0, 0, []

    def __call__(self, method, path, headers):
        if path.startswith("/latest/"):
            self.look_ups += 1
            if self.look_ups <= self.throttled:
                return 429, {}, b""
            return 200, {}, json.dumps(KEYS).encode() if path.endswith("/role") else b"role"
        if method == "PUT":
            self.uploads.append({name.lower(): value for name, value in headers.items()})
        return 200, {"ETag": '"1"'}, b""


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    with serving(cloud := Cloud()) as url:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path / "absent"))
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
        assert s3.filesystem().endpoint_url == url
        yield cloud


def test_a_throttled_look_up_of_the_machines_role_costs_a_retry(cloud):
    cloud.throttled = 4

    FILE.write_bytes(b"labels")

    (upload,) = cloud.uploads
    assert "Credential=ROLEKEY/" in upload["authorization"]


def test_a_machine_with_no_role_is_told_so_when_patience_ends(cloud, monkeypatch):
    cloud.throttled = 10**6
    monkeypatch.setenv("LANGVIEW_STORE_PATIENCE_SECONDS", "0")

    with pytest.raises(StorageError, match=r"no S3 credentials.* give the machine a role"):
        FILE.write_bytes(b"labels")


def test_the_role_is_not_looked_up_unasked(cloud, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")

    with pytest.raises(StorageError, match="AWS_EC2_METADATA_DISABLED=false"):
        FILE.write_bytes(b"labels")
    assert cloud.look_ups == 0


def test_another_store_gets_no_checksum_that_only_aws_knows(cloud):
    FILE.write_bytes(b"labels")

    (upload,) = cloud.uploads
    assert [name for name in upload if "checksum" in name or "trailer" in name] == []
