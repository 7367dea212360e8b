"""The study's page and its few requests, on loopback.

Every user of a machine can reach loopback, so each request carries the token of the printed address. A cookie would
not do: a browser sends it to every port of the host, and so to other users' servers.
"""

import dataclasses
import json
import re
import secrets
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from typing import Any, Literal
from urllib.parse import parse_qs

from pydantic import BaseModel, Field, ValidationError

from langview.errors import InputError, describe
from langview.runtime.progress import log
from langview.studying.session import Session, judge_name
from langview.studying.store import Choice

_MAX_BODY_BYTES = 4096
_FILES = {"/": ("page.html", "text/html"), "/page.css": ("page.css", "text/css")}
_FILES["/page.js"] = ("page.js", "text/javascript")
# Any port, because a tunnel may change it. Any other name is a site that has pointed its own at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_VIDEO = re.compile(r"/videos/(\w+)-(left|right)\.(mp4|webm)")
_RANGE = re.compile(r"bytes=(\d{1,12})-(\d{0,12})")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Given(BaseModel):
    ticket: str
    choice: Choice
    seconds: float = Field(ge=0, allow_inf_nan=False)


class _Request(BaseModel):
    judge: str = Field(max_length=100)
    container: Literal["mp4", "webm"] = "mp4"
    answer: _Given | None = None
    again: str | None = None


class Server(socketserver.ThreadingTCPServer):
    """Not http.server's, which looks its own name up in DNS."""

    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, sitting: Session, port: int) -> None:
        self.sitting = sitting
        self.token = secrets.token_hex(24)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or "no such port"
            raise InputError(f"port {port} cannot be used ({cause}). Name another, or none.") from error
        self.url = f"http://127.0.0.1:{self.server_address[1]}/?token={self.token}"

    def server_close(self) -> None:
        super().server_close()
        self.sitting.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Browsers drop connections whenever they have seen enough of a video."""
        log.debug("A request of the study failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN)
        elif not self._has_the_token():
            self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the whole address that `langview study` printed.")
        elif path in _FILES:
            name, kind = _FILES[path]
            data = (resources.files("langview.studying") / "page" / name).read_bytes()
            self._send(HTTPStatus.OK, f"{kind}; charset=utf-8", data.replace(b"{token}", self.server.token.encode()))
        elif (asked := _VIDEO.fullmatch(path)) and (
            video := self.server.sitting.video(asked[1], int(asked[2] == "right"), asked[3])
        ):
            self._send_video(video, f"video/{asked[3]}")
        else:
            self._refuse(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > _MAX_BODY_BYTES:
            return self._refuse(HTTPStatus.BAD_REQUEST)
        body = self.rfile.read(int(length))
        if not (self._is_from_the_page() and self._has_the_token()):
            return self._refuse(HTTPStatus.FORBIDDEN)
        if self.path.partition("?")[0] != "/turn":
            return self._refuse(HTTPStatus.NOT_FOUND)
        try:
            request = _Request.model_validate_json(body)
        except ValidationError:
            return self._refuse(HTTPStatus.BAD_REQUEST)
        try:
            self._turn(request)
        except ConnectionError:
            raise
        except Exception as error:  # the cause may name a view, so it goes to the terminal and not to the judge
            log.warning("%s", describe(error))
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR)

    def _turn(self, request: _Request) -> None:
        sitting, judge, given = self.server.sitting, judge_name(request.judge), request.answer
        if not judge:
            self._refuse(HTTPStatus.BAD_REQUEST)
        elif given and not sitting.answer(judge, given.ticket, given.choice, given.seconds):
            self._refuse(HTTPStatus.CONFLICT)
        else:
            turn = sitting.turn(judge, request.container, request.again)
            self._send(HTTPStatus.OK, "application/json", json.dumps(dataclasses.asdict(turn)).encode())

    def _has_the_token(self) -> bool:
        given = parse_qs(self.path.partition("?")[2]).get("token", [""])[0]
        return secrets.compare_digest(given.encode(), self.server.token.encode())

    def _is_from_the_page(self) -> bool:
        """Another site's page can send JSON only after asking leave, which is never given, and names its origin."""
        host = self.headers.get("Host", "")
        return (
            _OWN_HOST.fullmatch(host) is not None
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and self.headers.get_content_type() == "application/json"
        )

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

    def _refuse(self, status: HTTPStatus) -> None:
        self._send(status, "text/plain", status.phrase.encode())

    def _send(self, status: HTTPStatus, kind: str, data: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(len(data)),
            **_HEADERS,
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
