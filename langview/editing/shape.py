"""The size, rate and length of the finished video."""

from collections import defaultdict
from fractions import Fraction

from langview.config.cut import CutSettings
from langview.errors import InputError
from langview.records import Take, View
from langview.video.render_edit import Canvas, grid_for
from langview.video.timecode import has_timecode

_USUAL_RATES = [
    *(Fraction(rate) for rate in (24, 25, 30, 48, 50, 60, 100, 120, 240)),
    *(Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60, 120, 240)),
]
_EDITORS_RATES = [
    *(Fraction(rate) for rate in (30, 25, 24, 60, 50)),
    *(Fraction(rate * 1000, 1001) for rate in (30, 24, 60)),
]
_TOGETHER_SECONDS = 0.1
_REVIEW_SIDE = 1920


def canvas_for(take: Take, settings: CutSettings, for_an_editor: bool = False) -> Canvas:
    """Follow the settings, and otherwise most of the cameras: in a tie, the largest and the fastest."""
    # Each camera has one vote, which its files share by their length.
    votes = [
        (part, Fraction(part.duration) / sum(Fraction(file.duration) for file in view.files))
        for view in [view for view in take.views if view.placed] or take.views
        for part in view.parts
    ]
    rates: defaultdict[Fraction, Fraction] = defaultdict(Fraction)
    aspects: defaultdict[float, Fraction] = defaultdict(Fraction)
    for part, share in votes:
        rates[exact_rate(part.fps)] += share
        aspects[_aspect(part)] += share
    rate = exact_rate(settings.fps) if settings.fps else max(rates, key=lambda rate: (rates[rate], rate))
    if for_an_editor and not settings.fps:
        rate = editors_rate(rate)
    if for_an_editor and not has_timecode(rate):
        raise InputError(f"cut.fps is {settings.fps:g}, and a timeline needs a whole rate, or one such as 29.97.")

    model = max((part for part, _ in votes), key=lambda part: (aspects[_aspect(part)], part.width * part.height))
    width, height = float(model.width), float(model.height)
    if settings.review:
        columns, rows = grid_for(len(take.views))
        scale = min(1.0, _REVIEW_SIDE / max(columns * width, rows * height))
        width, height = columns * width * scale, rows * height * scale
    aspect = width / height
    width = settings.width or (settings.height * aspect if settings.height else width)
    height = settings.height or (settings.width / aspect if settings.width else height)

    # Otherwise a camera that ran one frame longer than the rest would have to supply the whole last shot.
    end = min(view.span[1] for view in take.views if view.span[1] > take.duration - _TOGETHER_SECONDS)
    if end <= 0:
        raise InputError(f"take {take.name!r}: every camera stops before time 0. Check the offsets in cameras.json.")
    return Canvas(_even(width), _even(height), rate, max(1, round(end * rate - 1e-6)))


def exact_rate(fps: float) -> Fraction:
    """Give the rate that a camera meant: 30000/1001 for 29.97, and a usual one for a phone's uneven average."""
    nearest = min(_USUAL_RATES, key=lambda rate: abs(rate - fps))
    return nearest if abs(nearest - fps) < 0.02 * fps else Fraction(fps).limit_denominator(1001)


def editors_rate(rate: Fraction) -> Fraction:
    """Give the nearest rate that editors offer for a project and on whose frames this one's fall, or else 30."""
    fitting = [other for other in _EDITORS_RATES if max(other / rate, rate / other).denominator == 1]
    return min(fitting, key=lambda other: max(other / rate, rate / other), default=Fraction(30))


def _aspect(view: View) -> float:
    return round(view.width / view.height, 1)


def _even(length: float) -> int:
    return max(2, 2 * round(length / 2))
