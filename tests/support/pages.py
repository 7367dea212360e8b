"""Serving the review or the study from a thread, and asking it as its page does."""

import contextlib
import threading

import httpx

from langview.serving.server import Server


@contextlib.contextmanager
def served(site, port=0):
    with Server(port) as server:
        threading.Thread(target=server.serve, args=(site, str), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def client(url):
    """Send the address's token with every request. It is plain HTTP, and certificates load slowly."""
    base, _, query = url.partition("?")
    return httpx.Client(base_url=base, params=query, trust_env=False, verify=False, timeout=60)
