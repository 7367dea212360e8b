"""One page and its few requests, on loopback.

Every user of a machine can reach loopback, so each request carries the token of the printed address. A cookie would
not do: a browser sends it to every port of the host, and so to other users' servers.
"""

import contextlib
import re
import secrets
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from typing import Any, Protocol, TypeVar
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from langview.errors import InputError, describe
from langview.runtime.progress import log

Request = TypeVar("Request", bound=BaseModel)

_MAX_BODY_BYTES = 4096
_SHARED_FILES = ("style.css", "common.js")
_FILE = re.compile(r"/(\w+\.(html|css|js))")
_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# Any port, because a tunnel may change it. Any other name is a site that has pointed its own at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_VIDEO = re.compile(r"/videos/([\w-]+)\.(mp4|webm)")
_RANGE = re.compile(r"bytes=(\d{1,12})-(\d{0,12})")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Refusal(Exception):
    """Ends a request with a status, and with words that the page may show."""

    def __init__(self, status: HTTPStatus, text: str = "") -> None:
        self.status, self.text = status, text or status.phrase


class Site(Protocol):
    """What stands behind a page. It is called from many threads at once."""

    package: str
    """Its folder `page` holds page.html, and what that loads beside the shared files."""

    def respond(self, path: str, body: bytes) -> object:
        """Answer a request of the page with what becomes JSON, or raise Refusal."""

    def video(self, name: str, container: str) -> bytes | None: ...

    def close(self) -> None: ...


def parsed(kind: type[Request], body: bytes) -> Request:
    try:
        return kind.model_validate_json(body)
    except ValidationError:
        raise Refusal(HTTPStatus.BAD_REQUEST) from None


class Server(socketserver.ThreadingTCPServer):
    """Holds its port from the start, so that a command which cannot have it fails before it writes anything.

    It is not http.server's, which looks its own name up in DNS.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 32
    site: Site
    has_stopped = False

    def __init__(self, port: int) -> None:
        self.token = secrets.token_hex(24)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or "no such port"
            raise InputError(f"port {port} cannot be used ({cause}). Name another, or none.") from error
        self.url = f"http://127.0.0.1:{self.server_address[1]}/?token={self.token}"

    def serve(self, site: Site, ready: Callable[[str], object]) -> None:
        """Give `ready` the page's address, and serve until interrupted or shut down."""
        self.site = site
        try:
            with contextlib.suppress(KeyboardInterrupt):
                ready(self.url)
                self.serve_forever(0.05)
        finally:
            self.has_stopped = True
            site.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Browsers drop connections whenever they have seen enough of a video."""
        log.debug("A request of the page failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        self._handle(self._get)

    def do_POST(self) -> None:
        self._handle(self._post)

    def _handle(self, method: Callable[[str], None]) -> None:
        try:
            method(self.path.partition("?")[0])
        except Refusal as refusal:
            self._send(refusal.status, "text/plain; charset=utf-8", refusal.text.encode(errors="replace"))
        except ConnectionError:
            raise
        except Exception as error:  # the cause may name what the page hides, so it goes to the terminal
            if not self.server.has_stopped:  # which cuts short the videos under way
                log.warning("%s", describe(error))
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain", b"The terminal names the cause.")

    def _get(self, path: str) -> None:
        self._check_access()
        if (name := _FILE.fullmatch("/page.html" if path == "/" else path)) and (text := self._read(name[1])):
            self._send(HTTPStatus.OK, f"{_KINDS[name[2]]}; charset=utf-8", text)
        elif (asked := _VIDEO.fullmatch(path)) and (video := self.server.site.video(asked[1], asked[2])):
            self._send_video(video, f"video/{asked[2]}")
        else:
            raise Refusal(HTTPStatus.NOT_FOUND)

    def _post(self, path: str) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_BODY_BYTES:
            raise Refusal(HTTPStatus.BAD_REQUEST)
        body = self.rfile.read(int(length))
        self._check_access()
        # Another site's page can send JSON only after asking leave, which is never given, and names its origin.
        origin = f"http://{self.headers['Host']}"
        if self.headers.get("Origin", origin) != origin or self.headers.get_content_type() != "application/json":
            raise Refusal(HTTPStatus.FORBIDDEN)
        self._send(
            HTTPStatus.OK, "application/json", to_json(self.server.site.respond(path, body), inf_nan_mode="null")
        )

    def _read(self, name: str) -> bytes | None:
        file = (
            resources.files("langview.serving" if name in _SHARED_FILES else self.server.site.package) / "page" / name
        )
        return file.read_bytes().replace(b"{token}", self.server.token.encode()) if file.is_file() else None

    def _check_access(self) -> None:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            raise Refusal(HTTPStatus.FORBIDDEN)
        given = parse_qs(self.path.partition("?")[2]).get("token", [""])[0]
        if not secrets.compare_digest(given.encode(), self.server.token.encode()):
            raise Refusal(HTTPStatus.FORBIDDEN, "Open the whole address that the command printed.")

    def _send_video(self, data: bytes, kind: str) -> None:
        """Without ranges Safari plays nothing, and Chrome cannot seek."""
        size, asked = len(data), _RANGE.fullmatch(self.headers.get("Range", ""))
        if asked is None:
            return self._send(HTTPStatus.OK, kind, data, {"Accept-Ranges": "bytes"})
        first, last = int(asked[1]), min(int(asked[2] or size), size - 1)
        if first > last:
            return self._send(
                HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, kind, b"", {"Content-Range": f"bytes */{size}"}
            )
        headers = {"Accept-Ranges": "bytes", "Content-Range": f"bytes {first}-{last}/{size}"}
        self._send(HTTPStatus.PARTIAL_CONTENT, kind, data[first : last + 1], headers)

    def _send(self, status: HTTPStatus, kind: str, data: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        for name, value in (_HEADERS | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
