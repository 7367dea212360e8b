"""A layout: videos named TAKE-VIEW.mp4, and a shoot.json that lists each take's narrations."""

import json

from langview.plugins import InputError, Layout, Narration, Section, TakePlan, ViewPlan


class Shoot(Layout):
    class Options(Section):
        separator: str = "-"

    @classmethod
    def recognises(cls, source):
        return source.folder / "shoot.json" in source.files

    def read(self, source):
        index = source.folder / "shoot.json"
        try:
            takes = json.loads(index.read_bytes())
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{index}: this file is missing, or is not JSON.") from error
        plans = {name: TakePlan(name, index, narrations=[Narration(*row) for row in takes[name]]) for name in takes}
        for file in source.files:
            take, _, view = file.stem.rpartition(self.options.separator)
            if take in plans and file.suffix == ".mp4":
                plans[take].views.append(ViewPlan(view, (file,)))
        return list(plans.values())
