"""How a clip's frames are described to a model that takes them as one video."""

from typing import Any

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
