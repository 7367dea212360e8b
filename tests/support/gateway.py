"""Stands in front of a local S3 server, to count what passes and to fail on demand."""

import contextlib
import http.client
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

FAULTS = ("busy", "hang up", "lose the reply", "cut the reply short")


class Gateway(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = urlsplit(endpoint).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, path: None
        """Gives one of FAULTS, an HTTP status to answer with, or None to let the request through."""
        self.faults = Counter()
        self.bytes_read = Counter()

    def handle_error(self, *_):
        """Clients hang up when they are killed."""


@contextlib.contextmanager
def gateway_to(endpoint):
    with Gateway(endpoint) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.shutdown()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        if fault:
            self.server.faults[fault] += 1
            self.close_connection = True
        if fault == "hang up":
            return
        if fault == "busy" or isinstance(fault, int):
            self.reply(503 if fault == "busy" else fault, [("Content-Length", 0), ("Connection", "close")], b"")
            return
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as store:
            store.request(self.command, self.path, body, dict(self.headers))  # the signature covers Host: keep it
            response = store.getresponse()
            data = response.read()
        self.server.bytes_read[self.path] += len(data)
        if fault != "lose the reply":
            headers = {name.title(): value for name, value in response.getheaders()}
            if headers.pop("Transfer-Encoding", None):
                headers["Content-Length"] = len(data)
            self.reply(response.status, headers.items(), data[: len(data) // 2] if fault else data)

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
