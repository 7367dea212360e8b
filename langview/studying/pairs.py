"""Which methods a study compares, and on which clips."""

import functools
import heapq
import math
import re
from collections.abc import Iterator, Sequence

from langview.config.outputs import StudySettings
from langview.errors import InputError, StaleError
from langview.evaluation.methods import MakeCurrent, chosen_views, method_names
from langview.evaluation.record import last_evaluation
from langview.evaluation.scope import incomplete_results
from langview.keys import digest
from langview.models.selector.card import read_card
from langview.parallel import thread_map
from langview.records import Split, Take
from langview.runtime.progress import log
from langview.studying.store import Comparison, Pair, Store
from langview.workspace import Run, Workspace

_PAPERS_PAIRS = 70
_VERSUS = re.compile(r"\s+(?:vs\.?|versus)\s+", re.IGNORECASE)
_WITHOUT_A_RUN = re.compile(r"^(labels|selector)(?=(:second|:worst)?$)")


def prepare(
    workspace: Workspace, run: Run, store: Store, settings: StudySettings, make_current: MakeCurrent
) -> list[Comparison]:
    """Draw and save each comparison's pairs. Once judges have begun, they stay, and can only be added to."""
    seed, all_begun = store.latest_seed() if settings.seed is None else settings.seed, store.begun()
    begun = {(each.method, each.against): each for each in all_begun if each.seed == seed}
    drawing, count = _Drawing(workspace, seed, make_current), settings.pairs or _PAPERS_PAIRS

    def comparison(methods: tuple[str, str]) -> Comparison:
        earlier = begun.get(methods)
        if earlier is None:
            return drawing.draw(*methods, count)
        drawing.warn_if_changed(earlier)
        return drawing.draw(*methods, count, earlier.pairs) if (settings.pairs or 0) > len(earlier.pairs) else earlier

    wanted = dict.fromkeys(parse_comparison(text, run.name) for text in settings.compare or ()) or begun
    drawn = list(map(comparison, wanted)) or _papers_comparisons(workspace, run, drawing, count)
    seen = {each.key: each.footage for each in begun.values()}
    keys = tuple(sorted(each.key for each in drawn))
    comparisons = [
        each.model_copy(update={"shown_with": keys, "footage": _footage(workspace, each, seen.get(each.key, {}))})
        for each in drawn
    ]
    for each in comparisons:
        store.save(each)
    store.save_latest_seed(seed)
    others = ", ".join(map(str, sorted({each.seed for each in all_begun} - {seed})))
    beside = f" The answers under `study.seed` {others} stay apart." if others else ""
    log.info("%s study, with seed %d.%s", "Going on with the" if begun else "Beginning a new", seed, beside)
    return comparisons


def _footage(workspace: Workspace, comparison: Comparison, kept: dict[str, str]) -> dict[str, str]:
    """Name what each pair shows. `kept` has that for the pairs which judges have begun on."""
    names = sorted({pair.take for pair in comparison.pairs} & set(workspace.take_names()))
    takes = {take.name: take for take in thread_map(workspace.take, names, workspace.threads)}
    now = {pair.key: pair.footage(takes[pair.take]) for pair in comparison.pairs if pair.take in takes}
    return now | kept


def parse_comparison(text: str, run: str) -> tuple[str, str]:
    """Read `METHOD vs METHOD`, where labels or a selector with no run named are those of the study's run."""
    names = [_WITHOUT_A_RUN.sub(rf"\1:{run}", name) for name in _VERSUS.split(text.strip())]
    if len(names) != 2 or names[0] == names[1]:
        raise InputError(f"study.compare: {text!r} does not name two methods. Write, say, `selector vs ego`.")
    return names[0], names[1]


def _papers_comparisons(workspace: Workspace, run: Run, drawing: "_Drawing", count: int) -> list[Comparison]:
    rivals = {}
    if run.label_files.names():
        rivals[f"labels:{run.name}"] = [f"labels:{run.name}:worst"]
    if run.selection_files.names() and read_card(run.selector) and drawing.split != "test":
        cause = "there are no test clips, and the selector has learnt from the others. `study.compare` can name it."
        if not rivals:
            raise InputError(f"{workspace.root}: {cause}")
        log.warning("Left out selector:%s: %s", run.name, cause)
    elif run.selection_files.names():
        rivals[f"selector:{run.name}"] = _baselines(workspace)
    if not rivals:
        raise InputError(f"{workspace.root}: run {run.name!r} has no labels or selections. Label or select first.")
    comparisons, refusals = [], []
    for method, candidates in rivals.items():
        for against in candidates:
            try:
                comparisons.append(drawing.draw(method, against, count))
                break
            except _NoPairs as error:
                refusals.append(error)
    if not comparisons:
        raise refusals[0]
    for refusal in refusals:
        log.warning("Left out %s", refusal)
    return comparisons


def _baselines(workspace: Workspace) -> list[str]:
    """List the baselines, the best by the evaluation's first metric first."""
    table = last_evaluation(workspace, whole=True)
    metric = next(iter(table.metrics), "") if table else ""
    means = {name: row[metric] for name, row in table.methods.items() if metric in row} if table else {}
    names = [name for name in method_names(workspace) if ":" not in name]
    if not any(view.ego for take in workspace.takes() for view in take.views):
        names.remove("ego")
    return sorted(names, key=lambda name: -means.get(name, -math.inf))


class _NoPairs(InputError):
    pass


class _Drawing:
    def __init__(self, workspace: Workspace, seed: int, make_current: MakeCurrent) -> None:
        self._workspace, self._seed, self._make_current = workspace, seed, make_current

    @property
    def split(self) -> str:
        return self._takes[0]

    def draw(self, method: str, against: str, count: int, kept: Sequence[Pair] = ()) -> Comparison:
        """Add random clips on which the methods differ, from the test split if the workspace has one."""
        split, names = self._takes
        for name in method, against:
            self._make_current(name, names)
            if gap := incomplete_results(self._workspace, name, map(self._in_the_split, names)):
                raise StaleError(f"{name} cannot be studied on the {split} split. {gap}")
        had = {(pair.take, pair.start, pair.end) for pair in kept}
        clips = same = 0

        def differing() -> Iterator[Pair]:
            nonlocal clips, same
            for take in thread_map(self._workspace.take, names, self._workspace.threads):
                for pair in self._choices(take, method, against, split):
                    clips += 1
                    same += pair.view == pair.against
                    if pair.view != pair.against and (pair.take, pair.start, pair.end) not in had:
                        yield pair

        def lot(pair: Pair) -> str:
            return digest(self._seed, method, against, pair.take, pair.start, pair.end)

        pairs = (*kept, *heapq.nsmallest(count - len(kept), differing(), key=lot))
        title = f"{method} vs {against}"
        if not clips:
            raise _NoPairs(f"{title}: there is no {split} clip for which both have a view. Check the names.")
        if not pairs:
            raise _NoPairs(
                f"{title}: they choose the same view in all {clips:,} {split} clips, so nothing is to judge."
            )
        return Comparison(method=method, against=against, seed=self._seed, clips=clips, same=same, pairs=pairs)

    def _in_the_split(self, name: str) -> Take:
        take = self._workspace.take(name)
        return take.model_copy(update={"clips": tuple(clip for clip in take.clips if clip.split == self.split)})

    def warn_if_changed(self, comparison: Comparison) -> None:
        names = sorted({pair.take for pair in comparison.pairs} & set(self._workspace.take_names()))
        takes = thread_map(self._workspace.take, names, self._workspace.threads)
        try:
            now = {pair for take in takes for pair in self._choices(take, comparison.method, comparison.against)}
        except InputError:  # one of the methods is gone
            now = set()
        if changed := len(set(comparison.pairs) - now):
            log.warning(
                "%s vs %s: %d of the pairs are no longer what these methods choose. They stay as judges saw them; "
                "another `study.seed` begins a new study.",
                comparison.method,
                comparison.against,
                changed,
            )

    def _choices(self, take: Take, method: str, against: str, split: str | None = None) -> Iterator[Pair]:
        ours, theirs = (chosen_views(self._workspace, take, name, self._seed) for name in (method, against))
        views = {view.name: view for view in take.views}
        for clip, first, second in zip(take.clips, ours, theirs, strict=True):
            if first is None or second is None or split not in (None, clip.split):
                continue
            if all(views[view].covers((clip.start + clip.end) / 2) for view in (first, second)):
                yield Pair(take=take.name, start=clip.start, end=clip.end, view=first, against=second)

    @functools.cached_property
    def _takes(self) -> tuple[str, list[str]]:
        """Give the split to draw from, and its takes."""
        names: dict[Split, list[str]] = {"test": [], "val": [], "train": []}
        for take in self._workspace.takes():
            for split in {clip.split for clip in take.clips}:
                names[split].append(take.name)
        split = next((split for split in names if names[split]), "test")
        if split != "test":
            log.warning("There are no test clips, so the study draws from the %s split.", split)
        return split, names[split]
