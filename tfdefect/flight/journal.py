"""A job's results on disk, in SQLite: they survive any interruption, and take no memory."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import ValidationError

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight.identity import Stamp
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.storage.mirror import Mirror
from tfdefect.verdicts import Status

COMMIT_SECONDS = 2.0

# A file is finished once it has a `last` result, so one insert both records a result and marks it done.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS job (body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, path TEXT, stamp TEXT, annotated INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS results (name TEXT, last INTEGER, frame INTEGER, status TEXT, body TEXT);
CREATE INDEX IF NOT EXISTS results_by_file ON results (name, last, frame);
"""


class File(NamedTuple):
    name: str
    path: str | None
    stamp: Stamp


class Journal:
    def __init__(self, mirror: Mirror, connection: sqlite3.Connection, checkpointed: bool = False) -> None:
        """`mirror` holds the pictures. If `checkpointed`, commits reach its bucket too, after their pictures."""
        self.mirror, self.folder, self._checkpointed = mirror, mirror.path, checkpointed
        self._connection, self._execute, self._last_commit = connection, connection.execute, time.monotonic()

    @property
    def job(self) -> Job:
        row = self._execute("SELECT body FROM job").fetchone()
        try:
            return Job.model_validate_json(row[0] if row else "")
        except ValidationError:
            raise UserError(
                f"{self.mirror.location}: its job never started, or was written by another version"
            ) from None

    def start(self, job: Job) -> None:
        """Start a job, or check that it is the one in the journal."""
        self._connection.executescript(_SCHEMA)
        self._execute("INSERT INTO job SELECT ? WHERE NOT EXISTS (SELECT * FROM job)", [job.model_dump_json()])
        job.require_continues(self.job, self.mirror.location)
        self._execute("UPDATE job SET body = ?", [job.model_dump_json()])

    def files(self) -> Iterator[File]:
        rows = self._execute("SELECT name, path, stamp FROM files")
        return (File(name, path, Stamp.parse(stamp)) for name, path, stamp in rows)

    def set_files(self, files: Sequence[File]) -> None:
        """Make these the job's files. New, changed and unreadable ones count as unfinished."""
        executemany, stamps = self._connection.executemany, {file.name: file.stamp for file in files}
        changed = [
            file for file in self.files() if not (file.name in stamps and file.stamp.same_content(stamps[file.name]))
        ]
        self._refuse_another_flight(changed, stamps)
        executemany("DELETE FROM files WHERE name = ?", (file[:1] for file in changed))
        executemany("DELETE FROM results WHERE name = ?", (file[:1] for file in changed))
        rows = ((name, path, str(stamp)) for name, path, stamp in files)
        executemany(
            "INSERT INTO files VALUES (?, ?, ?, 0) ON CONFLICT (name) DO UPDATE SET stamp = excluded.stamp", rows
        )
        self._execute("DELETE FROM results WHERE status = ?", [Status.UNREADABLE])
        # Only a video continues in the middle.
        self._execute("DELETE FROM results WHERE frame IS NULL AND name NOT IN (SELECT name FROM results WHERE last)")

    def add_files(self, files: Sequence[File]) -> None:
        """Add those that are not among the job's files yet, as unfinished."""
        rows = ((name, path, str(stamp)) for name, path, stamp in files)
        self._connection.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, 0)", rows)

    def _refuse_another_flight(self, changed: Sequence[File], stamps: Mapping[str, Stamp]) -> None:
        """Cameras reuse names. A few photos may have been edited or replaced, if that erases no defect."""
        replaced, defective = [], []
        for name, _, stamp in changed:
            statuses = {status for (status,) in self._execute("SELECT status FROM results WHERE name = ?", [name])}
            has_defects = bool(statuses & {Status.FINDINGS, Status.REVIEW})
            if statuses & {Status.UNREADABLE, Status.NOT_EXAMINED} and (
                not has_defects or (name in stamps and stamps[name].may_mend(stamp))
            ):
                continue  # its note asked for it to be copied again, converted or split
            if name not in stamps:
                raise UserError(
                    f"The job in {self.mirror.location} includes {name}, which is not among the photos given now. "
                    "Give them all, or choose another --out."
                )
            replaced += [name] * bool(statuses)
            defective += [name] * has_defects
        query = "SELECT count(DISTINCT name) FROM results WHERE status != ?"
        if defective or (replaced and 2 * len(replaced) >= self._execute(query, [Status.UNREADABLE]).fetchone()[0]):
            raise UserError(
                f"{self.mirror.location} holds the results of another flight: {len(replaced)} file(s), such as "
                f"{(defective or replaced)[0]}, no longer have the content that was examined. Choose another --out."
            )

    def set_stamp(self, name: str, stamp: Stamp) -> None:
        self._execute("UPDATE files SET stamp = ? WHERE name = ?", [str(stamp), name])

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

    def update(self, result: PhotoResult) -> None:
        """Replace the record of a photo or frame."""
        self._execute(
            "UPDATE results SET body = ? WHERE name = ? AND last IN (0, 1) AND frame IS ? AND status = ?",
            [result.model_dump_json(exclude_defaults=True), result.photo, result.frame, result.status],
        )

    def commit(self) -> None:
        self._connection.commit()
        self._last_commit = time.monotonic()
        if self._checkpointed:
            self.mirror.checkpoint(output_folder.JOURNAL, self._copy_to)

    def _copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            self._connection.backup(copy)

    def is_annotated(self, name: str) -> bool:
        return bool(self._execute("SELECT annotated FROM files WHERE name = ?", [name]).fetchone()[0])

    def mark_annotated(self, name: str, is_whole: bool) -> None:
        self._execute("UPDATE files SET annotated = ? WHERE name = ?", [is_whole, name])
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
def open_journal(
    folder: Path | Mirror, create: bool = False, name: str = output_folder.JOURNAL, checkpointed: bool = False
) -> Iterator[Journal]:
    """What is not committed by the end of the block is dropped."""
    mirror = folder if isinstance(folder, Mirror) else Mirror(folder)
    if not (path := mirror.path / name).is_file() and not create:
        is_season = (mirror.path / output_folder.SEASON).exists()
        advice = f". For a season, name one of the folders in {output_folder.FLIGHTS}/" * is_season
        raise UserError(f"{mirror.location}: not an output folder of tfdefect predict{advice}")
    try:
        with closing(sqlite3.connect(path)) as connection:
            yield Journal(mirror, connection, checkpointed)
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}") from error
