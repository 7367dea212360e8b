"""Workspaces whose takes have no real files, for code that never decodes."""

from langview.records import Clip, Footage, Take, View
from langview.workspace import Workspace


def paper_take(name, narrations, views=("left", "right"), seconds=None):
    """Make a take with one clip a second. Each narration is a text, or a tuple of them."""
    clips = [
        Clip(start=index, end=index + 1, narrations=(texts,) if isinstance(texts, str) else texts)
        for index, texts in enumerate(narrations)
    ]
    cameras = [
        View(
            name=view,
            files=[Footage(uri=f"/nowhere/{name}/{view}.mp4", fingerprint=name + view, duration=seconds or len(clips))],
            width=64,
            height=48,
            fps=10,
        )
        for view in views
    ]
    return Take(name=name, views=cameras, clips=clips)


def workspace_of(folder, *takes):
    workspace = Workspace.create(folder)
    for take in takes:
        workspace.save_take(take)
    return workspace
