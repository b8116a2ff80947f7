"""Combining the output folders of a job's shards."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.flight.defects.linking import link_sightings
from tfdefect.flight.inspection import Inspection
from tfdefect.flight.journal import Journal, open_journal
from tfdefect.flight.outputs import begin_changes, open_output_folder, write_summaries
from tfdefect.storage import filesystem
from tfdefect.storage.cache_paths import inside
from tfdefect.storage.mirror import Mirror, open_mirror
from tfdefect.urls import Location, absolute_location, is_url

log = logging.getLogger(__name__)


def merge_shards(folders: Sequence[Location], out: Location) -> Inspection:
    """Combine the outputs of all of a job's shards, as if one process had run the job.

    Args:
        folders: The output folder of each shard, in any order. Like `out`, each is a path or a URL.
        out: The folder for the whole job.

    Returns:
        The `Inspection` of the whole job. What a shard left undone is `not examined`.

    Example:
        >>> tfdefect.merge_shards(["part-1", "part-2"], "all-findings").unexamined
    """
    out, *locations = map(absolute_location, [out, *folders])
    if not locations or Path(out).resolve() in [Path(location).resolve() for location in locations]:
        raise UserError("Give the shards' output folders, and another folder as --out.")
    with ExitStack() as stack:
        shards = []
        for location in locations:
            shard = Mirror(Path(location))
            if is_url(location):
                shard = Mirror(Path(stack.enter_context(TemporaryDirectory())), location)
                shard.fetch([output_folder.JOURNAL])
            shards.append(stack.enter_context(open_journal(shard)))
        _require_one_job(shards)
        job = shards[0].job.model_copy(update={"shard": (1, 1), "listing": "", "contents": ""})
        with open_mirror(out) as mirror, open_output_folder(mirror, job) as journal:
            log.info("Merging %d shards.", len(shards))
            journal.set_files([file for one in shards for file in one.files()])
            begin_changes(journal)
            for one in shards:
                for folder in output_folder.PICTURES:
                    names = [f"{folder}/{name}" for name in filesystem.list_files(f"{one.mirror.location}/{folder}")]
                    filesystem.concurrently(partial(_copy, one.mirror, mirror), names)
                journal.merge(one)
            link_sightings(journal, keep_ids=False)
            write_summaries(journal)
    return Inspection(job, mirror.path)


def _require_one_job(shards: Sequence[Journal]) -> None:
    first = shards[0].job
    for shard in shards:
        # Machines may mount the photos in different places.
        if differences := set(shard.job.differences(first)) - {"root", "shard"}:
            raise UserError(
                f"{shard.mirror.location} and {shards[0].mirror.location} are not of one job "
                f"(these differ: {', '.join(sorted(differences))})."
                + (" If a file was copied again, rerun each shard first." if differences == {"contents"} else "")
            )
    given, count = sorted(shard.job.shard for shard in shards), first.shard[1]
    if len(given) != count or given != [(index, count) for index in range(1, count + 1)]:
        listed = ", ".join(f"{index}/{of}" for index, of in given)
        raise UserError(f"Each of the {count} shards is needed once, but these are {listed}.")


def _copy(shard: Mirror, out: Mirror, name: str) -> None:
    local = inside(out.path, name)
    if filesystem.download(f"{shard.location}/{name}", local) and out.is_remote:
        filesystem.upload(local, f"{out.location}/{name}")
        local.unlink()
