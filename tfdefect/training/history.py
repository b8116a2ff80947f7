"""A run's figures by epoch, as CSV and for TensorBoard."""

from __future__ import annotations

import csv
import io
from typing import Any

import tensorflow as tf

from tfdefect.files import write_text
from tfdefect.inference.run_folder import RunFolder


class History:
    def __init__(self, run: RunFolder) -> None:
        self._path = run.history
        self._board = tf.summary.create_file_writer(str(run.path / "tensorboard"))
        self._written = 0

    def write(self, rows: list[dict[str, Any]]) -> None:
        """Bring both up to date with `rows`. The CSV is written whole, so a resumed run repeats no epoch in it."""
        if not rows:
            return
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        write_text(self._path, text.getvalue())
        with self._board.as_default():
            for row in rows[self._written :]:
                for name, value in row.items():
                    if name != "epoch" and value is not None:
                        tf.summary.write(name, float(value), step=row["epoch"], metadata=_SCALAR)
        self._board.flush()
        self._written = len(rows)


_SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
