"""Short stable names for the inputs of a result."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Hash JSON-like values to 24 hexadecimal digits. Workspaces store these, so the recipe is fixed."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]
