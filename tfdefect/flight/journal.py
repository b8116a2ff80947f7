"""A job's results on disk, in SQLite: they survive any interruption, and take no memory."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from tfdefect.errors import UserError
from tfdefect.flight import layout
from tfdefect.flight.inputs import MediaSource
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.verdicts import Status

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
        self.folder, self._connection, self._last_commit = folder, connection, time.monotonic()
        self._execute = connection.execute

    @property
    def job(self) -> Job:
        row = self._execute("SELECT body FROM job").fetchone()
        try:
            return Job.model_validate_json(row[0] if row else "")
        except ValidationError:
            raise UserError(f"{self.folder}: its job never started, or was written by another version") from None

    def start(self, job: Job) -> None:
        """Start a job, or check that it is the one in the journal."""
        self._connection.executescript(_SCHEMA)
        self._execute("INSERT INTO job SELECT ? WHERE NOT EXISTS (SELECT * FROM job)", [job.model_dump_json()])
        if self.job.format_version < job.format_version:
            raise UserError(
                f"{self.folder} holds a job of an earlier version, with other statuses. Choose another --out."
            )
        if differences := job.differences(self.job):
            raise UserError(
                f"{self.folder} holds another job (these differ: {', '.join(differences)}). Choose another --out."
            )

    def set_sources(self, sources: Sequence[MediaSource]) -> None:
        """Make these the job's files. New, changed and unreadable ones count as unfinished."""
        names = {source.name for source in sources}
        removed = [(name,) for (name,) in self._execute("SELECT name FROM files") if name not in names]
        for name in removed:
            if self._execute("SELECT status FROM results WHERE name = ?", name).fetchall() != [(Status.UNREADABLE,)]:
                raise UserError(
                    f"The job in {self.folder} includes {name[0]}, which is not among the photos given now. "
                    "Give them all, or choose another --out."
                )
        self._connection.executemany("DELETE FROM files WHERE name = ?", removed)
        self._execute("DELETE FROM results WHERE status = ?", [Status.UNREADABLE])
        for source in sources:
            signature = source.signature()
            if self._execute("SELECT stamp FROM files WHERE name = ?", [source.name]).fetchone() != (signature,):
                self._execute("DELETE FROM results WHERE name = ?", [source.name])
                self._execute("REPLACE INTO files VALUES (?, ?, ?, 0)", [source.name, source.printable_path, signature])

    def next_frame(self, name: str) -> int | None:
        """The frame at which a file resumes: 0 if it is untouched, None if it is finished."""
        last, frame = self._execute("SELECT max(last), max(frame) FROM results WHERE name = ?", [name]).fetchone()
        if last:
            return None
        return 0 if frame is None else frame + 1

    def add(self, result: PhotoResult, last: bool) -> None:
        values = [result.photo, last, result.frame, result.status, result.model_dump_json(exclude_defaults=True)]
        self._execute("INSERT INTO results VALUES (?, ?, ?, ?, ?)", values)
        if time.monotonic() > self._last_commit + COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._connection.commit()
        self._last_commit = time.monotonic()

    def is_annotated(self, name: str) -> bool:
        return bool(self._execute("SELECT annotated FROM files WHERE name = ?", [name]).fetchone()[0])

    def mark_annotated(self, name: str) -> None:
        self._execute("UPDATE files SET annotated = 1 WHERE name = ?", [name])
        self.commit()

    def results_of(self, name: str) -> Iterator[PhotoResult]:
        rows = self._execute("SELECT body FROM results WHERE name = ? ORDER BY last, frame", [name])
        return (PhotoResult.model_validate_json(body) for (body,) in rows)

    def __iter__(self) -> Iterator[PhotoResult]:
        """Every result, by name, and a `not examined` one for each file that is unfinished."""
        for name, path in self._execute("SELECT name, path FROM files ORDER BY name"):
            yield from self.results_of(name)
            if (frame := self.next_frame(name)) is not None:
                note = f"the job stopped before {f'frame {frame}' if frame else 'it'}"
                yield PhotoResult(photo=name, path=path, status=Status.NOT_EXAMINED, note=note)

    def merge(self, other: Self) -> None:
        """Copy another journal's files and results, replacing any of the same names."""
        executemany = self._connection.executemany
        executemany("DELETE FROM results WHERE name = ?", other._execute("SELECT name FROM files"))
        executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", other._execute("SELECT * FROM files"))
        executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", other._execute("SELECT * FROM results"))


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
