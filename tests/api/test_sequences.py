"""Random sequences of what users do to footage and to a workspace.

After each step nothing finished is gone unasked, and `export` gives what a fresh workspace would, or refuses.
"""

import itertools
import os
import shutil
import zlib
from dataclasses import dataclass

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import langview
from langview.errors import InputError, StaleError
from langview.io import Location
from langview.labeling.labels import LabelRecipe, LabelsArtifact
from langview.workspace import Workspace
from tests.support import standin
from tests.support.cuts import set_offsets
from tests.support.here import without_ray
from tests.support.videos import write_video

EXAMPLES = int(os.environ.get("LANGVIEW_TEST_SEQUENCES", 10))
CLIPS = 3
NAMES = ["bread", "soup", "tea"]
# `contrast` freezes its other narrations when first used, so by design it follows a workspace's history.
CONFIG = standin.config() | {"label": {"size": 32, "frames": 1, "scorer": "likelihood"}}
ONE_OF = st.integers(0, 2)


@dataclass(frozen=True)
class Content:
    """All that shapes a take's labels. Names do not."""

    views: frozenset[tuple[int, float]]
    """Each view's video, by its number, and its offset."""
    narrations: tuple[str, ...]

    @property
    def videos(self):
        return {video for video, _ in self.views}


class Library:
    """Numbered videos, and the results of fresh workspaces. All sequences share it."""

    def __init__(self, folder):
        self.folder, self.numbers, self._fresh = folder, {}, {}

    def copy(self, number, to):
        if not (file := self.folder / f"{number}.mp4").exists():
            write_video(file, CLIPS + 1, fps=2, first=20 * number)
            self.numbers[Location.of(file).fingerprint()] = number
        to.unlink(missing_ok=True)
        shutil.copy(file, to)

    def content(self, take):
        views = frozenset((self.numbers[view.files[0].fingerprint], view.offset) for view in take.views)
        return Content(views, tuple(clip.narrations[0] for clip in take.clips if clip.narrations))

    def fresh(self, content):
        if content not in self._fresh:
            (take := self.folder / f"take{len(self._fresh)}").mkdir()
            for video in content.videos:
                self.copy(video, take / f"v{video}.mp4")
            set_offsets(take, **{f"v{video}": offset for video, offset in content.views})
            narrate(take, content.narrations)
            langview.import_(take, work := take.with_suffix(".work"))
            langview.label(work, config=CONFIG)
            self._fresh[content] = self.exported(work, "main")[content]
        return self._fresh[content]

    def exported(self, work, name):
        """Give, by content and by the clip's start, the score of each video and the best ones."""
        takes, found = {take.name: take for take in Workspace.open(work).takes()}, {}

        def video(take, view):
            return next(self.numbers[each.files[0].fingerprint] for each in takes[take].views if each.name == view)

        for row in langview.export(work, "labels", name=name).to_pylist():
            best = {video(row["take"], view) for view in row["best"]}
            found.setdefault(self.content(takes[row["take"]]), {})[row["start"]] = {}, best
        for row in langview.export(work, "scores", name=name).to_pylist():
            found[self.content(takes[row["take"]])][row["start"]][0][video(row["take"], row["view"])] = row["score"]
        return found


def narrate(take, texts):
    (take / "narrations.csv").write_text(
        "start,end,text\n" + "".join(f"{i},{i + 1},{t}\n" for i, t in enumerate(texts))
    )


def given_score(content, video, start):
    return float(zlib.crc32(repr((video, dict(content.views)[video], start)).encode()))


class Project(RuleBasedStateMachine):
    """The run `main` is labelled by the stand-in, and `given` from files."""

    def __init__(self, folder, library):
        super().__init__()
        self.folder, self.source, self.work, self.library = folder, folder / "source", folder / "work", library
        self.counter = itertools.count()
        self.away = {}
        """Where each unplugged file or folder belongs."""
        self.finished = {"main": {}, "given": {}}
        """By run and content, the starts of the clips that have been labelled."""
        self.may_be_stale, self.checked = set(), {}
        for name in NAMES[:2]:
            self.record(self.source / name)
        langview.import_(self.source, self.work)
        langview.label(self.work, config=CONFIG, limit=CLIPS + 1)
        self.label_from_a_file(clips=CLIPS, limit=CLIPS + 1)
        self.note("main")

    def record(self, take):
        shutil.rmtree(take, ignore_errors=True)
        take.mkdir(parents=True)
        for view in ("left", "right"):
            self.library.copy(next(self.counter), take / f"{view}.mp4")
        narrate(take, [f"step {index}" for index in range(CLIPS)])

    def take(self, index):
        """Choose a take of which nothing is unplugged."""
        takes = sorted(take for take in self.source.iterdir() if all(take != place.parent for place in self.away))
        return takes[index % len(takes)] if takes else None

    def free_name(self, index):
        free = [name for name in [*NAMES, "jam"] if not (self.source / name).exists()]
        free = [name for name in free if self.source / name not in self.away]
        return self.source / free[index % len(free)]

    def stored(self):
        return {take.name: take for take in Workspace.open(self.work).takes()}

    def note(self, name):
        """Count as finished what is labelled now and not stale."""
        workspace = Workspace.open(self.work)
        run = workspace.run(name)
        recipe = LabelRecipe.last_used(workspace, run)
        for take in workspace.takes():
            if (labels := run.labels(take.name)) and not LabelsArtifact(run, take, recipe).is_stale():
                self.finished[name].setdefault(self.library.content(take), set()).update(at for at, _ in labels.spans)

    @rule(which=ONE_OF, how=st.sampled_from(["take", "swap cameras", "camera"]), to=ONE_OF, then_import=st.booleans())
    def rename(self, which, how, to, then_import):
        if not (take := self.take(which)):
            return
        other = next(file for file in take.glob("*.mp4") if file.stem != "left")
        if how == "take":
            take.rename(self.free_name(to))
        elif how == "camera":
            other.rename(other.with_stem("side" if other.stem == "right" else "right"))
        else:
            spare = other.rename(take / "spare")
            (take / "left.mp4").rename(other)
            spare.rename(take / "left.mp4")
        if then_import:
            self.import_()

    @rule(which=ONE_OF, what=st.sampled_from(["video", "offset", "narration", "card"]), then_import=st.booleans())
    def replace(self, which, what, then_import):
        if not (take := self.take(which)):
            return
        if what == "video":
            self.library.copy(next(self.counter), take / "left.mp4")
        elif what == "offset":
            set_offsets(take, left=0.5)
        elif what == "narration":
            narrate(take, ["corrected", *(f"step {index}" for index in range(1, CLIPS))])
        else:
            self.record(take)
        if then_import:
            self.import_()

    @precondition(lambda self: len(list(self.source.iterdir())) + len(self.away) < len(NAMES))
    @rule(to=ONE_OF)
    def add_a_take(self, to):
        self.record(self.free_name(to))

    @rule(which=ONE_OF, part=st.sampled_from(["", "left.mp4", "narrations.csv"]), then_import=st.booleans())
    def unplug(self, which, part, then_import):
        if take := self.take(which):
            self.away[take / part] = (take / part).rename(self.folder / f"away{len(self.away)}")
        if then_import:
            self.import_()

    @precondition(lambda self: self.away)
    @rule()
    def plug_in(self):
        for place, now in self.away.items():
            now.rename(place)
        self.away.clear()

    @rule(options=st.sampled_from([{}, {"limit": 1}, {"prune": True}, {"overwrite": True}]))
    def import_(self, options=None):
        options, before = options or {}, self.stored()
        if options.get("prune") and any(place.parent != self.source for place in self.away):
            return  # that would make takes of other shapes
        try:
            result = langview.import_(self.source, self.work, **options)
        except InputError as error:
            assert self.away or "--overwrite" in str(error)
            assert self.stored() == before
            return
        after = self.stored()
        on_disk = {
            take.name: {file.stem: Location.of(file).fingerprint() for file in take.glob("*.mp4")}
            for take in self.source.iterdir()
        }
        for name in set() if "limit" in options else (on_disk.keys() & after.keys()) - set(result.missing):
            assert {view.name: view.files[0].fingerprint for view in after[name].views} == on_disk[name]

        def cameras(take):
            return self.library.content(take), [(view.name, view.key) for view in take.views]

        now = [self.library.content(take) for take in after.values()]
        for take in before.values():
            content = self.library.content(take)
            if content not in now:
                successors = [other for other in now if other.videos & content.videos]
                is_update = any(
                    len(other.views) >= len(content.views) and len(other.narrations) >= len(content.narrations)
                    for other in successors
                )
                is_asked_for = options.get("prune") or options.get("overwrite")
                assert is_update or is_asked_for or not any(run.get(content) for run in self.finished.values())
                for run in self.finished.values():
                    run.pop(content, None)
                self.may_be_stale |= {"main", "given"}
            elif cameras(take) not in map(cameras, after.values()):
                self.may_be_stale.add("given")  # a file knows cameras by their names
                self.finished["given"].pop(content, None)

    @rule(limit=st.sampled_from([None, None, 1, CLIPS + 1]))
    def label(self, limit):
        contents = map(self.library.content, self.stored().values())
        was_done = all(len(self.finished["main"].get(each, ())) == len(each.narrations) for each in contents)
        had_problems = bool(Workspace.open(self.work).run("main").problems.takes("label"))
        result = langview.label(self.work, limit=limit)
        assert result.name == "main"
        assert had_problems or not was_done or not any(result.computed.values())
        self.note("main")
        if limit is None:
            self.may_be_stale.discard("main")

    @rule(from_a_file=st.booleans())
    def try_something_else(self, from_a_file):
        """Where the first take has labels of other clips, neither of these may touch them."""
        first = next(iter(self.stored().values()))
        if len(self.finished["main"].get(self.library.content(first), ())) > 1:
            options = {"scores": self.file_of([first], 1)} if from_a_file else {"limit": 1}
            assert langview.label(self.work, overrides={"label.frames": 2}, **options).name == "main+trial"

    @rule(clips=st.sampled_from([CLIPS, 1]), limit=st.sampled_from([None, 1]))
    def label_from_a_file(self, clips, limit):
        file = self.file_of(self.stored().values(), clips)
        if langview.label(self.work, name="given", scores=file, limit=limit).name == "given":
            self.note("given")
            if (clips, limit) == (CLIPS, None):
                self.may_be_stale.discard("given")

    def file_of(self, takes, clips):
        lines = ["take,start,end,view,score"]
        for take in takes:
            for view, at in itertools.product(take.views, range(clips)):
                score = given_score(self.library.content(take), self.library.numbers[view.files[0].fingerprint], at)
                lines.append(f"{take.name},{at},{at + 1},{view.name},{score}")
        (file := self.folder / f"scores{clips}.csv").write_text("\n".join(lines))
        return file

    def is_all_there(self, workspace, content):
        take = next(take for take in workspace.takes() if self.library.content(take) == content)
        files = [(Location.of(view.uri), view.files[0].fingerprint) for view in take.views]
        return all(file.exists() and file.fingerprint() == fingerprint for file, fingerprint in files)

    @invariant()
    def nothing_is_lost_and_nothing_is_wrong(self):
        files = {file: file.stat().st_mtime_ns for file in [*self.work.rglob("*.*"), *self.source.rglob("*.mp4")]}
        if files == self.checked:
            return
        self.checked = files
        # `export` rebuilds what is stale. On a copy, it leaves that for the next step to meet.
        shutil.rmtree(copy := self.folder / "copy", ignore_errors=True)
        shutil.copytree(self.work, copy)
        workspace = Workspace.open(copy)
        for name, finished in self.finished.items():
            run = workspace.run(name)
            stored = {self.library.content(take): run.labels(take.name) for take in workspace.takes()}
            for content, starts in finished.items():
                assert starts <= {at for at, _ in stored[content].spans}
            try:
                exported = self.library.exported(copy, name)
            except StaleError:
                assert name in self.may_be_stale or run.problems.takes("label")
                continue
            failed = {self.library.content(workspace.take(take)) for take in run.problems.takes("label")}
            for content, clips in exported.items():
                for start, (scores, best) in clips.items():
                    if name == "given":
                        assert scores == {video: given_score(content, video, int(start)) for video in content.videos}
                        assert best == {max(scores, key=scores.get)}
                    elif content in failed:
                        assert not self.is_all_there(workspace, content)
                        assert scores.items() <= self.library.fresh(content)[start][0].items()
                    else:
                        assert (scores, best) == self.library.fresh(content)[start]


def test_no_sequence_loses_finished_work_or_exports_what_a_fresh_workspace_would_not(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    (tmp_path / "library").mkdir()
    library, numbers = Library(tmp_path / "library"), itertools.count()
    run_state_machine_as_test(
        lambda: Project(tmp_path / f"project{next(numbers)}", library),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=20, phases=[Phase.generate]),
    )
