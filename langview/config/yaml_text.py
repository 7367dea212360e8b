"""YAML within limits, with errors that quote no value, since a value may be a secret."""

import re
from typing import Any

import yaml

from langview.config.secrets import shown_key

MOST_LEVELS = 32
MOST_BYTES = 1 << 20
_BYTES_A_VALUE = 32


class YamlError(ValueError):
    def __init__(self, cause: str, mark: yaml.Mark | None = None) -> None:
        super().__init__(cause)
        self.line = mark and mark.line + 1


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except YamlError:
        raise
    except yaml.MarkedYAMLError as error:
        # PyYAML quotes single signs and `<names>` of its own, and the user's aliases and tags.
        problem = re.sub(r"(?s) (?!'(?:.|<[a-z ]+>)')['\"].*", "", error.problem or "")
        raise YamlError(f"this is not valid YAML: {problem}", error.problem_mark) from None
    except yaml.YAMLError:
        raise YamlError("this is not YAML text") from None
    except (ValueError, LookupError, AttributeError):  # from PyYAML's constructors, as for the date 2020-13-45
        raise YamlError("a value looks like a date or a number, and is none. Put it in quotation marks") from None


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._level = self._deepest = self._bytes = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Count an alias as all that it stands for, which a few lines can make gigabytes."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A node that is not yet measured holds this alias, and so has no end.
            self._count(*self._extents.get(node, (MOST_LEVELS + 1, 0)), event.start_mark)
            return node
        deepest, before, self._deepest = self._deepest, self._bytes, 0
        self._count(1, _BYTES_A_VALUE + len(getattr(event, "value", "")), event.start_mark)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        self._extents[node] = self._deepest - self._level, self._bytes - before
        self._deepest = max(deepest, self._deepest)
        return node

    def _count(self, levels: int, size: int, mark: yaml.Mark | None) -> None:
        self._deepest, self._bytes = max(self._deepest, self._level + levels), self._bytes + size
        if self._deepest > MOST_LEVELS:
            raise YamlError(f"the settings are nested more than {MOST_LEVELS} levels deep", mark)
        if self._bytes > MOST_BYTES:
            raise YamlError(f"with aliases written out, the settings need more than {MOST_BYTES >> 20} MiB", mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuse a repeated key, where YAML would silently drop the first."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise YamlError(f"this is not valid YAML: `{shown_key(key.value)}` is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)
