"""What earlier imports learnt about a take's files, so that unchanged files are not studied again."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from langview.keys import digest
from langview.workspace.frozen import Frozen


class Memo:
    """JSON values by what they were computed from. A failure raises, so it is tried again next time."""

    def __init__(self, known: Mapping[str, str] | None = None, frozen: Frozen | None = None) -> None:
        self.known = dict(known or {})
        self.frozen = frozen
        """That of the workspace, where there is one."""
        self.has_grown = False

    def recall(self, inputs: object, compute: Callable[[], Any]) -> Any:
        key = digest(inputs)
        if key not in self.known:
            self.known[key] = json.dumps(compute())
            self.has_grown = True
        return json.loads(self.known[key])
