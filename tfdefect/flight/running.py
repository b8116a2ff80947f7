"""Running a job, or a shard of one. A job on Ray takes the same steps, on its workers."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from tqdm.auto import tqdm

from tfdefect.errors import UserError
from tfdefect.flight.defects.linking import link_sightings
from tfdefect.flight.defects.tracking import track_video
from tfdefect.flight.detection import DetectFn, Sample, detect_sources
from tfdefect.flight.identity import Stamp, job_digest, stamp_of
from tfdefect.flight.inspection import Inspection
from tfdefect.flight.journal import File, Journal
from tfdefect.flight.outputs import begin_changes, open_output_folder, write_summaries
from tfdefect.flight.previews import save_crops, save_preview
from tfdefect.flight.results import Job, PhotoResult
from tfdefect.flight.sources import MediaSource, fetch_subtitles
from tfdefect.flight.visualization import annotate
from tfdefect.inference.views.viewer import Tiles, check_tiles
from tfdefect.media.position import Position, read_video_positions
from tfdefect.storage.filesystem import REQUESTS
from tfdefect.storage.mirror import open_mirror
from tfdefect.threads import map_with_progress
from tfdefect.urls import Location

log = logging.getLogger(__name__)


def check_options(tiles: Tiles, every: int, shard: tuple[int, int]) -> None:
    check_tiles(tiles)
    if every < 1:
        raise UserError(f"every is a number of frames, 1 or more, not {every}.")
    if not 1 <= shard[0] <= shard[1]:
        raise UserError(f"Shards count from 1/N to N/N, so there is no {shard[0]}/{shard[1]}.")


def run_job(
    detect: DetectFn, job: Job, sources: Sequence[MediaSource], out: Location | None, annotated: bool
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

    with open_mirror(out) as mirror, open_output_folder(mirror, job) as journal:
        set_sources(journal, sources)
        begin_changes(journal)
        if len(remaining := remaining_sources(journal, sources)) < len(sources):
            log.info("Continuing: %d of %d files are already done.", len(sources) - len(remaining), len(sources))
        refresh_positions(journal, sources)
        try:
            record_results(journal, _detect_with_progress(detect, job, remaining))
            join_and_annotate(journal, sources, annotated)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted. Run the same command to continue.") from None
        finally:
            log.info("Writing the tables and the report.")
            write_summaries(journal)
    return Inspection(job, mirror.path)


def set_sources(journal: Journal, sources: Sequence[MediaSource]) -> None:
    """Only files that have results need a stamp yet."""
    earlier = {file.name: file.stamp for file in journal.files() if any(file.stamp)}

    def as_file(source: MediaSource) -> File:
        stamp = stamp_of(source, earlier[source.name]) if source.name in earlier else Stamp()
        return File(source.name, source.printable_path, stamp)

    workers = REQUESTS if any(source.url for source in sources) else 0
    journal.set_files(map_with_progress(as_file, sources, "Comparing with the earlier run", workers))


def remaining_sources(journal: Journal, sources: Sequence[MediaSource]) -> list[tuple[MediaSource, int]]:
    """Those that are unfinished, each with the frame at which it continues."""
    return [(source, frame) for source in sources if (frame := journal.next_frame(source.name)) is not None]


def refresh_positions(journal: Journal, sources: Sequence[MediaSource]) -> bool:
    """An `.SRT` file may have been copied after its video was examined. Says whether any was."""
    changed = False
    for video in (source for source in sources if source.is_video):
        frames = (one for one in journal.results_of(video.name) if one.frame is not None)
        if unplaced := [one for one in frames if one.position == Position()]:
            subtitled = fetch_subtitles(video)
            position_at = read_video_positions(Path(str(subtitled.path)))
            for result in unplaced:
                if (position := position_at(result.seconds or 0)) != Position():
                    journal.update(result.model_copy(update={"position": position}))
                    changed = True
    return changed


def record_results(journal: Journal, results: Iterable[tuple[Sample, PhotoResult]]) -> None:
    stamped, stamp = None, Stamp()
    for sample, result in results:
        if (source := sample.source) is not stamped:  # only now, while the system still has the file in memory
            stamped, stamp = source, Stamp() if source.url and not source.download else stamp_of(source)
            journal.set_stamp(result.photo, stamp)
        if sample.pixels is not None:
            result = save_crops(result, sample.pixels, journal.mirror)
            if sample.frame is None:  # tracking chooses which frames get one
                result = save_preview(result, sample.pixels, journal.mirror)
        journal.add(result.model_copy(update={"digest": stamp.content}), sample.last)
    journal.commit()


def track_videos(journal: Journal, sources: Sequence[MediaSource]) -> None:
    for video in tqdm([one for one in sources if one.is_video], "Tracking", unit="video", delay=1, disable=None):
        track_video(journal, video)


def join_and_annotate(journal: Journal, sources: Sequence[MediaSource], annotated: bool) -> None:
    """The work that is left once every file has been examined."""
    log.info("Joining the sightings of each defect.")
    track_videos(journal, sources)
    link_sightings(journal)
    if annotated:
        log.info("Drawing the annotated copies.")
        annotate(journal, sources)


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
