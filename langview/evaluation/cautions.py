"""What would flatter a run: a judge that also made its labels, or test footage that it was trained on."""

from langview.config.captioners import CaptionerSettings
from langview.evaluation.judges import labelled_by
from langview.evaluation.scope import Scope
from langview.keys import digest
from langview.records import Take
from langview.selector.card import Card
from langview.selector.examples import labels_run
from langview.workspace import Workspace


def judge_made_labels(workspace: Workspace, runs: dict[str, Card | None], judge: CaptionerSettings) -> list[str]:
    """`runs` has each run in the table, with its selector's card if it has one."""

    def is_suspect(name: str) -> bool:
        run = workspace.run(name)
        teacher = labels_run(workspace, run, card.settings.get("labels")) if (card := runs[name]) else run
        return labelled_by(run, judge) or labelled_by(teacher, judge)

    if suspects := list(filter(is_suspect, runs)):
        return [
            f"The judge, {judge.name}, also made the labels of {_some(suspects)}, so it favours them and what learnt "
            "from them. Without `evaluate.judge`, a model that made no labels judges."
        ]
    return []


def trained_on_test(workspace: Workspace, scope: Scope, runs: dict[str, Card | None]) -> list[str]:
    cards = {name: card for name, card in runs.items() if card}
    if not cards:
        return []
    tested = {file: take.name for take in scope.takes for file in _files(take)}
    # The same footage may have been imported twice, under two names.
    sharing = [
        (take.name, any(clip.split == "train" for clip in take.clips), shared)
        for take in workspace.takes()
        if (shared := {tested[file] for file in _files(take) if file in tested})
    ]
    found = []
    for name, card in cards.items():
        learnt = set(card.trained_on)
        seen = {
            test for take, trains, tests in sharing if (digest(take) in learnt if learnt else trains) for test in tests
        }
        if seen:
            found.append(f"The selector of {name} was trained on footage of the evaluated {_some(sorted(seen))}.")
    if scope.split in ("val", "all"):
        found.append("Validation clips are evaluated, and those may have chosen each selector's epoch and settings.")
    return found


def _files(take: Take) -> set[str]:
    return {file.fingerprint for view in take.views for file in view.files}


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
