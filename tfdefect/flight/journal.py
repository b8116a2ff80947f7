"""A job's results on disk, in SQLite: they survive any interruption, and take no memory."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import ValidationError

from tfdefect.errors import UserError
from tfdefect.flight import layout
from tfdefect.flight.inputs import Source
from tfdefect.flight.results import Job, PhotoResult, Status

COMMIT_SECONDS = 2.0

# A file is finished once it has a `last` result, so one insert both records a result and marks it done.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS job (body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, path TEXT, stamp TEXT, annotated INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS results (name TEXT, last INTEGER, frame INTEGER, status TEXT, body TEXT);
CREATE INDEX IF NOT EXISTS results_by_file ON results (name, last, frame);
"""


class Journal:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._connection, self._committed = folder, connection, time.monotonic()
        self._run = connection.execute

    @property
    def job(self) -> Job:
        row = self._run("SELECT body FROM job").fetchone()
        try:
            return Job.model_validate_json(row[0] if row else "")
        except ValidationError:
            raise UserError(f"{self.folder}: its job never started, or was written by another version") from None

    def begin(self, job: Job) -> None:
        """Start a job, or make sure that it is the one in the journal."""
        self._connection.executescript(_SCHEMA)
        self._run("INSERT INTO job SELECT ? WHERE NOT EXISTS (SELECT * FROM job)", [job.model_dump_json()])
        if differences := job.differences(self.job):
            raise UserError(
                f"{self.folder} holds another job (these differ: {', '.join(differences)}). Choose another --out."
            )

    def enlist(self, sources: Sequence[Source]) -> None:
        """Make these the job's files. New, changed and unreadable ones are left to do."""
        names = {source.name for source in sources}
        gone = [(name,) for (name,) in self._run("SELECT name FROM files") if name not in names]
        for name in gone:
            if self._run("SELECT status FROM results WHERE name = ?", name).fetchall() != [(Status.UNREADABLE,)]:
                raise UserError(
                    f"The job in {self.folder} includes {name[0]}, which is not among the photos given now. "
                    "Give them all, or choose another --out."
                )
        self._connection.executemany("DELETE FROM files WHERE name = ?", gone)
        self._run("DELETE FROM results WHERE status = ?", [Status.UNREADABLE])
        for source in sources:
            stamp = source.stamp()
            if self._run("SELECT stamp FROM files WHERE name = ?", [source.name]).fetchone() != (stamp,):
                self._run("DELETE FROM results WHERE name = ?", [source.name])
                self._run("REPLACE INTO files VALUES (?, ?, ?, 0)", [source.name, source.shown_path, stamp])

    def next_frame(self, name: str) -> int | None:
        """Where a file is to be taken up: 0 if it is untouched, None if it is finished."""
        last, frame = self._run("SELECT max(last), max(frame) FROM results WHERE name = ?", [name]).fetchone()
        return None if last else 0 if frame is None else frame + 1

    def add(self, result: PhotoResult, last: bool) -> None:
        body = result.model_dump_json(exclude_defaults=True)
        self._run("INSERT INTO results VALUES (?, ?, ?, ?, ?)", [result.photo, last, result.frame, result.status, body])
        if time.monotonic() > self._committed + COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._connection.commit()
        self._committed = time.monotonic()

    def is_annotated(self, name: str) -> bool:
        return bool(self._run("SELECT annotated FROM files WHERE name = ?", [name]).fetchone()[0])

    def mark_annotated(self, name: str) -> None:
        self._run("UPDATE files SET annotated = 1 WHERE name = ?", [name])
        self.commit()

    def results_of(self, name: str) -> Iterator[PhotoResult]:
        rows = self._run("SELECT body FROM results WHERE name = ? ORDER BY last, frame", [name])
        return (PhotoResult.model_validate_json(body) for (body,) in rows)

    def __iter__(self) -> Iterator[PhotoResult]:
        """Every result, by name, and a `not examined` one for each file that is unfinished."""
        for name, path in self._run("SELECT name, path FROM files ORDER BY name"):
            yield from self.results_of(name)
            if (frame := self.next_frame(name)) is not None:
                note = f"the job stopped before {f'frame {frame}' if frame else 'it'}"
                yield PhotoResult(photo=name, path=path, status=Status.NOT_EXAMINED, note=note)

    def absorb(self, others: Iterable[Journal]) -> None:
        """Take over other journals' files and results, in place of any of the same names."""
        for other in others:
            self._connection.executemany("DELETE FROM results WHERE name = ?", other._run("SELECT name FROM files"))
            self._connection.executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", other._run("SELECT * FROM files"))
            results = other._run("SELECT * FROM results")
            self._connection.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", results)


@contextmanager
def open_journal(folder: Path, create: bool = False) -> Iterator[Journal]:
    """What is not committed by the end of the block is dropped."""
    path = folder / layout.JOURNAL
    if not create and not path.is_file():
        raise UserError(f"{folder}: not an output folder of tfdefect predict")
    try:
        with closing(sqlite3.connect(path)) as connection:
            yield Journal(folder, connection)
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}") from error
