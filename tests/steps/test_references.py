import itertools
import json

import langview


def test_a_tie_goes_to_the_reference_with_fewer_steps_in_either_order_of_files(tmp_path):
    spans = {"predicted": [[0, 4], [20, 26]], "one": [[0, 4]], "four": [[0, 4], [8, 9], [10, 11], [20, 26]]}
    for name, steps in spans.items():
        video = {"duration": 30, "timestamps": steps, "sentences": [""] * len(steps)}
        (tmp_path / f"{name}.json").write_text(json.dumps({"v": video}))
    for truth in itertools.permutations([tmp_path / "one.json", tmp_path / "four.json"]):
        found = langview.steps_score(tmp_path / "predicted.json", truth).soda_d
        assert (round(found.precision), round(found.recall), round(found.f1)) == (50, 100, 67)
