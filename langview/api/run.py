"""`langview.run`: the main job."""

from dataclasses import dataclass

from langview.api.finetune import FinetuneResult, finetune_if_enabled
from langview.api.importing import ImportResult, import_
from langview.api.label import LabelResult, label
from langview.api.report import ReportResult, report
from langview.api.select import SelectResult, select
from langview.api.settings import settings_for_hardware
from langview.api.train import TrainResult, train
from langview.config import ConfigLike, Overrides
from langview.storage import Location, PathLike
from langview.workspace import Workspace


@dataclass(frozen=True)
class RunResult:
    import_: ImportResult
    finetune: FinetuneResult | None
    label: LabelResult
    train: TrainResult
    select: SelectResult
    report: ReportResult
    problems: int


def run(
    source: PathLike,
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    prune: bool = False,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> RunResult:
    """Import, fine-tune if the settings say so, label, train, select and report.

    Each stage does only what is missing or stale. Takes that the source lacks stay, unless `prune` is set.
    """
    Workspace(Location.of(work)).run(name)  # a wrong name should fail before anything is written
    imported = import_(
        source, work, takes=takes, limit=limit, prune=prune, overwrite=overwrite, config=config, overrides=overrides
    )
    settings = settings_for_hardware(config, overrides)
    tuned = finetune_if_enabled(work, name=name, takes=takes, limit=limit, config=settings)
    labelled = label(work, name=name, takes=takes, limit=limit, config=settings)
    trained = train(work, name=name, takes=takes, limit=limit, config=settings)
    selected = select(work, name=name, takes=takes, limit=limit, config=settings)
    problems = sum(stage.problems for stage in (imported, tuned, labelled, trained, selected) if stage)
    return RunResult(imported, tuned, labelled, trained, selected, report(work, name=name, config=settings), problems)
