"""`langview.evaluate`."""

import codecs
import functools

from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.evaluation.formats import FORMATS
from langview.evaluation.record import Evaluation
from langview.io import Location, PathLike, provenance
from langview.runtime.progress import log
from langview.workspace.workspace import check_limit

_ENDINGS = {".txt": "text", ".json": "json", ".csv": "csv", ".tex": "latex"}


def evaluate(
    work: "PathLike | None" = None,
    *,
    scores: "PathLike | None" = None,
    out: "PathLike | None" = None,
    format: str | None = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> Evaluation:
    """Compare ways of choosing a view, on a workspace's test clips or on a file of `scores`.

    Every run of the workspace has a row, and the run `name` is tested against all other rows. With `out`, the table is
    also written there. `format` is text, json, csv or latex; by default the path's ending decides.
    Only with `overwrite` is a file replaced that LangView did not write.
    """
    if work is not None and scores is not None:
        raise InputError("give a workspace or --scores FILE, not both.")
    check_limit(limit)
    if format is not None and format not in FORMATS:
        raise InputError(f"there is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    file = None if out is None else Location.of(out)
    if file is not None and not (format := format or _ENDINGS.get(file.suffix)):
        raise InputError(f"{file}: end the name in {', '.join(_ENDINGS)}, or give a format.")
    if file is not None:
        if scores is not None and file == Location.of(scores):
            raise InputError(f"{file}: the table would overwrite the scores. Name another file.")
        provenance.check_replaceable(file, overwrite)

    if work is not None:
        table = _of_workspace(work, name, takes, limit, config, overrides)
    elif scores is not None:
        from langview.evaluation.from_file import evaluate_file

        settings = load_settings(config, overrides)
        table = evaluate_file(Location.of(scores), takes, limit, settings.evaluate, settings.import_.encoding)
        for warning in table.warnings:
            log.warning("%s", warning)
    else:
        raise InputError("give a workspace, or --scores FILE.")
    if file is not None and format is not None:
        mark = codecs.BOM_UTF8 if format == "csv" else b""  # or Excel reads it in a legacy encoding
        provenance.write_bytes(file, mark + FORMATS[format](table).encode())
    return table


def _of_workspace(
    work: PathLike, name: str, takes: str | None, limit: int | None, config: ConfigLike, overrides: Overrides
) -> Evaluation:
    from langview.api.export import existing_run, make_method_current
    from langview.evaluation.from_workspace import evaluate_workspace
    from langview.workspace import Workspace
    from langview.workspace.settings import settings_for_run

    workspace = Workspace.open(work)
    run = existing_run(workspace, name)
    settings = settings_for_run(run, config, overrides)
    return evaluate_workspace(workspace, run, takes, limit, settings, functools.partial(make_method_current, workspace))
