"""A sweep of labeling settings, ranked against judgements or against one run's labels.

A trial labels only the takes that can judge it, and stores only what the models said. So trials share those outputs,
and scoring one again asks no model.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from langview import runtime
from langview.config import Settings
from langview.errors import InputError
from langview.evaluation.agreement import choices, scores_of
from langview.evaluation.judged import JudgedTake, fair, judged_takes
from langview.inference.executor import Clips, Executor
from langview.io import Location, PathLike
from langview.keys import digest
from langview.labeling.current import make_current
from langview.labeling.forecast import measured_rates
from langview.labeling.labeler import Labeler
from langview.labeling.relabel import Captioning
from langview.metrics.ranking import pair_accuracy
from langview.metrics.repeats import LEVEL, p_values_over_takes
from langview.metrics.significance import Array
from langview.parallel import thread_map
from langview.runtime.progress import log
from langview.training import search
from langview.training.figures import sweep_png
from langview.training.ranking import HeldOutScore, Notes, Ranking, SweepResult, named
from langview.training.search import SEED, Point, Searched, Space, Trial
from langview.workspace import Picked, Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import RunSettings, differences, listed

PREFIX = "label."
_KIND, _METRIC = "label-sweep", "pair_accuracy"
_SEARCHED = Searched("label", "sweep.space", (), "")


@dataclass(frozen=True)
class Reference:
    """What the trials are ranked against. With neither, the workspace's own judgements."""

    judgements: Location | None
    run: Run | None

    @classmethod
    def of(cls, workspace: Workspace, judgements: "PathLike | None", against: str | None) -> Self:
        if judgements is not None and against is not None:
            raise InputError("give --judgements or --against, not both.")
        file = None if judgements is None else Location.of(judgements)
        return cls(file, None if against is None else workspace.existing_run(against))


def labeling_space(settings: Settings) -> dict[str, Any]:
    """Give the keys of `label` that `sweep.space` has."""
    space = settings.sweep.space.items()
    return {key.removeprefix(PREFIX): given for key, given in space if key.startswith(PREFIX) and given is not None}


def check_labeling_space(chosen: RunSettings) -> None:
    """Refuse a call that names no key of `label`, or the selector's too. Those that the run remembers are ignored."""
    if not labeling_space(chosen.settings):
        raise InputError(
            "sweep.space has no key of `label`. Add one, as in 'sweep.space.label.aggregate=[vote, mean]'."
        )
    for change in chosen.changes:
        key = change.key.removeprefix("sweep.space.")
        if key != change.key and change.new is not None and not key.startswith(PREFIX):
            raise InputError(f"sweep.space: `{key}` is the selector's, and keys of `label` need a sweep of their own.")


def sweep_labeling(workspace: Workspace, request: RunRequest, base: Settings, reference: Reference) -> SweepResult:
    """Rank the settings of `labeling_space`, and score the first on the test takes. No label is changed."""
    space = Space(_SEARCHED.values(base, labeling_space(base)), lambda point: _identity(base, point))
    choosing, testing = _split(_judged(workspace, request.picked, base, reference))
    stored = base.dump("captioners", "label") | {
        "--judgements": reference.judgements and reference.judgements.uri,
        "--against": reference.run and reference.run.name,
    }
    run, earlier = _destination(request, space, stored)
    trials = [Trial(point=point) for point in _planned(base, space, [trial.point for trial in earlier])]
    planned = len(trials) if base.sweep.search == "grid" else max(len(trials), base.sweep.trials or search.PROPOSALS)
    notes = Notes(metric=_METRIC, keys=tuple(space.values), planned=planned)
    if request.dry_run:
        return Ranking(_rows(earlier + trials[len(earlier) :]), notes).result(run)

    run.save_settings(_KIND, stored)
    (plot := run.folder / f"{_KIND}.png").delete()
    scoring, sums = _Scoring(workspace, request, base, reference.run), dict[int, Array]()
    clips = sum(len(each.clips) for each in choosing)
    for number, trial in enumerate(_each(trials, planned, space, base.sweep.seed)):
        log.info("Trial %d of %d: %s.", number + 1, planned, named(trial.point))
        try:
            sums[number] = scoring.sums(trial.point, choosing)
            trial.status, trial.metrics = "finished", [float(sums[number].sum() / clips)]
        except _OwnLabels:
            trial.status = "skipped"
            log.warning("It is skipped: these settings made the labels that it would be ranked against.")
        except InputError as error:
            trial.status, trial.failure = "failed", str(error)
            log.warning("It failed: %s", error)
        Ranking(_rows(trials), notes).write(run, _KIND)
    if not sums:
        raise InputError(f"no setting could be ranked. {next((t.failure for t in trials if t.failure), '')}".strip())

    def rank(number: int) -> tuple[float, int]:
        """Of settings that tie, that which changes least comes first."""
        trial = trials[number]
        return round(trial.metrics[-1], 9), sum(value == _value(base, key) for key, value in trial.point.items())

    best = max(sums, key=rank)
    found = {"planned": len(trials), "test": scoring.test(trials[best].point, testing)} | _compare(trials, sums, best)
    ranking = Ranking(_rows(trials, best), notes.model_copy(update=found))
    plot.write_bytes(sweep_png(ranking, [], space.identity))
    ranking.write(run, _KIND)
    ran = sum(trial.is_settled and trial not in earlier for trial in trials)
    return ranking.result(run, ran, _SEARCHED.overrides(trials[best].point), scoring.problems(), plot.uri)


class _OwnLabels(Exception):
    pass


class _Scoring:
    def __init__(self, workspace: Workspace, request: RunRequest, base: Settings, against: Run | None) -> None:
        self._workspace, self._request, self._base = workspace, request, base
        self._executor = Executor(workspace.output_cache, base.media.decoder)
        self._reasons: set[str] = set()
        self._recipe_of_the_reference = None
        if against and any(labels and not labels.given for labels in map(against.labels, against.label_files.names())):
            self._recipe_of_the_reference = (against.settings("label") or {}).get("recipe")

    def sums(self, point: Point, judged: Sequence[JudgedTake]) -> Array:
        """Give each take's sum of pair accuracies. A clip that got no score counts as a guess."""
        labeler = self._labeler(point, judged)

        def total(each: JudgedTake) -> float:
            labels = labeler.labels(each.take, labeler.scored(each.take)[0])
            return float(np.nan_to_num(pair_accuracy(*each.against(scores_of(each.take, labels))), nan=0.5).sum())

        return np.array(list(thread_map(total, judged, self._workspace.threads)))

    def test(self, point: Point, judged: Sequence[JudgedTake]) -> HeldOutScore | None:
        if not judged:
            return None
        mean = float(self.sums(point, judged).sum() / sum(len(each.clips) for each in judged))
        return HeldOutScore(key=digest(point, [each.take.name for each in judged]), takes=len(judged), values=(mean,))

    def problems(self) -> int:
        """Name what the models could not read, and count it."""
        for reason in sorted(self._reasons):
            log.warning("%s", reason)
        return len(self._reasons)

    def _labeler(self, point: Point, judged: Sequence[JudgedTake]) -> Labeler:
        """Give a point's labeler, once its models have answered."""
        settings = _SEARCHED.settings_at(self._base, point)
        hardware = runtime.current_hardware(settings.wants_gpus)
        labeler = Captioning(self._workspace, self._request.run, settings, hardware).labeler
        if labeler.recipe == self._recipe_of_the_reference:
            raise _OwnLabels
        picked = {each.take.name: self._request.picked[each.take.name] for each in judged}
        rates = measured_rates([self._workspace], settings.label.scorer)
        result = labeler.run(self._executor, Clips(self._workspace.take, picked), hardware, rates)
        self._reasons.update(problem.reason for found in result.problems.values() for problem in found)
        return labeler


def _judged(workspace: Workspace, picked: Picked, base: Settings, reference: Reference) -> list[JudgedTake]:
    """Give the judgements of the picked clips that have a narration."""
    if reference.run:
        make_current(workspace, reference.run, picked, selections=False)
        found = list(_of_labels(workspace, reference.run, picked))
    else:
        found = judged_takes(workspace, reference.judgements, base.import_.encoding, picked)
        found = found if reference.judgements else fair(found)
    judged = []
    for each in found:
        narrated = [at for at, clip in enumerate(each.take.clips[: picked[each.take.name]]) if clip.narrations]
        judged += [kept] if len((kept := each.only(np.isin(each.clips, narrated))).clips) else []
    if judged:
        return judged
    if reference.run:
        raise InputError(f"the run {reference.run.name!r} has no label that tells the views of these clips apart.")
    if reference.judgements:
        raise InputError(f"{reference.judgements}: none of these narrated clips has both a good and a poor view.")
    raise InputError(
        "labeling settings are ranked against judgements, and the workspace has none. Give --judgements FILE, "
        "or --against RUN for one run's labels."
    )


def _of_labels(workspace: Workspace, run: Run, picked: Picked) -> Iterator[JudgedTake]:
    for name in picked:
        if labels := run.labels(name):
            take = workspace.take(name)
            good = choices(take, labels)
            poor = ~good & ~np.isnan(scores_of(take, labels))
            clips = np.flatnonzero(good.any(axis=1) & poor.any(axis=1))
            yield JudgedTake(take, clips, good[clips], poor[clips], np.full(len(clips), run.name))


def _split(judged: Sequence[JudgedTake]) -> tuple[list[JudgedTake], list[JudgedTake]]:
    """Nothing is trained, so all but the test split may choose. Where that is all there is, it chooses."""
    testing = [each for each in judged if (each.splits == "test").all()]
    choosing = [each.only(each.splits != "test") for each in judged if (each.splits != "test").any()]
    return (choosing, testing) if choosing else (testing, [])


def _destination(request: RunRequest, space: Space, stored: Mapping[str, Any]) -> tuple[Run, list[Trial]]:
    """Give the run for the table, and the trials of its last sweep where this one grows from that."""
    run, ranking = request.run, Ranking.read(request.run, _KIND)
    if ranking is None or not ranking.counts["done"]:
        return run, []
    if request.is_trial and not request.may_replace:
        log.warning("To keep the sweep of the run %r, this goes into the run %r.", run.name, run.trial.name)
        return run.trial, []
    last = run.settings(_KIND) or {}
    before = Settings.model_validate({key: value for key, value in last.items() if not key.startswith("--")})
    earlier = [
        Trial(
            point={key: row[key] if key in row else _value(before, key) for key in space.values},
            status=row["status"],
            metrics=[] if row["metric"] is None else [row["metric"]],
        )
        for row in ranking.rows
    ]
    changes = search.unsearched(differences(last, stored), _SEARCHED.overrides(space.values))
    dropped = [key for key in ranking.notes.keys if key not in space.values] + [
        key for key, values in space.values.items() if not search.covers(values, [each.point[key] for each in earlier])
    ]
    if not (changes or dropped):
        return run, earlier
    if not request.may_replace:
        cause = f"changes {listed(changes)}" if changes else f"drops values of {PREFIX}{dropped[0]}"
        raise InputError(
            f"{run.folder}: this would replace the sweep of labeling settings, as it {cause}. "
            "Give another --name to keep both, or --overwrite to replace it."
        )
    return run, []


def _value(settings: Settings, key: str) -> Any:
    section, _, scorer = key.partition(".")
    return settings.label.scorers.get(scorer, 0.0) if section == "weights" else _SEARCHED.value_of(settings, key)


def _identity(base: Settings, point: Point) -> str:
    label = _SEARCHED.settings_at(base, point).label
    scorers = {name: weight for name, weight in label.scorers.items() if weight}
    return digest(label.model_dump(mode="json", exclude={"scorer", "weights"}), scorers)


def _planned(base: Settings, space: Space, earlier: Sequence[Point]) -> list[Point]:
    grid = search.grid(space, base.sweep.trials) if base.sweep.search == "grid" else []
    known = {space.identity(point) for point in earlier}
    new = [point for point in grid if space.identity(point) not in known]
    return [*earlier, *new[: max(0, len(grid) - len(earlier))]]


def _each(trials: list[Trial], planned: int, space: Space, seed: int) -> Iterator[Trial]:
    """Give the trials, and then add those that Optuna proposes."""
    yield from list(trials)
    while len(trials) < planned and (point := search.propose(space, trials, seed)) is not None:
        trials.append(Trial(point=point))
        yield trials[-1]


def _rows(trials: Sequence[Trial], best: int | None = None) -> list[dict[str, Any]]:
    return [
        {"trial": number, "metric": trial.metrics[-1] if trial.metrics else None}
        | trial.point
        | {SEED: None, "status": trial.status, "best": number == best}
        for number, trial in enumerate(trials)
    ]


def _compare(trials: Sequence[Trial], sums: Mapping[int, Array], best: int) -> dict[str, Any]:
    """Give the `Notes` on what the takes can tell apart. A key has an effect where it alone parts two settings."""
    numbers, p = list(sums), p_values_over_takes(np.column_stack(list(sums.values())))
    effects: dict[str, float] = {}
    for one, other in itertools.combinations(range(len(numbers)), 2):
        ours, theirs = trials[numbers[one]].point, trials[numbers[other]].point
        if len(keys := [key for key in ours if ours[key] != theirs[key]]) == 1:
            effects[keys[0]] = min(effects.get(keys[0], 1.0), float(p[one, other]))
    tied = tuple(number for number, value in zip(numbers, p[numbers.index(best)], strict=True) if value >= LEVEL)
    return {"tied": tied, "effects": effects}
