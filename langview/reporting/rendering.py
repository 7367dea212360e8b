"""The templates, and how figures are written in them. All that users wrote is escaped."""

import base64
import functools
import hashlib
import math
from collections.abc import Iterator
from importlib import resources

import jinja2

from langview.keys import digest
from langview.records import Clip
from langview.reporting import timelines

_MINUS = "\N{MINUS SIGN}"


def render(**values: object) -> Iterator[str]:
    # The page's policy lets this one script run, and no other.
    script = (resources.files("langview.reporting") / "templates" / "page.js").read_text(encoding="utf-8")
    return (
        _templates()
        .get_template("page.html")
        .generate(
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            lane_box=f"0 0 {timelines.COLUMNS} {timelines.LANE_HEIGHT}",
            **values,
        )
    )


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("langview.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"thousands": "{:,}".format, "percent": "{:.0%}".format, "fixed": _fixed, "p": _p_value}
    templates.filters |= {"score": _score, "clock": _clock, "anchor": _anchor}
    templates.tests["known"] = math.isfinite
    return templates


def _fixed(value: float, digits: int = 1, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", _MINUS)


def _p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _score(value: float) -> str:
    text = f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:#.3g}"
    return text.replace("-", _MINUS)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes}:{tenths / 10:04.1f}"


def _anchor(clip: Clip, take: str) -> str:
    return "clip-" + digest(take, clip.span)[:12]
