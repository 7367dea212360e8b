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
