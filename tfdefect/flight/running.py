"""Running a job, or a shard of one, and merging shards."""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from tqdm.auto import tqdm

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight.defects.linking import link_sightings
from tfdefect.flight.defects.tracking import track_video
from tfdefect.flight.detection import DetectFn, Sample, detect_sources
from tfdefect.flight.identity import Stamp, job_digest, stamp_of
from tfdefect.flight.inputs import MediaSource
from tfdefect.flight.inspection import Inspection
from tfdefect.flight.journal import File, Journal, open_journal
from tfdefect.flight.outputs import open_output_folder, remove_summaries, write_summaries
from tfdefect.flight.previews import save_crops, save_preview
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.visualization import annotate
from tfdefect.inference.views.viewer import Tiles, check_tiles
from tfdefect.media.position import Position, read_video_positions
from tfdefect.media.video import is_video
from tfdefect.threads import map_with_progress

log = logging.getLogger(__name__)


def check_options(tiles: Tiles, every: int, shard: tuple[int, int]) -> None:
    check_tiles(tiles)
    if every < 1:
        raise UserError(f"every is a number of frames, 1 or more, not {every}.")
    if not 1 <= shard[0] <= shard[1]:
        raise UserError(f"Shards count from 1/N to N/N, so there is no {shard[0]}/{shard[1]}.")


def run_job(
    detect: DetectFn, job: Job, sources: Sequence[MediaSource], out: Path | None, annotated: bool
) -> Inspection:
    """Examine the job's shard of `sources`. With a folder `out`, resume any earlier attempt in it."""
    index, num_shards = job.shard
    if num_shards > 1:
        listing = hashlib.sha256("\0".join(source.name for source in sources).encode()).hexdigest()
        job = job.model_copy(update={"listing": listing, "contents": job_digest(sources)})
        sources = sources[index - 1 :: num_shards]
    if out is None:
        from_start = [(source, 0) for source in sources]
        return Inspection(job, results=[result for _, result in _detect_with_progress(detect, job, from_start)])

    with open_output_folder(out, job) as journal:
        _set_sources(journal, sources)
        remove_summaries(out)
        journal.commit()
        remaining = [(source, frame) for source in sources if (frame := journal.next_frame(source.name)) is not None]
        if len(remaining) < len(sources):
            log.info("Continuing: %d of %d files are already done.", len(sources) - len(remaining), len(sources))
        videos = [(source.name, path) for source in sources if (path := source.path) and is_video(path)]
        for video in videos:
            _refresh_positions(journal, *video)
        try:
            _record(journal, _detect_with_progress(detect, job, remaining))
            log.info("Joining the sightings of each defect.")
            for video in tqdm(videos, "Tracking", unit="video", delay=1, disable=None):
                track_video(journal, *video)
            link_sightings(journal)
            if annotated:
                log.info("Drawing the annotated copies.")
                annotate(journal, sources)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted. Run the same command to continue.") from None
        finally:
            journal.commit()
            log.info("Writing the tables and the report.")
            write_summaries(journal)
    return Inspection(job, out)


def _record(journal: Journal, results: Iterable[tuple[Sample, PhotoResult]]) -> None:
    stamped, stamp = None, Stamp()
    for sample, result in results:
        if sample.source is not stamped:  # only now, while the system still has the file in memory
            journal.set_stamp(result.photo, stamp := stamp_of(stamped := sample.source))
        if sample.pixels is not None:
            result = save_crops(result, sample.pixels, journal.folder)
            if sample.frame is None:  # tracking chooses which frames get one
                result = save_preview(result, sample.pixels, journal.folder)
        journal.add(result.model_copy(update={"digest": stamp.content}), sample.last)
    journal.commit()


def _refresh_positions(journal: Journal, name: str, video: Path) -> None:
    """The `.SRT` file may have been copied after its video was examined."""
    if unplaced := [one for one in journal.results_of(name) if one.frame is not None and one.position == Position()]:
        position_at = read_video_positions(video)
        for result in unplaced:
            journal.update(result.model_copy(update={"position": position_at(result.seconds or 0)}))


def _set_sources(journal: Journal, sources: Sequence[MediaSource]) -> None:
    """Only files that have results need a stamp yet."""
    earlier = {file.name: file.stamp for file in journal.files() if any(file.stamp)}

    def as_file(source: MediaSource) -> File:
        stamp = stamp_of(source, earlier[source.name]) if source.name in earlier else Stamp()
        return File(source.name, source.printable_path, stamp)

    journal.set_files(map_with_progress(as_file, sources, "Comparing with the earlier run"))


def merge_shards(folders: Sequence[str | Path], out: str | Path) -> Inspection:
    """Combine the outputs of all of a job's shards, as if one process had run the job.

    Args:
        folders: The output folder of each shard, in any order.
        out: The folder for the whole job.

    Returns:
        The `Inspection` of the whole job. What a shard left undone is `not examined`.

    Example:
        >>> tfdefect.merge_shards(["part-1", "part-2"], "all-findings").unexamined
    """
    out = Path(out)
    if not folders or out.resolve() in [Path(folder).resolve() for folder in folders]:
        raise UserError("Give the shards' output folders, and another folder as --out.")
    with ExitStack() as stack:
        shards = [stack.enter_context(open_journal(Path(folder))) for folder in folders]
        first = shards[0].job
        for shard in shards:
            # Machines may mount the photos in different places.
            if differences := set(shard.job.differences(first)) - {"root", "shard"}:
                raise UserError(
                    f"{shard.folder} and {shards[0].folder} are not of one job "
                    f"(these differ: {', '.join(sorted(differences))})."
                    + (" If a file was copied again, rerun each shard first." if differences == {"contents"} else "")
                )
        given, count = sorted(shard.job.shard for shard in shards), first.shard[1]
        if len(given) != count or given != [(index, count) for index in range(1, count + 1)]:
            listed = ", ".join(f"{index}/{of}" for index, of in given)
            raise UserError(f"Each of the {count} shards is needed once, but these are {listed}.")
        job = first.model_copy(update={"shard": (1, 1), "listing": "", "contents": ""})
        with open_output_folder(out, job) as journal:
            log.info("Merging %d shards.", count)
            journal.set_files([file for shard in shards for file in shard.files()])
            remove_summaries(out)
            for shard in shards:
                for name in output_folder.PICTURES:
                    if (shard.folder / name).is_dir():
                        shutil.copytree(shard.folder / name, out / name, dirs_exist_ok=True)
                journal.merge(shard)
            link_sightings(journal, keep_ids=False)
            write_summaries(journal)
    return Inspection(job, out)


def _detect_with_progress(
    detect: DetectFn, job: Job, sources: Sequence[tuple[MediaSource, int]]
) -> Iterator[tuple[Sample, PhotoResult]]:
    log.info("Examining %d file(s).", len(sources))
    progress = tqdm(total=len(sources), desc="Examining", unit="file", delay=1, miniters=0, disable=None)
    with progress, closing(detect_sources(detect, job, sources)) as results:
        for sample, result in results:
            yield sample, result
            progress.set_postfix_str("" if sample.frame is None else f"frame {sample.frame}", refresh=False)
            progress.update(int(sample.last))
