"""`langview.evaluate`."""

import functools

from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.evaluation.formats import choose_format, write_evaluation
from langview.evaluation.record import Evaluation
from langview.io import Location, PathLike, provenance
from langview.workspace.workspace import check_limit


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
    """Compare ways of choosing a view: every run of a workspace, and the baselines.

    Args:
        work: The workspace, whose test clips a captioner judges.
        scores: In place of `work`, a file with a score for each view of each clip. No model is loaded.
        out: A file to write the table to.
        format: `text`, `json`, `csv` or `latex`. By default, the ending of `out` decides.
        name: The run that is tested against all other rows.
        takes: Only the takes whose names match this glob.
        limit: At most this many clips.
        overwrite: Replace a file that LangView did not write.
        config: A preset's name, a YAML file, a mapping, or settings.
        overrides: Settings by dotted name, applied last.

    Returns:
        The table. Its `warnings` name each row or metric that is left out, and why.

    Raises:
        InputError: A file or a setting is wrong, there is no clip to evaluate, or the run's results are stale.
        RunError: The judge could caption no view, or no metric can be had on this machine.
    """
    if work is not None and scores is not None:
        raise InputError("give a workspace or --scores FILE, not both.")
    check_limit(limit)
    score_file, file = (None if path is None else Location.of(path) for path in (scores, out))
    format = choose_format(format, file)
    if file is not None:
        if file == score_file:
            raise InputError(f"{file}: the table would overwrite the scores. Name another file.")
        provenance.check_replaceable(file, overwrite)

    if work is not None:
        table = _of_workspace(work, name, takes, limit, config, overrides)
    elif score_file is not None:
        from langview.evaluation.from_file import evaluate_file

        settings = load_settings(config, overrides)
        table = evaluate_file(score_file, takes, limit, settings.evaluate, settings.import_.encoding)
    else:
        raise InputError("give a workspace, or --scores FILE.")
    if file is not None:
        write_evaluation(file, table, format)
    return table


def _of_workspace(
    work: PathLike, name: str, takes: str | None, limit: int | None, config: ConfigLike, overrides: Overrides
) -> Evaluation:
    from langview.evaluation.from_workspace import evaluate_workspace
    from langview.labeling.current import make_method_current
    from langview.workspace import Workspace
    from langview.workspace.settings import settings_for_run

    workspace = Workspace.open(work, to_write=True)
    run = workspace.existing_run(name)
    settings = settings_for_run(run, config, overrides)
    return evaluate_workspace(workspace, run, takes, limit, settings, functools.partial(make_method_current, workspace))
