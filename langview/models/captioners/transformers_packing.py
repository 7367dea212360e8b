"""Likelihoods in one pass with no cache: a row holds a clip-view's prompt and all its narrations.

The narrations form a tree, in which those that begin alike share their first tokens. It is laid out depth first, so a
token is seen by itself and by an unbroken run of those after it. One number for each token thus gives the whole mask.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Integers: TypeAlias = NDArray[np.int64]

# These are known to obey a mask of ours. A sliding window or a recurrent layer would not, and would raise nothing.
_MODELS = {"smolvlm", "qwen3_vl", "internvl", "llava_onevision"}
_LANGUAGE_MODELS = {"llama", "qwen2", "qwen3", "qwen3_vl_text"}
_NONE = -1


def can_pack(model: Any) -> bool:
    text = model.config.get_text_config()
    return (
        model.config.model_type in _MODELS
        and text.model_type in _LANGUAGE_MODELS
        and text._attn_implementation in ("sdpa", "eager")
        and set(getattr(text, "layer_types", None) or ()) <= {"full_attention"}
    )


class Tree(NamedTuple):
    """Its root is node 0, the prompt's last token. The first three have an entry for each other node."""

    tokens: Integers
    depths: Integers
    last_below: Integers
    """The last node that descends from this one, or itself."""
    targets: Integers
    """The tokens of all the answers, one answer after the other."""
    predictors: Integers
    """For each target, the node that precedes it."""
    answers: Integers
    """For each target, its answer."""


def tree_of(answers: Sequence[list[int]]) -> Tree:
    order = np.array(sorted(range(len(answers)), key=answers.__getitem__))
    lengths = np.array(list(map(len, answers)))[order]
    is_target = np.arange(max(1, lengths.max())) < lengths[:, None]
    table = np.full(is_target.shape, _NONE)
    table[is_target] = list(itertools.chain.from_iterable(answers[at] for at in order))

    # An answer's last token predicts nothing, and so needs no node.
    is_read = is_target[:, 1:]
    read = np.where(is_read, table[:, :-1], _NONE)
    is_new = is_read & np.logical_or.accumulate(np.diff(read, axis=0, prepend=_NONE) != 0, axis=1)
    nodes = np.maximum.accumulate(is_new * is_new.cumsum().reshape(is_new.shape), axis=0) * is_read
    last_below = np.zeros(is_new.sum() + 1, np.int64)
    np.maximum.at(last_below, nodes, nodes.max(1, keepdims=True, initial=0))
    predictors = np.pad(nodes, ((0, 0), (1, 0)))[is_target]
    return Tree(
        read[is_new], is_new.nonzero()[1] + 1, last_below[1:], table[is_target], predictors, order.repeat(lengths)
    )


@dataclass(frozen=True)
class PackedRows:
    """Prompts that are padded on the left, each followed by its tree, which is padded on the right."""

    inputs: dict[str, Tensor]
    seen_until: Tensor
    """Rows x tokens: the last token that attends to this one."""
    trees: list[Tree]
    counts: list[int]
    """Of each row's answers."""

    @classmethod
    def of(cls, model: Any, prompts: Mapping[str, Tensor], answers: Sequence[Sequence[list[int]]]) -> "PackedRows":
        trees = list(map(tree_of, answers))
        tokens, depths, last_below = (
            pad_sequence([torch.from_numpy(tree[part]) for tree in trees], batch_first=True) for part in range(3)
        )
        length = prompts["input_ids"].shape[1]
        tokens = tokens.where(depths > 0, prompts["input_ids"][:, -1:])  # token 0 might stand for a picture
        positions = _positions(model, prompts)
        inputs = {name: value for name, value in prompts.items() if not name.endswith("token_type_ids")}
        del inputs["attention_mask"]
        inputs["input_ids"] = torch.cat([prompts["input_ids"], tokens], 1)
        inputs["position_ids"] = torch.cat([positions, positions[..., -1:] + depths], -1)
        whole = length + tokens.shape[1]
        seen_until = torch.cat([prompts["attention_mask"] * whole, length - 1 + last_below], 1)
        return cls(inputs, seen_until.maximum(torch.arange(whole)), trees, list(map(len, answers)))

    def likelihoods(self, model: Any, pixels: Mapping[str, Tensor]) -> list[list[float]]:
        """Give the log-probability of each row's answers. `pixels` are on the model's device already."""
        device = model.device
        inputs = {name: value.to(device) for name, value in self.inputs.items()}
        places = torch.arange(self.seen_until.shape[1], device=device)
        sees = (places <= places[:, None]) & (places[:, None] <= self.seen_until.to(device)[:, None, None])
        mask = torch.where(sees, 0, torch.finfo(model.dtype).min).to(model.dtype)
        nodes = 1 + max(len(tree.tokens) for tree in self.trees)
        wanted = [torch.from_numpy(np.stack([tree.predictors, tree.targets])).to(device) for tree in self.trees]
        logits = model(**inputs, **pixels, attention_mask=mask, use_cache=False, logits_to_keep=nodes).logits
        # A row at a time, since float32 over the whole vocabulary is large.
        found = [own.float().log_softmax(-1)[at[0], at[1]] for own, at in zip(logits, wanted, strict=True)]
        return [
            np.bincount(tree.answers, logprobs.cpu().numpy(), count).tolist()
            for tree, logprobs, count in zip(self.trees, found, self.counts, strict=True)
        ]


def _positions(model: Any, prompts: Mapping[str, Tensor]) -> Tensor:
    """Qwen3-VL places each token on three axes. For text they are equal."""
    if hasattr(model.base_model, "get_rope_index"):
        positions: Tensor = model.base_model.get_rope_index(**prompts)[0]
        return positions
    return (prompts["attention_mask"].cumsum(1) - 1).clamp(min=0)
