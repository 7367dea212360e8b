"""Where a stage's time went, the last time that it had work to do."""

from langview.records import Record


class PoolTime(Record):
    """One model's replicas. Their seconds are summed."""

    name: str
    key: str
    slots: int
    """How many units they could work on at once."""
    clip_views: int
    load_seconds: float
    model_seconds: float
    write_seconds: float


class PassTime(Record):
    """One pipeline: a decode, and the models behind it. The decoders' seconds are summed."""

    start_up_seconds: float
    """Until work flowed: Ray, its actors, and loading the weights."""
    working_seconds: float
    decoders: int
    decode_seconds: float
    decode_cpu_seconds: float
    pools: tuple[PoolTime, ...]


class Timing(Record):
    seconds: float
    rest: str
    """What the time outside the passes was spent on."""
    asked: str = ""
    """The kind of question put to the models. A rate holds only for the same kind."""
    passes: tuple[PassTime, ...] = ()
