"""How a question is put to a captioner. Every engine puts it the same way, so that their likelihoods agree."""

from typing import Any

CAPTION = ""
"""The query that asks for a caption. Any other is a narration, and asks for its log-probability."""


def answer_ids(tokenizer: Any, rendered_prompt: str, text: str) -> list[int]:
    """Give the tokens of `text` as the assistant's answer to a prompt, with no end token."""
    gap = "" if rendered_prompt[-1:].isspace() else " "
    # A narration that spells out a special token, such as <image>, is still only text.
    return list(tokenizer(gap + text, add_special_tokens=False, split_special_tokens=True)["input_ids"])
