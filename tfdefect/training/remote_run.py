"""A run whose folder is in a bucket. It trains in a local copy, which any machine can make again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfdefect.run_folder import RunFolder
from tfdefect.storage import filesystem
from tfdefect.storage.mirror import open_mirror
from tfdefect.training.run_record import refuse_names
from tfdefect.urls import Location


@contextmanager
def open_run(out: Location, resume: bool) -> Iterator[tuple[RunFolder, Callable[[], None]]]:
    """The local run folder, and a function that brings the bucket up to date with it."""
    with open_mirror(out) as mirror:
        run = RunFolder(mirror.path)
        if mirror.is_remote:
            refuse_names(run, mirror.names(), resume)  # before a download of what is not this run's
            filesystem.require_writable(mirror.location)
            mirror.pull()
        # Each of these says that those before it are whole.
        markers = [run.record.name, f"{run.saved_model.name}/saved_model.pb", "report.html"]

        def upload() -> None:
            mirror.claim()
            mirror.push(last=markers)

        yield run, upload
