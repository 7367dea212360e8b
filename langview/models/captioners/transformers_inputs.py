"""From frames to the tensors that a transformers model takes. Scoring and fine-tuning share this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Request
from langview.models.captioners.chat import answer_ids, render_prompt
from langview.models.captioners.loading import load_processor
from langview.models.captioners.preprocessing import processor_kwargs
from langview.models.captioners.video import video_metadata

_IGNORED = -100


class Prompter:
    def __init__(self, captioner: CaptionerSettings, folder: Path) -> None:
        self._as_video = bool(captioner.video)
        self._processor = load_processor(captioner, folder)
        self._kwargs = processor_kwargs(self._processor, self._as_video)
        self.tokenizer = self._processor.tokenizer
        self._prompt = render_prompt(self._processor, captioner, self._as_video)

    def inputs(self, requests: Sequence[Request]) -> Any:
        """Give a prompt for each request's frames. They are padded on the left, so all end together."""
        start = self.tokenizer.bos_token
        return self._processor(
            text=[self._prompt] * len(requests),
            **self._frames(requests),
            **self._kwargs,
            add_special_tokens=not (start and self._prompt.startswith(start)),
            padding=True,
            padding_side="left",
            return_tensors="pt",
        )

    def answer_ids(self, text: str) -> list[int]:
        return answer_ids(self.tokenizer, self._prompt, text)

    def _frames(self, requests: Sequence[Request]) -> dict[str, Any]:
        # Ray's arrays are read-only, and torch wants its own.
        clips = [request.frames.copy() for request in requests]
        if not self._as_video:
            return {"images": [list(clip) for clip in clips]}
        metadata = [video_metadata(len(request.frames), request.seconds) for request in requests]
        return {"videos": clips, "video_metadata": metadata, "do_sample_frames": False}


def continued(prompts: Mapping[str, torch.Tensor], tokens: torch.Tensor) -> dict[str, torch.Tensor]:
    """Give the inputs for prompts that go on with these tokens of text."""
    appended = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    appended |= {name: torch.zeros_like(tokens) for name in prompts if name.endswith("token_type_ids")}
    return {**prompts} | {name: torch.cat([prompts[name], more], 1) for name, more in appended.items()}


def padded(answers: Sequence[Sequence[int]], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the answers as tokens for the model, and as targets whose padding `cross_entropy` ignores."""
    longest = max(map(len, answers))
    # Attention is causal, so whatever pads the right changes nothing to its left.
    tokens = [[*ids, *[ids[-1]] * (longest - len(ids))] for ids in answers]
    targets = [[*ids, *[_IGNORED] * (longest - len(ids))] for ids in answers]
    return torch.tensor(tokens, device=device), torch.tensor(targets, device=device)
