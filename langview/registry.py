"""From a name in the settings to a class: one of ours, an entry point, or `package.module:Name`."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import ValidationError

from langview.config.load import explain
from langview.config.section import Section, is_import_path
from langview.errors import InputError, describe

TRUSTED_MODULES = "LANGVIEW_PLUGINS"


class Plugin:
    """What every engine, scorer, layout and encoder has.

    Attributes:
        Options: The plug-in's own settings. One that is not marked `UNKEYED` shapes its results.
        version: Raise it when the same options come to give other results, so that the old ones are stale.
    """

    class Options(Section):
        pass

    version: ClassVar[int] = 1

    @classmethod
    def read_options(cls, given: Mapping[str, Any], key: str) -> Any:
        """Check the values that the settings hold under the dotted `key`, and give them as `Options`."""
        try:
            return cls.Options.model_validate(given)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            cause = explain(".".join(map(str, (key, *fault["loc"]))), fault, cls.Options, f"{key}.")
            raise InputError(f"{cls.__name__}: {cause}") from None

    @classmethod
    def recipe(cls, given: Mapping[str, Any], key: str) -> dict[str, Any]:
        """Give what the plug-in adds to a key. Defaults are left out, so that a new option outdates nothing."""
        options = cls.read_options(given, key).recipe(exclude_defaults=True)
        return ({key.rpartition(".")[2]: options} if options else {}) | (
            {"version": cls.version} if cls.version != 1 else {}
        )


P = TypeVar("P", bound=Plugin)


class Registry(Generic[P]):
    """The plug-ins of one kind. Nothing is imported until it is asked for."""

    def __init__(self, kind: str, base: type[Plugin], built_in: Mapping[str, str]) -> None:
        self.kind, self._base = kind, base
        self._registered = dict(built_in)
        self._entry_points: list[metadata.EntryPoint] | None = None

    def register(self, name: str, path: str) -> None:
        """Give `package.module:Name` a short name in this program, as an entry point would in all."""
        self._registered[name] = path

    def names(self) -> list[str]:
        """List the short names, ours first."""
        return list(dict.fromkeys([*self._registered, *(point.name for point in self._installed())]))

    def spelling(self, name: str) -> str | None:
        """Give the short name as `names` has it, whatever its letter case or separators. None where there is none."""
        return next((known for known in self.names() if _folded(known) == _folded(name)), None)

    def path(self, name: str) -> str:
        """Give the `package.module:Name` by which any process can import it. Raise InputError for an unknown name."""
        if is_import_path(name):
            return name
        known = self.spelling(name)
        if known is None:
            choices = f"Choose from {', '.join(self.names())}, or name a class as package.module:Name"
            raise InputError(f"there is no {self.kind} {name!r}. {choices}.")
        if known in self._registered:
            return self._registered[known]
        paths = sorted({point.value for point in self._installed() if point.name == known})
        if len(paths) > 1:
            raise InputError(f"several packages have the {self.kind} {known!r}. Name one: {', '.join(paths)}.")
        return paths[0]

    def get(self, name: str) -> type[P]:
        """Import a plug-in that the user named. For a name out of somebody's file, ask `is_trusted` first."""
        path = self.path(name)
        if path.startswith("__main__:"):
            raise InputError(f"the {self.kind} {path} must be in a module that Ray's workers can import.")
        try:
            found: Any = pkgutil.resolve_name(path)
        except Exception as error:
            is_missing = isinstance(error, ModuleNotFoundError)
            advice = " Install it, or put it on PYTHONPATH, on every node." if is_missing else ""
            raise InputError(f"the {self.kind} {path} cannot be imported ({describe(error)}).{advice}") from error
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise InputError(f"the {self.kind} {path} must be a subclass of langview.plugins.{self._base.__name__}.")
        if inspect.isabstract(found):
            lacking = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
            raise InputError(f"the {self.kind} {path} must define `{lacking}`.")
        if not issubclass(found.Options, Section):
            raise InputError(f"the `Options` of the {self.kind} {path} must be a subclass of langview.plugins.Section.")
        plugin: Any = found
        return plugin  # type: ignore[no-any-return]

    def is_trusted(self, name: str) -> bool:
        """Say whether `get` would run only code that the user has installed as a plug-in, imported or allowed."""
        module = name.partition(":")[0]
        if not is_import_path(name) or module in sys.modules:
            return True
        listed = {*self._registered.values(), *(point.value for point in self._installed())}
        return name in listed or module in re.split(r"[\s,]+", os.environ.get(TRUSTED_MODULES, ""))

    def _installed(self) -> list[metadata.EntryPoint]:
        if self._entry_points is None:
            self._entry_points = sorted(metadata.entry_points(group=f"langview.{self.kind}s"), key=lambda one: one.name)
        return self._entry_points


def _folded(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.casefold())
