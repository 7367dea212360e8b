"""Where we depart from a model's published preprocessing, in `transformers`, in `vllm` and in fine-tuning."""

from typing import Any


def processor_kwargs(processor: Any, video: bool) -> dict[str, Any]:
    """Give the arguments with which to call a processor on frames."""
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
