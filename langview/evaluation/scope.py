"""What takes part in an evaluation: which clips, which judge, and which runs.

A judge that made labels would favour them and whatever learnt from them, and so would clips that a run has seen.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.config.evaluate import EvaluateSettings
from langview.errors import InputError, StaleError
from langview.evaluation.methods import MakeCurrent, ego_views
from langview.keys import digest
from langview.labeling.labels import is_partial
from langview.models.captioners.finetuning.card import adopted_keys, folder_of, read_card
from langview.models.selector.card import Card
from langview.models.selector.examples import labels_run
from langview.models.selector.sources import selector_in_use
from langview.parallel import thread_map
from langview.records import Clip, Take
from langview.workspace import Picked, Run, Workspace


@dataclass(frozen=True)
class Scope:
    split: str
    picked: Picked
    takes: list[Take]
    """With only the evaluated clips, without poses, and with the ego view that the evaluation goes by."""
    ego_note: str | None


def scope_of(workspace: Workspace, takes: str | None, limit: int | None, settings: EvaluateSettings) -> Scope:
    """Take the narrated clips of the split. `limit` counts those, and no others."""
    names = list(workspace.pick(takes))
    for split in ("test", "val") if settings.split == "auto" else (settings.split,):
        picked: Picked = {}
        found, left = [], limit
        for take in thread_map(workspace.take, names, workspace.threads):
            if places := [place for place, clip in enumerate(take.clips) if _counts(clip, split)][:left]:
                picked[take.name] = places[-1] + 1 if len(places) == left else None
                left = None if left is None else left - len(places)
                views = tuple(view.model_copy(update={"poses": ()}) for view in take.views)
                clips = tuple(take.clips[place] for place in places)
                found.append(Take(name=take.name, views=views, clips=clips, best_exo=take.best_exo))
            if left == 0:
                break
        if found:
            return Scope(split, picked, *_with_ego(found, settings.ego))
    wanted = "test or val" if settings.split == "auto" else settings.split
    advice = "" if wanted == "all" else f" is in the {wanted} split. `--set evaluate.split=all` takes every one"
    cause = f"no narrated clip of the chosen takes{advice}" if advice else "the chosen takes have no narrations"
    raise InputError(f"{workspace.root}: {cause}.")


def scoped_queries(split: str, queries: Sequence[str], take: Take) -> list[Sequence[str]]:
    """Put the queries to the evaluated clips only."""
    return [queries if _counts(clip, split) else () for clip in take.clips]


def _counts(clip: Clip, split: str) -> bool:
    return bool(clip.narrations) and split in (clip.split, "all")


def _with_ego(takes: list[Take], pattern: str | None) -> tuple[list[Take], str | None]:
    if pattern is None and any(view.ego for take in takes for view in take.views):
        return takes, None
    marked = []
    for take in takes:
        names = [view.name for view in take.views]
        egos = ego_views(names, pattern).tolist() if pattern else [place == 0 for place in range(len(names))]
        views = tuple(view.model_copy(update={"ego": ego}) for view, ego in zip(take.views, egos, strict=True))
        marked.append(take.model_copy(update={"views": views}))
    if not any(view.ego for take in marked for view in take.views):
        raise InputError(f"`evaluate.ego` is {pattern!r}, which matches no view, such as {names[0]!r}.")
    return marked, f"the view named {pattern}" if pattern else "no view is marked ego, so each take's first stands in"


def choose_judge(
    settings: Settings, made_labels: Callable[[CaptionerSettings], bool] | None = None
) -> CaptionerSettings:
    """Give the judge that the user named, or else the first that made no labels.

    Without `made_labels`, all of `settings.captioners` are taken to make some.
    """
    judges, name = settings.evaluate.judges, settings.evaluate.judge
    if name is not None:
        by_name = {each.name: each for each in (*judges, *settings.captioners)}
        if name not in by_name:
            raise InputError(f"`evaluate.judge` is {name!r}. Choose from {', '.join(by_name)}.")
        return by_name[name]
    labelers = {captioner.model for captioner in settings.captioners}
    for judge in judges:
        if not (made_labels(judge) if made_labels else judge.model in labelers):
            return judge
    raise InputError(
        "`evaluate.judges` has no model that made no labels. List another there, or name one in `evaluate.judge`."
    )


def labelled_by(run: Run, judge: CaptionerSettings) -> bool:
    if captioners := (run.settings("label") or {}).get("captioners"):
        # A tuned captioner's model is a folder, and only `finetune` knows what it was tuned from.
        bases = (run.settings("finetune") or {}).get("captioners", [])
        names = {captioner["name"] for captioner in captioners}
        return any(each["model"] == judge.model and each["name"] in names for each in [*captioners, *bases])
    first = next(filter(None, map(run.labels, run.label_files.names())), None)
    return first is not None and judge.name in first.captioners


@dataclass(frozen=True)
class EligibleRows:
    rows: set[str]
    """`labels:RUN` and `selector:RUN`."""
    warnings: list[str]


def eligible_rows(
    workspace: Workspace,
    tested: Run,
    runs: dict[str, Card | None],
    scope: Scope,
    split_is_named: bool,
    make_current: MakeCurrent,
) -> EligibleRows:
    """Stale results are refused in the run under test. In another, which may be given up, they cost only its row."""
    left_out: dict[str, str] = {}
    rows = set()
    for name, card in runs.items():
        run = workspace.run(name)
        if card:  # it is asked anew where its selections are stale
            rows.add(f"selector:{name}")
        stored = {"labels": run.label_files.names(), "selector": [] if card else run.selection_files.names()}
        for kind in (kind for kind, takes in stored.items() if not scope.picked.keys().isdisjoint(takes)):
            rows.add(row := f"{kind}:{name}")
            try:
                make_current(row, scope.picked)
            except StaleError as error:
                if name == tested.name:
                    raise
                left_out[row] = str(error)
            else:
                if gap := incomplete_results(workspace, row, scope.takes):
                    left_out[row] = gap
    flattered = {row: cause for row, cause in not_held_out(workspace, scope, runs).items() if row in rows}
    if not split_is_named:
        advice = (
            "Hold narrated takes out as `test` in splits.csv, import and train again; "
            f"or `--set evaluate.split={scope.split}` shows the row all the same."
        )
        left_out = {row: f"{cause} {advice}" for row, cause in flattered.items()} | left_out
    warnings = [f"No {row}: {cause}" for row, cause in left_out.items()]
    return EligibleRows(rows - left_out.keys(), warnings + [flattered[row] for row in flattered if row not in left_out])


def incomplete_results(workspace: Workspace, method: str, takes: Iterable[Take]) -> str | None:
    """Say what to run, if a trial has left a run's labels or selector without some of these clips.

    Clips that failed do not count, since they may fail for good.
    """
    kind, _, rest = method.partition(":")
    name = rest.partition(":")[0]
    if kind not in ("labels", "selector") or name not in workspace.run_names():
        return None
    run, verb = workspace.run(name), "label" if kind == "labels" else "select"

    def was_skipped(take: Take) -> bool:
        found = run.labels(take.name) if kind == "labels" else run.selections(take.name)
        if found is None:
            return any(clip.narrations for clip in take.clips)
        return is_partial(take, found) and not run.problems.read(verb, take.name)

    if any(thread_map(was_skipped, takes, workspace.threads)):
        return f"It has results for only some of the clips. `langview {verb} WORK --name {name}` adds the rest."
    return None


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
    for name in runs:  # a selector that learnt in another workspace, or started from one that did
        applied = selector_in_use(workspace.run(name))
        known = set(applied.card.footage) if applied and isinstance(applied.card, Card) else set()
        if seen := {take.name for take in scope.takes if any(view.key in known for view in take.views)}:
            found[f"selector:{name}"] = f"The selector of {name} learnt from the evaluated {_some(sorted(seen))}."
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
    return {file.identity for view in take.views for file in view.files}


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
