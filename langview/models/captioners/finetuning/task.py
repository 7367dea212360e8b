"""A captioner as a task for the training loop."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from langview.config.finetune import FinetuneSettings
from langview.errors import InputError
from langview.inference.stage import Request
from langview.models.captioners.engines import frame_spec
from langview.models.captioners.finetuning.examples import Examples, step_frames
from langview.models.captioners.finetuning.job import Job
from langview.models.captioners.finetuning.schedule import learning_rate
from langview.models.captioners.transformers_model import continued, load_model, padded
from langview.training.checkpoints import TrainState
from langview.training.devices import choose_device
from langview.training.loop import Sums, TrainerConfig, fit
from langview.training.sampler import epoch_plan, share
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


def fit_captioner(job: Job, worker: Worker) -> TrainState:
    settings = job.settings
    device = choose_device("cuda" if job.gpu else "cpu")
    config = TrainerConfig(
        job.checkpoint,
        job.folder / "logs",
        epochs=job.epochs,
        patience=settings.patience,
        schedule="constant",  # the task sets the rate
        max_gradient_norm=settings.max_gradient_norm,
        checkpoint_seconds=settings.checkpoint_seconds,
        seed=job.seed,
    )
    return fit(CaptionerTask(job, worker, device), config, worker, device, getattr(torch, job.captioner.precision))


class CaptionerTask:
    def __init__(self, job: Job, worker: Worker, device: torch.device) -> None:
        self._job, self._worker, self._device = job, worker, device
        model, self._prompter = load_model(job.captioner, device, int(job.settings.cache_gib * 2**30))
        self._dtype = model.dtype
        torch.manual_seed(job.seed)
        self.network = Learner(model, job.settings, job.captioner.name)
        if job.gpu:
            self.network.save_memory()
        weights = list(self.network.weights)
        groups = [
            {"params": [weight for weight in weights if (weight.ndim > 1) == is_matrix], "weight_decay": decay}
            for is_matrix, decay in ((True, job.settings.weight_decay), (False, 0.0))
        ]
        self._optimizer = torch.optim.AdamW(groups, job.settings.learning_rate, fused=True)
        self.steps_per_epoch = job.steps_per_epoch
        self.loss_weights: Mapping[str, float] = {"token_loss": 1.0}
        self.skips_parameters = False
        self.notes: dict[str, Any] = {"names": self.network.names, "adapter_config": self.network.adapter_config}

    def optimizer(self) -> torch.optim.Optimizer:
        return self._optimizer

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        job = self._job
        plan = epoch_plan([len(job.train)], job.settings.batch_size, np.random.default_rng([job.seed, epoch]))
        batches = self._follow(job.train, plan[first_step:])
        for step, batch in enumerate(batches, epoch * self.steps_per_epoch + first_step):
            for group in self._optimizer.param_groups:
                group["lr"] = learning_rate(job.settings, step, job.scheduled_steps)
            yield batch

    def validation_batches(self) -> Iterator[Batch]:
        examples = self._job.validation
        if len(examples):
            yield from self._follow(examples, epoch_plan([len(examples)], self._job.settings.batch_size, None))

    def calibrate(self, batch: Batch) -> None:
        pass

    def measure(self, network: Callable[..., Any], batch: Batch) -> Sums:
        total = network(batch.prompts, batch.answers).sum()
        return {"token_loss": (batch.weight * total, total.new_tensor(batch.weight * sum(map(len, batch.answers))))}

    def selection_metric(self, validation: Mapping[str, float | None]) -> tuple[float, ...] | None:
        loss = validation.get("loss")
        return None if loss is None else (-loss,)

    def _follow(self, examples: Examples, plan: NDArray[np.int64]) -> Iterator[Batch]:
        spec = frame_spec(self._job.captioner)
        lanes = share(plan, self._worker.rank, self._worker.count)
        blank = Request(np.zeros((spec.count, spec.size, spec.size, 3), np.uint8), 0.0, ("nothing",))
        for seen in step_frames(examples, lanes, spec, self._job.decoder, self._worker.stream):
            requests = []
            for example, frames in seen:
                if isinstance(frames, MissingFrame):
                    problem = {"take": example.take, "view": example.view.name, "reason": frames.reason}
                    self.notes[f"unreadable {example.take}/{example.view.name}"] = problem | {"stage": "finetune"}
                else:
                    requests.append(Request(frames, example.span[1] - example.span[0], (example.narration,)))
            yield self._batch(requests, 1.0) if requests else self._batch([blank], 0.0)

    def _batch(self, requests: list[Request], weight: float) -> Batch:
        # Without the end token, the captioner would not learn to stop.
        end = self._prompter.tokenizer.eos_token_id
        answers = [[*self._prompter.answer_ids(request.queries[0]), end] for request in requests]
        return Batch(dict(self._prompter.inputs(requests).to(self._device, self._dtype)), answers, weight)
