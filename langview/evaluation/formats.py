"""The table as text, CSV, LaTeX and JSON."""

import codecs
import io
import json
import math
import textwrap
from collections.abc import Callable

import pyarrow as pa

from langview.errors import InputError
from langview.evaluation.methods import DATASET_BEST
from langview.evaluation.record import IN_HINDSIGHT, Evaluation, Interval
from langview.io import Location, provenance
from langview.workspace.tables import WRITERS

_ENDINGS = {".txt": "text", ".json": "json", ".csv": "csv", ".tex": "latex"}
_SIGNIFICANT = 0.05
_LATEX_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class _Figures:
    """Writes every figure of a table with the same number of decimals."""

    def __init__(self, table: Evaluation) -> None:
        largest = max(abs(mean) for row in table.methods.values() for mean in row.values()) or 1.0
        self._scale = 100 if table.percent else 1
        self._decimals = 1 if table.percent else min(max(3 - math.floor(math.log10(largest)), 0), 12)

    def __call__(self, number: float, sign: str = "") -> str:
        return f"{number * self._scale:{sign}z.{self._decimals}f}"

    def ends(self, interval: Interval | None) -> str:
        return f"[{self(interval[0])}, {self(interval[1])}]" if interval else ""


def as_text(table: Evaluation) -> list[str]:
    """Give the lines, without the warnings: those go to standard error."""
    figure = _Figures(table)

    def cells(name: str, metric: str) -> list[str]:
        if metric not in table.methods[name]:
            return ["-", ""]
        ends = figure.ends(table.intervals.get(name, {}).get(metric))
        return [figure(table.methods[name][metric]), ends + "*" * _differs(table, name, metric)]

    columns = []
    for metric, title in table.metrics.items():
        pairs = [cells(name, metric) for name in table.methods]
        width = max(len(mean) for mean, _ in pairs)
        columns.append([title, *(f"{mean:>{width}} {ends}" for mean, ends in pairs)])
    lines = _side_by_side([["Method", *table.methods], *columns])
    lines += ["", *_side_by_side([list(table.descriptions), list(table.descriptions.values())])]
    first = next(iter(table.metrics))
    if table.folds:
        lines += ["", f"{table.metrics[first]} by fold:"]
        folds = [
            [figure(fold[n][first]) if first in fold.get(n, {}) else "-" for n in table.methods] for fold in table.folds
        ]
        lines += _side_by_side([list(table.methods), *folds])
    for kind, found in table.frequency.items():
        trend = "" if found.correlation is None else f" (Spearman {found.correlation:+.2f})"
        gains = (
            f"{each.least}{f'-{each.most}' * (each.most > each.least)}: {figure(each.gain, '+')}" for each in found.bins
        )
        if kind == next(iter(table.frequency)):
            what = f"{table.metrics[found.metric]} gain of {table.under_test} over {found.over}"
            lines += ["", f"{what}, by how many training narrations have the clip's rarest concept:"]
        lines.append(f"  {kind}  {'  '.join(gains)}{trend}")
    return [*lines, "", *textwrap.wrap(" ".join(_legend(table)), 120, break_on_hyphens=False)]


def as_csv(table: Evaluation) -> str:
    """Give a row for each method and metric, on the metric's own scale."""
    rows = []
    for name, means in table.methods.items():
        for metric, mean in means.items():
            low, high = table.intervals.get(name, {}).get(metric, (None, None))
            test = table.differences.get(name, {}).get(metric)
            gain_low, gain_high = (test and test.interval) or (None, None)
            rows.append(
                {"method": name, "metric": metric, "mean": mean, "low": low, "high": high}
                | {"under_test": table.under_test, "gain": test and test.mean, "gain_low": gain_low}
                | {"gain_high": gain_high, "p": test and test.p, "description": table.descriptions.get(name)}
            )
    sink = io.BytesIO()
    WRITERS["csv"](iter([pa.Table.from_pylist(rows)]), sink)
    return sink.getvalue().decode()


def as_latex(table: Evaluation) -> str:
    """Give a `table*` for booktabs. Bold marks the best of the methods that see only pixels."""
    figure = _Figures(table)
    rivals = [
        name for name in table.methods if name not in (*IN_HINDSIGHT, DATASET_BEST) and not name.startswith("labels:")
    ]

    def cell(name: str, metric: str) -> str:
        if metric not in table.methods[name]:
            return "--"
        mean = figure(table.methods[name][metric])
        best = max((table.methods[rival].get(metric, -math.inf) for rival in rivals), default=math.nan)
        mean = rf"\mathbf{{{mean}}}" if name in rivals and mean == figure(best) else mean
        ends = figure.ends(table.intervals.get(name, {}).get(metric))
        return f"${mean}{'^*' * _differs(table, name, metric)}$" + (rf" {{\tiny ${ends}$}}" if ends else "")

    rows = [
        " & ".join([_escaped(name), *(cell(name, key) for key in table.metrics)]) + r" \\" for name in table.methods
    ]
    caption = [*_legend(table), *(f"{name}: {text}." for name, text in table.descriptions.items())]
    lines = [
        *(f"% Warning: {' '.join(warning.split())}" for warning in table.warnings),
        r"\begin{table*}",
        r"\centering\small",
        rf"\begin{{tabular}}{{l{'c' * len(table.metrics)}}}",
        r"\toprule",
        " & ".join(["Method", *map(_escaped, table.metrics.values())]) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{_escaped(' '.join(caption))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


FORMATS: dict[str, Callable[[Evaluation], str]] = {
    "text": lambda table: "\n".join([*as_text(table), *(f"Warning: {line}" for line in table.warnings), ""]),
    "json": lambda table: json.dumps(table.model_dump(mode="json")) + "\n",
    "csv": as_csv,
    "latex": as_latex,
}


def choose_format(format: str | None, file: Location | None) -> str:
    """Give the format that is named, or else the one that the file's ending means."""
    if format is not None and format not in FORMATS:
        raise InputError(f"there is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    if format is None and file is not None and file.suffix not in _ENDINGS:
        raise InputError(f"{file}: end the name in {', '.join(_ENDINGS)}, or give a format.")
    return format or ("text" if file is None else _ENDINGS[file.suffix])


def write_evaluation(file: Location, table: Evaluation, format: str) -> None:
    mark = codecs.BOM_UTF8 if format == "csv" else b""  # or Excel reads it in a legacy encoding
    provenance.write_bytes(file, mark + FORMATS[format](table).encode())


def _legend(table: Evaluation) -> list[str]:
    parts = [f"{table.clips:,} clip{'s' * (table.clips != 1)} of {table.takes:,} take{'s' * (table.takes != 1)}."]
    parts += ["Figures are times 100."] * table.percent
    parts += ["Figures are means over all pairs of the ego view and one other."] * (table.protocol == "single_exo")
    parts += [f"Figures are averaged over {len(table.folds)} disjoint sets of takes."] * bool(table.folds)
    if table.intervals:
        parts.append(f"Intervals are 95%, and * differs from {table.under_test} at p < {_SIGNIFICANT}, both by takes.")
    return parts + table.notes


def _differs(table: Evaluation, name: str, metric: str) -> bool:
    test = table.differences.get(name, {}).get(metric)
    return test is not None and test.p is not None and test.p < _SIGNIFICANT


def _side_by_side(columns: list[list[str]]) -> list[str]:
    widths = [max(map(len, column), default=0) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def _escaped(text: str) -> str:
    return "".join(_LATEX_SIGNS.get(sign, sign if sign.isprintable() else " ") for sign in text)
