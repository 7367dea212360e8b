"""`langview download`."""

from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common

if TYPE_CHECKING:
    from langview.api.download import DownloadResult


def register(app: typer.Typer) -> None:
    app.command("download")(download)


def download(
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Get every model that the settings need, and what the metrics need, for nodes with no network."""
    result = langview.download(**common.settings_of(config, assignments))
    common.finish(result, summary(result), as_json=as_json)


def summary(result: "DownloadResult") -> list[str]:
    return [
        f"{common.counted(len(result.models), 'model')} ready.",
        *(f"  {model.model}: {model.path}" for model in result.models),
    ]
