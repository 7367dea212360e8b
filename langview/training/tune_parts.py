"""The classes through which Ray Tune drives a sweep."""

from collections.abc import Callable, Sequence
from typing import Any

from ray.tune import Callback, Trainable
from ray.tune.search import Searcher

from langview.io import Location
from langview.runtime.capacity import Patience
from langview.training.search import Point, Trial, write_trials
from langview.training.trial import TrialPlan, TrialRun


class TrialActor(Trainable):
    """A class, because Tune waits for its `cleanup`. A stopped function would be killed with its workers' CPUs held."""

    def setup(self, config: dict[str, Any], plan: TrialPlan | None = None) -> None:
        assert plan is not None
        self._plan = plan
        self._run = TrialRun(plan, Trial.model_validate_json(config["trial"]))

    def step(self) -> dict[str, Any]:
        return self._run.next_result()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        TrialActor.setup(self, new_config, self._plan)
        return True

    def cleanup(self) -> None:
        self._run.close()


class NodeWatch(Callback):
    """Ends a sweep whose nodes have left and do not come back. Tune would wait for ever."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._patience.watch()


class Recorder(Searcher):
    """Hands out the trials of the record and then new ones, and writes down how each ends."""

    def __init__(
        self,
        trials: list[Trial],
        record: Location,
        next_point: Callable[[Sequence[Trial]], Point | None],
        advance: Callable[[int], None],
    ) -> None:
        super().__init__("metric", "max")
        self._trials, self._record, self._next_point, self._advance = trials, record, next_point, advance
        self._running: dict[str, Trial] = {}
        self._handed_out = 0

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never comes, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if self._handed_out == len(self._trials):
            point = self._next_point(self._trials)
            if point is None:
                return Searcher.FINISHED
            self._trials.append(Trial(point=point))
            write_trials(self._record, self._trials)
        trial = self._trials[self._handed_out]
        self._handed_out += 1
        if not trial.is_settled:
            self._running[trial_id] = trial
        return {"trial": trial.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial = self._running.pop(trial_id, None)
        if trial is None:
            return
        result = {"failure": "its process kept dying"} if error or not result else result
        trial.failure, trial.metrics = result.get("failure"), list(result.get("metrics", []))
        trial.status = "failed" if trial.failure else "finished" if result["finished"] else "stopped"
        write_trials(self._record, self._trials)
        self._advance(1)
