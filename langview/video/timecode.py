"""SMPTE timecode, at any rate. It numbers frames: a second of it has the rate's nearest whole number of them."""

import re
from fractions import Fraction

_TIMECODE = re.compile(r"(\d\d?)[:;.](\d\d)[:;.](\d\d)([:;.,])(\d{1,3})")


def has_timecode(rate: Fraction) -> bool:
    """Say whether the rate is whole, or a whole one slowed down for NTSC."""
    return rate.denominator == 1 or is_ntsc(rate)


def is_ntsc(rate: Fraction) -> bool:
    return rate == Fraction(round(rate) * 1000, 1001)


def parse_timecode(text: str, base: int) -> tuple[int, bool] | None:
    """Give the frame that a timecode of `base` frames a second names, and whether it is drop-frame."""
    match = _TIMECODE.fullmatch(text.strip())
    if not match:
        return None
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    drops = match[4] != ":" and base % 30 == 0
    minutes += 60 * hours
    skipped = base // 15 * (minutes - minutes // 10) if drops else 0
    return (60 * minutes + seconds) * base + frames - skipped, drops


def format_timecode(frame: int, base: int, drops: bool) -> str:
    """Drop-frame timecode skips the first numbers of each minute but every tenth, to keep up with the clock."""
    if drops:
        skipped = base // 15
        minute = 60 * base - skipped
        tens, rest = divmod(frame, 10 * minute + skipped)
        frame += skipped * (9 * tens + max(0, rest - skipped) // minute)
    seconds, frames = divmod(frame, base)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if drops else ':'}{frames:02}"
