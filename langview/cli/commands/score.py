"""`langview score`."""

from typing import Annotated

import typer

import langview
from langview.cli import common


def register(app: typer.Typer) -> None:
    app.command("score")(score)


def score(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet, with the columns caption and references.")
    ],
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Measure captions against their references."""
    result = langview.score(file, **common.settings_of(config, assignments))
    lines = [f"{title:<20}{getattr(result, name):.4f}" for name, title in result.titles.items()]
    common.finish(result, [f"{common.counted(result.captions, 'caption')}.", *lines], as_json=as_json)
