"""The stores that footage is only read from: the Hugging Face Hub, web servers, and any other that fsspec knows."""

import contextlib
import functools
import os
import tempfile
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from langview.errors import InputError, LangViewError, StorageError, describe
from langview.io import retries
from langview.io.addresses import HUB, WEB, root_of, scheme_of, without_queries
from langview.runtime.environment import send_no_reports
from langview.runtime.progress import log

T = TypeVar("T")

_LISTINGS_LAST_SECONDS = 600
_KEPT_COPIES = 32
_VERSION_FIELDS = ("blob_id", "xet_hash", "ETag", "etag", "Last-Modified", "mtime", "modify", "updated", "created")


class Store:
    """One bucket, host or repository. Its methods are for `call`, which retries them and words their errors."""

    service, patience_seconds = "The store", 120
    advice = "Check its credentials, on every node"

    def __init__(self, fs: Any) -> None:
        self._fs = fs
        # FTP, SFTP and their like have one connection, which threads cannot share.
        self._turn = contextlib.nullcontext() if fs.async_impl or fs.protocol == HUB else threading.Lock()

    def call(self, uri: str, action: Callable[["Store"], T]) -> T:
        """Run `action` until it succeeds, the store gives a final answer, or patience runs out."""

        def attempt() -> T:
            with self._turn:
                return action(self)

        try:
            return retries.with_retries(attempt, retries.is_transient, self.service, self.patience_seconds)
        except LangViewError:
            raise
        except Exception as error:
            raise self._failure(uri, error) from None  # a traceback would show what the message leaves out

    def info(self, uri: str) -> dict[str, Any]:
        return dict(self._fs.info(uri))

    def version(self, uri: str) -> str:
        info = self.info(uri)
        return f"{info.get('size')}:{next(filter(None, map(info.get, _VERSION_FIELDS)), '')}"

    def entries(self, uri: str) -> list[tuple[str, bool]]:
        """Give each name in a folder, and whether it is a folder."""
        if self.info(uri)["type"] != "directory":
            return []
        own = self._fs._strip_protocol(uri).strip("/")
        found = ((item["name"].strip("/"), item["type"] == "directory") for item in self._fs.ls(uri, detail=True))
        return [(path.rpartition("/")[2], is_dir) for path, is_dir in found if path != own]

    def read_bytes(self, uri: str) -> bytes:
        return bytes(self._fs.cat_file(uri))

    def read_range(self, uri: str, start: int, stop: int) -> bytes:
        if self._fs.async_impl:
            return bytes(self._fs.cat_file(uri, start=start, end=stop))
        with self._fs.open(uri, "rb", cache_type="none") as file:  # `cat_file` would read 5 MiB ahead
            file.seek(start)
            return bytes(file.read(stop - start))

    def _failure(self, uri: str, error: Exception) -> Exception:
        status = retries.http_status(error)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or isinstance(error, PermissionError):
            return StorageError(f"{uri}: access is refused. {self.advice}.")
        *_, first = retries.causes(error)
        # Some file systems say "not found" of every failure, which would pass a server that is down for lost footage.
        is_silent = any(isinstance(cause, ConnectionError | TimeoutError) for cause in retries.causes(error))
        if status == HTTPStatus.NOT_FOUND or (isinstance(error, FileNotFoundError) and not status and not is_silent):
            return FileNotFoundError(uri)
        return StorageError(f"{uri}: {f'HTTP {status}' if status else without_queries(describe(first))[:200]}.")


class HubStore(Store):
    service, patience_seconds = "The Hugging Face Hub", retries.HUB_PATIENCE_SECONDS
    advice = "Accept the dataset's terms on its page, and set HF_TOKEN to a token of that account, on every node"

    def _failure(self, uri: str, error: Exception) -> Exception:
        from huggingface_hub import errors

        for cause in retries.causes(error):
            if isinstance(cause, errors.RevisionNotFoundError):
                return InputError(f"{root_of(uri)}: the Hugging Face Hub has this dataset, but not that revision.")
            if isinstance(cause, errors.RepositoryNotFoundError) and not isinstance(cause, errors.GatedRepoError):
                return InputError(
                    f"{root_of(uri)}: the Hugging Face Hub offers you no such dataset. Write hf://datasets/OWNER/NAME, "
                    "and for a private one set HF_TOKEN on every node."
                )
        return super()._failure(uri, error)


class WebStore(Store):
    """A folder is a page of links. From a server that sends no ranges, the latest files are kept whole on the disk."""

    service = "The server"

    def __init__(self, fs: Any) -> None:
        super().__init__(fs)
        self._described = functools.lru_cache(1 << 16)(self._describe)
        self._copies = functools.lru_cache(_KEPT_COPIES)(self._download)
        self._downloading = threading.Lock()
        self._sends_ranges = True

    def info(self, uri: str) -> dict[str, Any]:
        return self._described(uri)

    def entries(self, uri: str) -> list[tuple[str, bool]]:
        folder = _url(uri) + "/"
        links = (link.removeprefix(folder).removeprefix("./") for link in self._fs.ls(folder, detail=False))
        found = {(unquote(link.rstrip("/")), link.endswith("/")) for link in links if not set(link) & set("?#:")}
        return [(name, is_dir) for name, is_dir in found if name and "/" not in name]

    def read_bytes(self, uri: str) -> bytes:
        return super().read_bytes(_url(uri))

    def read_range(self, uri: str, start: int, stop: int) -> bytes:
        size = self.info(uri)["size"]
        if (stop := min(stop, size)) <= start:
            return b""
        if self._sends_ranges:
            with self._fs.open(_url(uri), cache_type="none", size=size) as file:
                file.seek(start)
                with contextlib.suppress(ValueError):  # fsspec's word for a reply that ignores the range
                    return bytes(file.read(stop - start))
            self._sends_ranges = False
            log.warning("%s sends no ranges, so its files are fetched whole.", root_of(uri))
        copy = self._copy(uri)
        return os.pread(copy.fileno(), stop - start, start)

    def _describe(self, uri: str) -> dict[str, Any]:
        info = super().info(_url(uri))
        if info.get("mimetype") == "text/html":
            return {"type": "directory", "size": 0}
        return info if info["size"] is not None else info | {"size": os.fstat(self._copy(uri).fileno()).st_size}

    def _copy(self, uri: str) -> Any:
        with self._downloading:  # or each thread that reads a shard would fetch all of it
            return self._copies(uri)

    def _download(self, uri: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            self._fs.get_file(_url(uri), f"{folder}/copy")
            return Path(folder, "copy").open("rb")  # it has no name from here on, so no crash leaves it behind


def store_of(uri: str) -> Store:
    """Give this process's client, which remembers listings for some minutes."""
    return _connect(root_of(uri), os.getpid(), time.monotonic() // _LISTINGS_LAST_SECONDS)


def forget_listings() -> None:
    _connect.cache_clear()


@functools.lru_cache(64)
def _connect(root: str, _process: int, _period: float) -> Store:
    send_no_reports()
    import fsspec

    scheme = str(scheme_of(root))
    if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
        raise InputError(f"{root}: fsspec knows no store {scheme}://. Check the spelling, or install its package.")
    try:
        fs, _ = fsspec.url_to_fs(root, skip_instance_cache=True)
    except ImportError as error:
        raise InputError(f"{root}: {_what_to_install(scheme, error)}") from None
    except Exception as error:
        raise StorageError(f"{root}: {without_queries(describe(error))[:200]}.") from None
    return (HubStore if scheme == HUB else WebStore if scheme in WEB else Store)(fs)


def _what_to_install(scheme: str, error: ImportError) -> str:
    module = next(filter(None, (getattr(cause, "name", None) for cause in retries.causes(error))), None)
    if module is None:
        return describe(error)
    module = module.partition(".")[0]
    package = f"'fsspec[{scheme}]'" if scheme in metadata.metadata("fsspec").get_all("Provides-Extra", []) else module
    return f"reading {scheme}:// needs {module}. Install it on every node: pip install {package}"


def _url(uri: str) -> str:
    root = root_of(uri)
    return root + quote(uri.removeprefix(root))
