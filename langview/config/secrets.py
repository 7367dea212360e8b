"""Telling a secret in free-form settings, which are stored and must hold none."""

import re
from collections.abc import Mapping

_ALWAYS = r"auth|authorization|cookies?|credentials?|pass(?:word|wd|phrase)|secrets?"
_SECRET_NAME = re.compile(rf"(?:.*_)?(?:{_ALWAYS}|(?:api|access|auth|hf|secret)?_?(?:key|token))")
# Models have tokens of their own, and caches have keys.
_HARMLESS_NAME = re.compile(
    r"(?:.*_)?(?:(?:[be]os|pad|unk|sep|cls|mask|image|video|audio|vision|start|stop|end|per)_token|cache_key)"
)
_SECRET_TEXT = re.compile(
    r"""\bbearer[ ]\S | \b(?:sk-|hf_)[a-z0-9]{20} | \bsk-\w+- | ://[^/\s]*@ | [?&](?:key|sig|[\w-]*signature)=
    | (?:authorization|cookie|api[_-]?key|password|secret|(?:\b|access_|auth_|hf_)token)["']?[:=]
    | ^(?:authorization|(?:x-)?api-key)$""",
    re.IGNORECASE | re.VERBOSE,
)


def holds_secret(value: object) -> bool:
    """Look at every depth, for a name such as `api_key`, and for a text such as `Bearer ...`."""
    if isinstance(value, Mapping):
        return _names_a_secret(value.get("name"), value.get("value")) or any(
            _names_a_secret(name, item) or holds_secret(name) or holds_secret(item) for name, item in value.items()
        )
    if isinstance(value, list | tuple | set):
        pairs = (item for item in value if isinstance(item, list | tuple) and len(item) == 2)  # as headers often are
        return any(_names_a_secret(*pair) for pair in pairs) or any(map(holds_secret, value))
    return isinstance(value, str) and _SECRET_TEXT.search(value) is not None


def shown_key(key: str) -> str:
    """Give a key for a message. After a slip of the pen, such as `api_key:sk-1`, it runs on into its value."""
    return re.sub(r"(?s)[^\w.-].*", "...", key)


def _names_a_secret(name: object, value: object) -> bool:
    if not isinstance(name, str) or isinstance(value, bool | None):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    return _SECRET_NAME.fullmatch(name) is not None and not _HARMLESS_NAME.fullmatch(name)
