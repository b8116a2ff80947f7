"""A run's figures by epoch, as CSV and for TensorBoard."""

import csv
import io
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from tfdefect.files import write_text, writing
from tfdefect.run_folder import RunFolder


class History:
    def __init__(self, run: RunFolder) -> None:
        self._path = run.history
        self._events = run.path / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        self._written = 0

    def write(self, rows: list[dict[str, Any]]) -> None:
        """Bring both up to date with `rows`. What an earlier process wrote is replaced, so no epoch shows twice."""
        if not rows:
            return
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        write_text(self._path, text.getvalue())
        with writing(self._events):
            self._append_events(rows[self._written :])
        self._written = len(rows)

    def _append_events(self, rows: list[dict[str, Any]]) -> None:
        events = [_event(row) for row in rows]
        if not self._written:
            self._events.parent.mkdir(exist_ok=True)
            for earlier in self._events.parent.glob("events.out.tfevents.*"):
                earlier.unlink()
            events.insert(0, Event(wall_time=time.time(), file_version="brain.Event:2"))
        # Not tf.summary, whose writer keeps the file open and buffers, so that a full disk would show late or never.
        with self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())


def _event(row: dict[str, Any]) -> Event:
    values = [
        {"tag": name, "simple_value": value} for name, value in row.items() if name != "epoch" and value is not None
    ]
    return Event(wall_time=time.time(), step=row["epoch"], summary={"value": values})
