"""How a question is put to a captioner. Every engine puts it the same way, so that their likelihoods agree."""

from typing import Any

from langview.config.captioners import CaptionerSettings

CAPTION = ""
"""The query that asks for a caption. Any other is a narration, and asks for its log-probability."""


def render_prompt(processor: Any, captioner: CaptionerSettings, video: bool) -> str:
    """Apply the model's chat template to one user turn: the frames, then the prompt."""
    frames = [{"type": "video"}] if video else [{"type": "image"}] * (captioner.frames or 1)
    turn = {"role": "user", "content": [*frames, {"type": "text", "text": captioner.prompt}]}
    return str(processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False))


def answer_ids(tokenizer: Any, rendered_prompt: str, text: str) -> list[int]:
    """Give the tokens of `text` as the assistant's answer to a prompt, with no end token."""
    gap = "" if rendered_prompt[-1:].isspace() else " "
    # A narration that spells out a special token, such as <image>, is still only text.
    return list(tokenizer(gap + text, add_special_tokens=False, split_special_tokens=True)["input_ids"])


_SHORTEST_SECONDS = 0.1


def video_metadata(count: int, seconds: float) -> dict[str, Any]:
    """Describe `count` evenly spaced frames. Some models are told each frame's time, so every engine uses this."""
    duration = max(seconds, _SHORTEST_SECONDS)  # a clip may have no length
    return {
        "total_num_frames": count,
        "fps": count / duration,
        "duration": duration,
        "frames_indices": list(range(count)),
    }


def processor_kwargs(processor: Any, video: bool) -> dict[str, Any]:
    """Give the arguments with which to call a processor on frames: where we depart from the published ones."""
    images = processor.image_processor
    return _as_for_images(images, getattr(processor, "video_processor", None)) if video else _one_tile(images)


def _one_tile(images: Any) -> dict[str, Any]:
    """Splitting a frame into tiles multiplies its cost by up to 17."""
    # Even a switch that is off: InternVL's processor turns it on for each call.
    switches = [name for name in ("do_image_splitting", "crop_to_patches") if hasattr(images, name)]
    tile = getattr(images, "max_image_size", None)  # or each frame is first enlarged for splitting
    return dict.fromkeys(switches, False) | ({"size": dict(tile)} if tile else {})


def _as_for_images(images: Any, videos: Any) -> dict[str, Any]:
    """One tower sees both. InternVL3.5's video settings are not its tower's, while its image settings are."""
    if videos is None:
        return {}
    wanted, published = _tower_input(images), _tower_input(videos)
    return {name: value for name, value in wanted.items() if value != published.get(name)}


def _tower_input(processor: Any) -> dict[str, Any]:
    facts = {name: getattr(processor, name, None) for name in ("image_mean", "image_std")}
    size = dict(getattr(processor, "size", None) or {})
    if size.get("height") and size.get("width"):  # any other kind of size is a budget, which video has its own of
        facts["size"] = {"height": size["height"], "width": size["width"]}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in facts.items() if value}
