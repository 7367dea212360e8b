"""A captioner as a task for the training loop."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from langview.config.captioners import CaptionerSettings
from langview.config.finetune import FinetuneSettings
from langview.errors import InputError
from langview.inference.stage import Request
from langview.models.captioners.engines import frame_spec
from langview.models.captioners.finetuning.examples import Examples
from langview.models.captioners.transformers_model import continued, load_model, padded
from langview.training.batches import epoch_plan, local_batches, step_frames
from langview.training.checkpoints import unreadable_note
from langview.training.loop import Sums
from langview.training.worker import Worker
from langview.video.decoder import MissingFrame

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
        model.gradient_checkpointing_enable({"use_reentrant": False})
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


@dataclass(frozen=True)
class Batch:
    prompts: Mapping[str, torch.Tensor]
    answers: list[list[int]]
    weight: float
    """0 for the blank of a worker that has no example in this step, and must still take part in it."""


class CaptionerTask:
    skips_parameters = False

    def __init__(
        self,
        captioner: CaptionerSettings,
        settings: FinetuneSettings,
        examples: tuple[Examples, Examples],
        decoder: str,
        seed: int,
        worker: Worker,
        device: torch.device,
    ) -> None:
        self._train, self._validation = examples
        self._settings, self._seed, self._worker, self._device = settings, seed, worker, device
        self._frames, self._decoder = frame_spec(captioner), decoder
        model, self._prompter = load_model(captioner, device, int(settings.cache_gib * 2**30))
        self._dtype = model.dtype
        torch.manual_seed(seed)
        self.network = Learner(model, settings, captioner.name)
        self.loss_weights: Mapping[str, float] = {"token_loss": 1.0}
        self.notes: dict[str, Any] = {"names": self.network.names, "adapter_config": self.network.adapter_config}

    def optimizer(self) -> torch.optim.Optimizer:
        weights = list(self.network.weights)
        groups = [
            {"params": [weight for weight in weights if (weight.ndim > 1) == is_matrix], "weight_decay": decay}
            for is_matrix, decay in ((True, self._settings.weight_decay), (False, 0.0))
        ]
        return torch.optim.AdamW(groups, self._settings.learning_rate, fused=True)

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        plan = epoch_plan([len(self._train)], self._settings.batch_size, np.random.default_rng([self._seed, epoch]))
        return self._follow(self._train, plan[first_step:])

    def validation_batches(self) -> Iterator[Batch]:
        examples = self._validation
        if len(examples):
            yield from self._follow(examples, epoch_plan([len(examples)], self._settings.batch_size, None))

    def calibrate(self, batch: Batch) -> None:
        pass

    def measure(self, network: Callable[..., Any], batch: Batch) -> Sums:
        total = network(batch.prompts, batch.answers).sum()
        return {"token_loss": (batch.weight * total, total.new_tensor(batch.weight * sum(map(len, batch.answers))))}

    def selection_metric(self, validation: Mapping[str, float | None]) -> tuple[float, ...] | None:
        loss = validation.get("loss")
        return None if loss is None else (-loss,)

    def _follow(self, examples: Examples, plan: NDArray[np.int64]) -> Iterator[Batch]:
        spec = self._frames
        steps = local_batches(plan, self._worker.rank, self._worker.count)
        clip_views = ([(examples[at].view, examples[at].span) for at in step] for step in steps)
        blank = Request(np.zeros((spec.count, spec.size, spec.size, 3), np.uint8), 0.0, ("nothing",))
        for step, seen in zip(steps, step_frames(clip_views, spec, self._decoder, self._worker.stream), strict=True):
            requests = []
            for example, frames in zip((examples[at] for at in step), seen, strict=True):
                if isinstance(frames, MissingFrame):
                    self.notes |= unreadable_note("finetune", example.take, example.view.name, frames.reason)
                else:
                    requests.append(Request(frames, example.span[1] - example.span[0], (example.narration,)))
            yield self._batch(requests, 1.0) if requests else self._batch([blank], 0.0)

    def _batch(self, requests: list[Request], weight: float) -> Batch:
        # Without the end token, the captioner would not learn to stop.
        end = self._prompter.tokenizer.eos_token_id
        answers = [[*self._prompter.answer_ids(request.queries[0]), end] for request in requests]
        return Batch(dict(self._prompter.inputs(requests).to(self._device, self._dtype)), answers, weight)
