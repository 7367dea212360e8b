"""Stand-ins, on loopback, for a web server and for the Hub, each serving a folder of the disk."""

import hashlib
import json
import re
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "maker/footage"


class WebServer:
    def __init__(self, folder, sends_ranges=True):
        self.folder, self.sends_ranges = folder, sends_ranges
        self.requests, self.sent = [], 0
        self.refusal = lambda path, headers: None

    def __call__(self, method, path, headers):
        path = unquote(urlsplit(path).path)
        self.requests.append(f"{method} {path}")
        status, fields, body = self.refusal(path, headers) or self.answer(path, headers)
        self.sent += len(body) * (method == "GET")
        return status, fields, body

    def answer(self, path, headers):
        place = self.folder / path.strip("/")
        if place.is_dir():
            names = ["../", "?C=N;O=D", *(quote(each.name) + "/" * each.is_dir() for each in place.iterdir())]
            return 200, {"Content-Type": "text/html"}, "".join(f'<a href="{name}">x</a>' for name in names).encode()
        if not place.is_file():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        data = place.read_bytes()
        fields = {"ETag": hashlib.sha1(data).hexdigest(), "Content-Type": "application/octet-stream"}
        if self.sends_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))):
            first, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
            return 206, fields | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]
        return 200, fields, data


class Hub(WebServer):
    """Has the one dataset REPOSITORY."""

    def answer(self, path, headers):
        if found := re.fullmatch(f"/datasets/{REPOSITORY}/resolve/main(/.*)", path):
            return super().answer(found[1], headers)
        if re.fullmatch(f"/api/datasets/{REPOSITORY}(/revision/main)?", path):
            return 200, {}, json.dumps({"id": REPOSITORY, "sha": "c" * 40}).encode()
        if not (found := re.fullmatch(f"/api/datasets/{REPOSITORY}/tree/main/?(.*)", path)):
            return 404, {"X-Error-Code": "RevisionNotFound" if REPOSITORY in path else "RepoNotFound"}, b""
        if not (folder := self.folder / found[1]).is_dir():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 200, {}, json.dumps([self._entry(each) for each in folder.iterdir()]).encode()

    def _entry(self, place):
        data = b"" if place.is_dir() else place.read_bytes()
        kind, path = "directory" if place.is_dir() else "file", str(place.relative_to(self.folder))
        return {"type": kind, "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
