"""The `finetune` section."""

from typing import Annotated, Literal

from pydantic import Field

from langview.config.section import UNKEYED, Presets, Section


class FinetuneSettings(Section):
    enabled: Annotated[bool | None, UNKEYED] = None
    """True makes `run` fine-tune first, and `label` refuse an untuned captioner but in a trial.

    False makes `label` pass over tuned captioners.
    """
    method: Literal["lora", "connector"] = "lora"
    """`lora` adapts the language model's linear layers, and `connector` those between the vision tower and it."""
    rank: int = Field(default=8, ge=1, le=512)
    """Of a LoRA adapter, whose alpha is twice this."""

    epochs: int = Field(default=4, ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    """The schedule ends here at the latest, and training with the epoch that holds this step."""
    patience: int | None = Field(default=2, ge=1)
    """Stop after this many epochs whose validation loss was no lower than the best."""
    batch_size: int = Field(default=8, ge=1)
    """Clip-views in one update, over all workers."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The peak, reached in a line from the start rate and left along half a cosine."""
    start_learning_rate: float = Field(default=0.0, ge=0)
    final_learning_rate: float = Field(default=0.0, ge=0)
    warm_up_steps: int | None = Field(default=None, ge=0)
    """With none, a twentieth of the steps."""
    weight_decay: float = Field(default=0.05, ge=0)
    """Not on biases and norms."""
    max_gradient_norm: float | None = Field(default=1.0, gt=0)
    seed: int = Field(default=0, ge=0)
    """Mixed with a captioner's name, so that several of one model come out differently."""

    workers: Annotated[int | None, UNKEYED] = Field(default=None, ge=1)
    """With none, one for each GPU up to `batch_size`, or one."""
    cpus: Annotated[float | None, UNKEYED] = Field(default=None, ge=0.01)
    """Per worker. With none, up to half of those there are, so that the rest decode."""
    cache_gib: Annotated[float, UNKEYED] = Field(default=4.0, ge=0)
    """Disk on each node for the vision tower's output, per model."""
    checkpoint_seconds: Annotated[float, UNKEYED] = Field(default=300.0, ge=0)
    """How often to save within an epoch."""
    retries: Annotated[int, UNKEYED] = Field(default=3, ge=0)
    """How often to start again from the checkpoint after a worker is lost."""


PRESETS: Presets = {
    "gpu": {"finetune": {"learning_rate": 1e-4}},
    "paper": {
        "finetune": {
            "enabled": True,
            "method": "connector",
            "epochs": 1000,
            "max_steps": 1_600_000,
            "patience": 1,
            "learning_rate": 3e-5,
            "start_learning_rate": 1e-6,
            "final_learning_rate": 1e-5,
            "warm_up_steps": 5000,
            "max_gradient_norm": None,
        }
    },
}
