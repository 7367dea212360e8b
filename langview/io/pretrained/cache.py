"""LangView's own cache. All that it holds can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langview"
    return Path(os.environ.get("LANGVIEW_CACHE") or default)
