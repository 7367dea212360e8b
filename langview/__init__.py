"""Find the camera that best shows each moment of a multi-camera how-to video.

The verbs are those of the command line. Each is imported when first used, so `import langview` is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from langview.errors import InputError, LangViewError, RunError

if TYPE_CHECKING:
    from langview.api.cut import cut, cut_all
    from langview.api.demo import demo
    from langview.api.download import download
    from langview.api.evaluate import evaluate
    from langview.api.export import export
    from langview.api.finetune import finetune
    from langview.api.importing import import_
    from langview.api.judgements import compare, correct
    from langview.api.label import label
    from langview.api.report import report
    from langview.api.review import review
    from langview.api.run import run
    from langview.api.score import score
    from langview.api.select import load_selector, select
    from langview.api.status import status
    from langview.api.steps import steps_baseline, steps_predict, steps_score
    from langview.api.steps_train import steps_sweep, steps_train
    from langview.api.study import study
    from langview.api.train import sweep, train
    from langview.labeling.clip_dataset import ClipDataset

__version__ = "0.1.0"
__all__ = [
    "ClipDataset",
    "InputError",
    "LangViewError",
    "RunError",
    "compare",
    "correct",
    "cut",
    "cut_all",
    "demo",
    "download",
    "evaluate",
    "export",
    "finetune",
    "import_",
    "label",
    "load_selector",
    "report",
    "review",
    "run",
    "score",
    "select",
    "status",
    "steps_baseline",
    "steps_predict",
    "steps_score",
    "steps_sweep",
    "steps_train",
    "study",
    "sweep",
    "train",
]

_MODULES = {
    "compare": "judgements",
    "correct": "judgements",
    "cut_all": "cut",
    "import_": "importing",
    "load_selector": "select",
    "steps_baseline": "steps",
    "steps_predict": "steps",
    "steps_score": "steps",
    "steps_sweep": "steps_train",
    "sweep": "train",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'langview' has no attribute {name!r}")
    module = "labeling.clip_dataset" if name == "ClipDataset" else f"api.{_MODULES.get(name, name)}"
    return getattr(importlib.import_module(f"langview.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
