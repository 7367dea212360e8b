"""TensorBoard's event files. One per epoch, so that they can lie in a bucket and a resumed run repeats no point."""

import time
from collections.abc import Mapping

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from langview.io import Location


def log_epoch(folder: Location, epoch: int, values: Mapping[str, float | None]) -> None:
    """Write scalars. A name's first word is its group: `train_loss` shows as `train/loss`."""
    event = Event(wall_time=time.time(), step=epoch)
    for name, value in values.items():
        if value is not None:
            event.summary.value.add(tag=name.replace("_", "/", 1), simple_value=value)
    with (folder / f"events.out.tfevents.{epoch:06d}").staged() as path:
        writer = RecordWriter(str(path))
        for record in (Event(wall_time=event.wall_time, file_version="brain.Event:2"), event):
            writer.write(record.SerializeToString())
        writer.close()
