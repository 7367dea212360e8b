"""What would flatter a run: a judge that also made its labels, or evaluated footage that it has learnt from."""

from langview.config.captioners import CaptionerSettings
from langview.evaluation.judges import labelled_by
from langview.evaluation.scope import Scope
from langview.keys import digest
from langview.models.captioners.finetuning.card import adopted_keys, folder_of, read_card
from langview.models.selector.card import Card
from langview.models.selector.examples import labels_run
from langview.records import Take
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


def not_held_out(workspace: Workspace, scope: Scope, runs: dict[str, Card | None]) -> dict[str, str]:
    """Give, by row of the table, how the evaluated clips have shaped it."""
    found = {}
    cards = {name: card for name, card in runs.items() if card}
    if scope.split in ("val", "all"):
        for name in cards:
            found[f"selector:{name}"] = f"The evaluated validation clips chose the epoch of the selector of {name}."
        for name in runs:
            if (workspace.run(name).settings("finetune") or {}).get("tuned"):
                found[f"labels:{name}"] = f"The evaluated validation clips chose the epoch of the captioners of {name}."
    tested = {file: take.name for take in scope.takes for file in _files(take)}
    for name in runs:
        tuned = (read_card(folder_of(workspace, key)) for key in adopted_keys(workspace.run(name)).values())
        known = {file for card in tuned if card for file in card.footage}
        if seen := {take for file, take in tested.items() if digest(file) in known}:
            found[f"labels:{name}"] = (
                f"The captioners of {name} were fine-tuned on footage of the evaluated {_some(sorted(seen))}."
            )
    first = workspace.first_names()
    # The same footage may have been imported twice, under two names.
    sharing = [
        (digest(first.of(take.name)), {clip.split for clip in take.clips}, shared)
        for take in (workspace.takes() if cards else ())
        if (shared := {tested[file] for file in _files(take) if file in tested})
    ]
    for name, card in cards.items():
        for split, used, verb in ("val", card.validated_on, "validated"), ("train", card.trained_on, "trained"):
            # A card that lists no takes is judged by the splits as they are now.
            known = set(used)
            seen = {
                test
                for take, splits, tests in sharing
                if (take in known if known else split in splits)
                for test in tests
            }
            if seen:
                found[f"selector:{name}"] = (
                    f"The selector of {name} was {verb} on footage of the evaluated {_some(sorted(seen))}."
                )
    return found


def _files(take: Take) -> set[str]:
    return {file.fingerprint for view in take.views for file in view.files}


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
