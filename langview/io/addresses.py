"""The one spelling of an address, by which it is stored and shown. It never holds a credential."""

import os
import re
from urllib.parse import unquote

from langview.errors import InputError

S3, HUB, WEB = "s3", "hf", ("http", "https")

_SCHEME = re.compile(r"([a-z][a-z\d+_-]*)://")
_HUB_REPOSITORY = r"hf://(?:datasets/|spaces/|buckets/)?[^/]+/[^/@]+(?:@(?:refs/(?:convert|pr)/)?[^/]+)?"
_ROOT = re.compile(rf"{_HUB_REPOSITORY}|[^:]+:///?[^/]*")
_HUB_PAGE = re.compile(r"https://(?:huggingface|hf)\.co/(datasets/[^/]+/[^/]+)(?:/(?:tree|blob|resolve)/([^/]+))?(.*)")
# A name alone before the `@` is a login or an Azure container, except on the web, where it is a token.
_CREDENTIAL = re.compile(r"https?://[^/]*@|(?!github:|hf:)[^:]+://[^/:]*:(?!\d+/).*@|.*\?.*=")
_S3_KEYS = re.compile(r"(?!arn:)[^/]*:.*@")  # KEY:SECRET@BUCKET, as Hadoop takes them
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]+")


def scheme_of(uri: str) -> str | None:
    """Give None for a local path."""
    return match[1] if (match := _SCHEME.match(uri)) else None


def root_of(uri: str) -> str:
    """Give the folder that has no parent: a bucket, a host, a repository or `/`."""
    return match[0] if scheme_of(uri) and (match := _ROOT.match(uri)) else "/"


def without_queries(text: str) -> str:
    """Make a library's message safe to show: a store may redirect to an address with a signature in it."""
    return _QUERY.sub(r"\1", text)


def normalised(text: str) -> str:
    """Give an absolute local path, or an address with no slash at its end."""
    text = re.sub(r"^(s3|hf|gs|https?):/(?!/)", r"\1://", text)  # pathlib makes one slash of two
    scheme, is_address, rest = text.partition("://")
    if not is_address or scheme == "file":
        return os.path.abspath(os.path.expanduser(unquote(rest) if is_address else text))
    scheme = scheme.lower()
    if scheme in (S3, "s3a"):
        if not rest.strip("/"):
            raise InputError(f"{text}: the bucket's name is missing. Write s3://BUCKET/PREFIX.")
        if _S3_KEYS.match(rest):
            raise _credential_error(scheme)
        return f"{S3}://{rest.strip('/')}"
    uri = f"{scheme}://{rest.rstrip('/')}"
    if not _SCHEME.fullmatch(f"{scheme}://") or re.search(r"::(?:\w+://|[/~.])", rest):
        raise InputError(f"{scheme}://…: name one store, as in hf://datasets/OWNER/NAME. A chain is not read.")
    if _CREDENTIAL.match(uri):
        raise _credential_error(scheme)
    if page := _HUB_PAGE.fullmatch(uri):
        return f"{HUB}://{page[1]}{'' if page[2] in (None, 'main') else f'@{page[2]}'}{unquote(page[3])}"
    if scheme == HUB and not re.match(_HUB_REPOSITORY, re.sub(r"^hf://datasets/[^/]*$", "", uri)):
        raise InputError(f"{uri}: the dataset's name is missing. Write hf://datasets/OWNER/NAME.")
    if not rest.strip("/"):
        raise InputError(f"{text}: the address names no folder.")
    return unquote(uri) if scheme in WEB else uri


def _credential_error(scheme: str) -> InputError:
    return InputError(
        f"{scheme}://…: an address is stored in the workspace, so it may hold no password, token or query. "
        "Give those in the store's own variables, or in fsspec's configuration."
    )
