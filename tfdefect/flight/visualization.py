"""Annotated copies of photos and videos."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from tfdefect import output_folder
from tfdefect.errors import UserError
from tfdefect.files import fit_name, replacing, writing
from tfdefect.flight.journal import Journal
from tfdefect.flight.results import PhotoResult
from tfdefect.flight.sources import MediaSource, fetch, fetch_ahead
from tfdefect.media.photos import read_photo
from tfdefect.media.video import Frame, is_video, read_frames, write_frames
from tfdefect.reports.drawing import draw_boxes


def draw_result(result: PhotoResult, pixels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    drawn = result.boxes_to_show
    boxes, labels, scores = (np.array([getattr(each, field) for each in drawn]) for field in ("box", "label", "score"))
    return draw_boxes(pixels, boxes, labels, class_names, scores)


def annotated_name(photo: str) -> str:
    """Where a file's annotated copy is, in the output folder. The old suffix stays, so that no two names collide."""
    name = f"{photo}{'.mp4' if is_video(Path(photo)) else '.jpg'}"
    return "/".join([output_folder.ANNOTATED, *map(fit_name, name.split("/"))])


def sources_to_annotate(journal: Journal, sources: Sequence[MediaSource]) -> list[MediaSource]:
    def is_due(source: MediaSource) -> bool:
        if (first := next(journal.results_of(source.name), None)) is None or first.width is None:
            return False
        is_kept = journal.mirror.is_remote or (journal.folder / annotated_name(source.name)).exists()
        return not (is_kept and journal.is_annotated(source.name))

    return list(filter(is_due, sources))


def annotate(journal: Journal, sources: Sequence[MediaSource]) -> None:
    """Draw the recorded boxes on each file that has no whole annotated copy yet. Only what was examined is shown."""
    due = sources_to_annotate(journal, sources)
    for source, error in tqdm(fetch_ahead(due), "Annotating", len(due), unit="file", disable=None):
        if error:
            raise error
        first, name = next(journal.results_of(source.name)), annotated_name(source.name)
        journal.mark_annotated(source.name, False)
        with writing(target := journal.folder / name):
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            if first.frame is not None:
                write_frames(partial, _annotated_frames(journal, source))
            else:
                pixels = read_photo(source.path) if source.path else np.asarray(source.content)
                Image.fromarray(draw_result(first, pixels, journal.job.model.classes)).save(partial, quality=90)
        journal.mirror.move(name)
        journal.mark_annotated(source.name, True)


def examined_frames(
    results: Iterable[PhotoResult], video: MediaSource, every: int
) -> Iterator[tuple[PhotoResult, Frame]]:
    """Some of a video's results, in order, each with its frame decoded again."""
    video = fetch(video)
    assert video.path is not None
    with closing(read_frames(video.path, every)) as frames:  # left before it reports the damage that has its row
        for result in results:
            if (number := result.frame) is not None:
                if (frame := next((one for one in frames if one.number >= number), None)) is None or frame[0] != number:
                    raise UserError(f"{video.printable_path}: frame {number} can no longer be read")
                yield result, frame


def _annotated_frames(journal: Journal, video: MediaSource) -> Iterator[Frame]:
    job = journal.job
    for result, frame in examined_frames(journal.results_of(video.name), video, job.every):
        yield frame._replace(pixels=draw_result(result, frame.pixels, job.model.classes))
