"""A captioner of which only a few weights learn, and its loss."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from langview.config.finetune import FinetuneSettings
from langview.errors import InputError
from langview.models.captioners.transformers_inputs import continued, padded

_CONNECTOR = re.compile(r"(?:^|\.)((?:connector|multi_modal_projector|merger|deepstack_merger_list)\..+)")


class Learner(nn.Module):
    """Registers only the weights that learn, so that checkpoints and DDP never carry the frozen ones."""

    def __init__(self, model: Any, settings: FinetuneSettings, name: str) -> None:
        super().__init__()
        model.requires_grad_(False)
        self.adapter_config: dict[str, Any] | None = None
        if settings.method == "lora":
            self.adapter_config = _adapter_config(model, settings.rank)
            learning = _add_adapter(model, self.adapter_config)
        else:
            learning = _connector(model)
        if not learning:
            raise InputError(f"captioner {name}: no connector is known in this model. Set `finetune.method=lora`.")
        for weight in learning.values():
            weight.data = weight.data.float()  # a small update would be rounded away in 16 bits
            weight.requires_grad_(True)
        self.names = list(learning)
        """What each of `weights` is called in the result's files. For a connector, how that name ends."""
        self.weights = nn.ParameterList(learning.values())
        self._model = [model]

    def save_memory(self) -> None:
        """Work the language model's activations out again in the backward pass, instead of keeping them."""
        [model] = self._model
        # transformers renamed this method, and old and new releases are both in use.
        enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
        enable({"use_reentrant": False})
        model.disable_input_require_grads()
        model.get_decoder().train()

    def forward(self, prompts: Mapping[str, Tensor], answers: Sequence[Sequence[int]]) -> Tensor:
        """Give each answer's cross-entropy, summed over its own tokens. The prompts must all end together."""
        [model] = self._model
        tokens, targets = padded(answers, prompts["input_ids"].device)
        logits = model(**continued(prompts, tokens[:, :-1]), use_cache=False, logits_to_keep=tokens.shape[1]).logits
        losses = nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
        return losses.view_as(targets).sum(1)


def _connector(model: Any) -> dict[str, nn.Parameter]:
    return {found[1]: weight for name, weight in model.named_parameters() if (found := _CONNECTOR.search(name))}


def _adapter_config(model: Any, rank: int) -> dict[str, Any]:
    """Adapt the language model's linear layers and nothing else: vLLM would leave out the rest."""
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    kinds = {name.rpartition(".")[2] for name, module in decoder.named_modules() if isinstance(module, nn.Linear)}
    targets = rf"{re.escape(prefix)}\..*\.({'|'.join(sorted(kinds))})"
    return {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": targets}


def _add_adapter(model: Any, config: dict[str, Any]) -> dict[str, nn.Parameter]:
    import peft

    peft.inject_adapter_in_model(peft.get_peft_config(config), model)
    return {
        f"base_model.model.{name.replace('.default.', '.')}": weight
        for name, weight in model.named_parameters()
        if ".lora_" in name
    }
