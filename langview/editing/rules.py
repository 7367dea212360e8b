"""Views that the user has pinned or banned."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from langview.config.outputs import CutSettings
from langview.datasets.readers.values import parse_name, parse_seconds
from langview.errors import InputError
from langview.records import Take

_DASH = re.compile("[-\u2010-\u2015\u2212]")


@dataclass(frozen=True)
class Rule:
    kind: Literal["pin", "ban"]
    typed: str
    target: str
    """A view, or a take and its view with a slash between."""
    start: float = 0.0
    end: float = math.inf

    def __str__(self) -> str:
        return f"--{self.kind} {self.typed}"

    def view_in(self, take: Take) -> int | None:
        names = ((view.name, f"{take.name}/{view.name}") for view in take.views)
        return next((index for index, name in enumerate(names) if self.target in name), None)


def read_rules(settings: CutSettings) -> list[Rule]:
    """Give the bans, and then the pins, which override them."""
    return [*(_parse("ban", text) for text in settings.ban), *(_parse("pin", text) for text in settings.pin)]


def check_rules(rules: Sequence[Rule], takes: Iterable[Take]) -> None:
    """Refuse a rule that applies to none of the takes, and two pins that want different views at once."""
    faults: dict[Rule, str] = {}
    used: set[Rule] = set()
    for take in takes if rules else ():
        found = []
        for rule in rules:
            if rule.view_in(take) is None:
                names = ", ".join(view.name for view in take.views)
                faults.setdefault(rule, f"take {take.name!r} has no view {rule.target!r}. It has {names}.")
            elif rule.start >= take.duration:
                faults[rule] = f"take {take.name!r} ends at {take.duration:g} s."
            else:
                found.append(rule)
        used.update(found)
        for one, other in itertools.combinations((rule for rule in found if rule.kind == "pin"), 2):
            if one.view_in(take) != other.view_in(take) and one.start < other.end and other.start < one.end:
                raise InputError(f"{one} and {other} overlap, and only one view can be shown at a time.")
    for rule, fault in faults.items():
        if rule not in used:
            raise InputError(f"{rule}: {fault}")


def _parse(kind: Literal["pin", "ban"], text: str) -> Rule:
    target, at, span = text.rpartition("@")
    if not at:
        return Rule(kind, text, parse_name(text))
    times = [time.strip() for time in _DASH.split(span)]
    if len(times) != 2:
        raise InputError(f"--{kind} {text}: write it as VIEW@START-END, such as left@0:10-0:25.")
    seconds = []
    for time, otherwise in zip(times, (0.0, math.inf), strict=True):
        try:
            seconds.append(parse_seconds(time) if time else otherwise)
        except ValueError as error:
            raise InputError(f"--{kind} {text}: {time!r} {error}.") from None
    start, end = seconds
    if end <= start:
        raise InputError(f"--{kind} {text}: the span ends ({end:g} s) no later than it starts ({start:g} s).")
    return Rule(kind, text, parse_name(target), start, end)
