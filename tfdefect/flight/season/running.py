"""The driver of a job on Ray. It holds the list of files, and never a photo."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from tqdm.auto import tqdm

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.files import locked, write_text
from tfdefect.flight.detection import DetectFn
from tfdefect.flight.inputs import Inputs, list_sources
from tfdefect.flight.outputs import refuse_overwriting
from tfdefect.flight.results import Job
from tfdefect.flight.season import parquet
from tfdefect.flight.season.cluster import Resources, run_tasks
from tfdefect.flight.season.flights import Flight, group_flights, make_batches
from tfdefect.flight.season.summary import SUMMARIES, Season, write_season
from tfdefect.flight.season.tasks import Examine, Finish, Resume
from tfdefect.storage import filesystem
from tfdefect.storage.mirror import Mirror, open_mirror

log = logging.getLogger(__name__)

MAX_FAILED_BATCHES = 10  # any more point to a fault that all would meet


class SeasonRecord(BaseModel):
    format_version: Literal[1] = 1
    job: Job
    divisions: dict[str, list[str]]  # as `group_flights` gives them


def run_season(
    load_model: Callable[[], DetectFn], job: Job, photos: Inputs, out: str, annotated: bool, resources: Resources
) -> Season:
    """Examine what is left of `photos`, on the cluster that this process has joined. `job` gets its root from them."""
    with open_mirror(out) as mirror:
        earlier = _read_record(mirror)
        flights, record = _plan(job, photos, earlier, mirror.location)
        with locked(mirror.path, f"{out} is in use by another process."):
            try:
                _examine(mirror, record, flights, load_model, annotated, resources)
                log.info("Writing the season's tables and report.")
                mirror.claim()
                return write_season(mirror, record.job, flights, f"Inspection of {_root_name(record.job.root)}")
            except KeyboardInterrupt:
                raise KeyboardInterrupt("Interrupted. Run the same command to continue.") from None


def _read_record(mirror: Mirror) -> SeasonRecord | None:
    if output_folder.SEASON not in (names := mirror.names()):
        if output_folder.JOURNAL in names:
            raise UserError(f"{mirror.location} holds a job that was started without --ray. Choose another --out.")
        refuse_overwriting(mirror, names.intersection([*SUMMARIES, *parquet.COLUMNS, output_folder.FLIGHTS]))
        return None
    try:
        return SeasonRecord.model_validate_json(filesystem.read(f"{mirror.location}/{output_folder.SEASON}") or b"")
    except ValidationError:
        raise UserError(f"{mirror.location}/{output_folder.SEASON}: damaged, or written by a newer tfdefect") from None


def _plan(job: Job, photos: Inputs, earlier: SeasonRecord | None, out: str) -> tuple[list[Flight], SeasonRecord]:
    log.info("Listing the photos.")
    sources, root = list_sources(photos)
    if sources[0].printable_path is None:
        raise UserError("A job on Ray takes files, and no arrays.")
    job = job.model_copy(update={"root": root})
    flights, divisions = group_flights(sources, _root_name(root), earlier.divisions if earlier else {})
    if earlier:
        job.require_continues(earlier.job, out)
        if missing := earlier.divisions.keys() - divisions.keys():
            raise UserError(
                f"The job in {out} includes {min(missing) or root}, which is not among the photos given now. "
                "Give them all, or choose another --out."
            )
    return flights, SeasonRecord(job=job, divisions=divisions)


def _examine(
    mirror: Mirror,
    record: SeasonRecord,
    flights: Sequence[Flight],
    load_model: Callable[[], DetectFn],
    annotated: bool,
    resources: Resources,
) -> None:
    job, out = record.job, mirror.location
    folders = set(filesystem.list_folder(f"{out}/{output_folder.FLIGHTS}")[0])
    begun = [flight for flight in flights if flight.folder in folders]
    resumed = run_tasks(Resume(job, out, annotated=annotated), begun, Resources())
    unfinished = {flight.folder: flight for flight in resumed}
    unfinished |= {flight.folder: flight for flight in flights if flight.folder not in folders}
    left = [unfinished[flight.folder] for flight in flights if flight.folder in unfinished]

    mirror.claim()
    mirror.remove(SUMMARIES[::-1])
    write_text(mirror.path / output_folder.SEASON, record.model_dump_json(indent=1))
    mirror.upload([output_folder.SEASON])
    if (count := _count_files(left)) < (total := _count_files(flights)):
        log.info("Continuing: %d of %d files are already done.", total - count, total)
    workers = resources.count_workers()
    needs = f"{resources.cpus} CPU(s) and {resources.gpus:g} GPU(s)"
    log.info("Examining %d file(s). There is room for %d worker(s) with %s each.", count, workers, needs)
    if count and not workers:
        log.warning("Waiting for a node with %s to join the cluster.", needs)
    batches = list(make_batches(left, max(workers, 1)))
    done = run_tasks(Examine(job, out, load_model=load_model), batches, resources, MAX_FAILED_BATCHES)
    if failed := count - _show_progress(done, "Examining", count):
        log.warning("%d file(s) were in batches that failed every attempt. Ray's ray-data.log says why.", failed)

    changed = [flight for flight in flights if flight.folder in unfinished]
    log.info("Joining the sightings and writing the page of %d flight(s).", len(changed))
    finished = run_tasks(Finish(job, out, annotated=annotated), changed, Resources())
    _show_progress(finished, "Joining", _count_files(changed))


def _show_progress(done: Iterable[Flight], description: str, total: int) -> int:
    """Gives the number of files that were done."""
    count = 0
    with tqdm(total=total, desc=description, unit="file", delay=1, disable=None) as progress:
        for flight in done:
            count += flight.size
            progress.update(flight.size)
    return count


def _count_files(flights: Iterable[Flight]) -> int:
    return sum(flight.size for flight in flights)


def _root_name(root: str) -> str:
    return Path(root).name or "photos"
