"""What Ray's workers do. Each task can be cut off anywhere and done again, on any machine."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight import running
from tfdefect.flight.detection import DetectFn, detect_sources
from tfdefect.flight.identity import Stamp
from tfdefect.flight.journal import File, Journal, open_journal
from tfdefect.flight.outputs import begin_changes, upload_journal, write_summaries
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.season import parquet
from tfdefect.flight.season.attempts import Attempts
from tfdefect.flight.season.flights import Flight
from tfdefect.flight.sources import MediaSource
from tfdefect.flight.visualization import sources_to_annotate
from tfdefect.storage import filesystem
from tfdefect.storage.mirror import Mirror
from tfdefect.verdicts import Status

BATCHES = "batches"  # in a flight's folder: the journals that are not merged into its own yet
JOURNAL_SUFFIX = ".sqlite"
FINISH_ATTEMPTS = ".attempts"
WHOLE_BATCH, MAX_ATTEMPTS = "", 2


@dataclass(frozen=True)
class Task:
    """Called with a flight or a batch. A worker keeps it from one call to the next."""

    job: Job
    out: str  # an absolute path or a URL
    driver_version: str = version("tfdefect")

    def require_reach(self) -> None:
        """Or results would be written to a worker's own disk, and lost with it."""
        if (own := version("tfdefect")) != self.driver_version:
            raise UserError(f"A worker has tfdefect {own}, and this machine {self.driver_version}. Use one version.")
        if not filesystem.stat(f"{self.out}/{output_folder.SEASON}"):
            raise UserError(f"A worker cannot see {self.out}. Use a bucket, or a folder that every node has mounted.")
        if (
            Path(root := self.job.root).is_absolute() and "\\x" not in root and not Path(root).exists()
        ):  # see `printable`
            raise UserError(f"A worker cannot see {root}. Every node must have the photos at that path.")

    def __call__(self, flight: Flight) -> list[Flight]:
        raise NotImplementedError

    @contextmanager
    def _mirror(self, flight: Flight) -> Iterator[Mirror]:
        """Also for a shared disk, on which SQLite's locks cannot be relied on."""
        location = f"{self.out}/{output_folder.FLIGHTS}/{flight.folder}"
        with TemporaryDirectory(prefix="tfdefect-") as folder, closing(Mirror(Path(folder), location)) as mirror:
            yield mirror

    @contextmanager
    def _open_flight(self, flight: Flight) -> Iterator[tuple[Journal, list[str]]]:
        """Its journal with those of its batches merged in, and the names of the batches' files."""
        with self._mirror(flight) as mirror:
            mirror.read_owner()
            names = filesystem.list_files(f"{mirror.location}/{BATCHES}")
            batches = [f"{BATCHES}/{name}" for name in sorted(names) if not name.startswith(".")]
            journals = [name for name in batches if name.endswith(JOURNAL_SUFFIX)]
            mirror.fetch([output_folder.JOURNAL, *journals])
            with open_journal(mirror, create=True, checkpointed=True) as journal:
                journal.start(self.job.model_copy(update={"flight": flight.name}))
                for name in journals:
                    with open_journal(mirror, name=name) as batch:
                        journal.merge(batch)
                yield journal, batches

    def _save_flight(self, flight: Flight, journal: Journal, batches: list[str], results: list[PhotoResult]) -> None:
        upload_journal(journal)
        parquet.write_flight(self.out, flight, results)
        journal.mirror.remove(batches)


@dataclass(frozen=True)
class Resume(Task):
    """Gives a flight with the files that are still to examine, which may be none; or nothing if it is finished."""

    annotated: bool = False

    def __call__(self, flight: Flight) -> list[Flight]:
        sources = flight.sources()
        with self._open_flight(flight) as (journal, batches):
            before = set(journal.files())
            running.set_sources(journal, sources)
            remaining = [source for source, _ in running.remaining_sources(journal, sources)]
            has_changed = (
                running.refresh_positions(journal, sources) or remaining or batches or before != set(journal.files())
            )
            is_written = output_folder.PHOTOS_CSV in journal.mirror.names() and parquet.has_flight(self.out, flight)
            if is_written and not has_changed and not (self.annotated and sources_to_annotate(journal, sources)):
                return []
            begin_changes(journal)
            journal.mirror.remove([FINISH_ATTEMPTS])
            names = {source.name for source in remaining}
            self._save_flight(flight, journal, batches, [result for result in journal if result.photo not in names])
        return [flight.with_sources(remaining)]


@dataclass(frozen=True, kw_only=True)
class Examine(Task):
    """Examines a batch, which is done once its journal is stored. The same batch always gets the same name."""

    load_model: Callable[[], DetectFn]

    @cached_property
    def _detect(self) -> DetectFn:
        return self.load_model()

    def __call__(self, batch: Flight) -> list[Flight]:
        sources, name = batch.sources(), hashlib.sha256(batch.files).hexdigest()[:20]
        journal_name = f"{BATCHES}/{name}{JOURNAL_SUFFIX}"
        with self._mirror(batch) as mirror:
            (mirror.path / BATCHES).mkdir()
            attempts = Attempts(mirror, f"{BATCHES}/{name}.attempts")
            if "_detect" not in vars(self):  # so that no photo is blamed for the model
                attempts.begin_or_refuse("loading the model")
            detect = self._detect
            with open_journal(mirror, create=True, name=journal_name) as journal:
                journal.start(self.job)
                running.set_sources(journal, sources)
                for part in _leaving_out_crashes(journal, sources, attempts):
                    with closing(detect_sources(detect, self.job, [(one, 0) for one in part])) as results:
                        running.record_results(journal, results)
                    running.track_videos(journal, part)
                journal.commit()
                parquet.write_batch(self.out, batch, name, list(journal))
            mirror.upload([journal_name])
        return [batch._replace(files=b"")]


def _leaving_out_crashes(
    journal: Journal, sources: list[MediaSource], attempts: Attempts
) -> Iterator[list[MediaSource]]:
    """The parts in which to examine a batch: whole, or file by file if it keeps failing.

    A file that keeps failing gets its row without being opened.
    """
    if attempts.failures.count(WHOLE_BATCH) < MAX_ATTEMPTS:
        attempts.begin(WHOLE_BATCH)
        yield sources
        return
    for source in sources:
        if attempts.failures.count(source.name) < MAX_ATTEMPTS:
            attempts.begin(source.name)
            yield [source]
        else:
            why = f"{MAX_ATTEMPTS} workers failed while examining it"
            result = PhotoResult(photo=source.name, path=source.printable_path, status=Status.UNREADABLE, note=why)
            journal.add(result, last=True)
    attempts.begin_or_refuse("storing a batch")


@dataclass(frozen=True)
class Finish(Task):
    """Joins a flight's sightings, and writes its tables and its page. Files of a batch that failed are not examined."""

    annotated: bool = False

    def __call__(self, flight: Flight) -> list[Flight]:
        sources = flight.sources()
        with self._open_flight(flight) as (journal, batches):
            journal.add_files([File(source.name, source.printable_path, Stamp()) for source in sources])
            journal.mirror.claim()
            Attempts(journal.mirror, FINISH_ATTEMPTS).begin_or_refuse(f"finishing the flight {flight.name}")
            running.join_and_annotate(journal, sources, self.annotated)
            self._save_flight(flight, journal, batches, list(journal))
            write_summaries(journal)
            journal.mirror.remove([FINISH_ATTEMPTS])
        return [flight._replace(files=b"")]
