"""What is wrong with a data set. An error stops training and scoring; a warning says what was done about it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tfdefect.errors import UserError
from tfdefect.ops.shapes import Box

log = logging.getLogger(__name__)

UNREADABLE_PHOTOS = "Unreadable photos"
UNKNOWN_FRAME = (
    "Labelled photos with an EXIF rotation, taken as labelled upright. `tfdefect data check` draws one; if its boxes "
    "miss their objects, add `--exif ignored`"
)
NOTHING_TO_LEARN = "Nothing to learn or to score"


@dataclass(frozen=True, slots=True)
class Problem:
    is_error: bool
    kind: str  # a heading shared by problems of one type
    detail: str  # starts with the file, and the line where there is one
    photos: tuple[Path, ...] = ()  # that show it
    boxes: tuple[Box, ...] = ()  # those in question, in the first photo's upright pixels


def location(file: Path | str, line: int | str | None = None) -> str:
    """`file:12` for a line, or `file (annotation 12)` for an entry of a file that has no useful lines."""
    if line is None:
        return str(file)
    return f"{file}:{line}" if isinstance(line, int) else f"{file} ({line})"


class Problems(list[Problem]):
    """Every problem found so far, so that one run reports them all."""

    def error(self, kind: str, detail: str, *, box: Box | None = None) -> None:
        self.append(Problem(True, kind, detail, boxes=(box,) if box else ()))

    def warn(self, kind: str, detail: str, *photos: Path, box: Box | None = None) -> None:
        self.append(Problem(False, kind, detail, photos, (box,) if box else ()))

    def attach(self, start: int, photo: Path, boxes: Iterable[Box]) -> None:
        """Name the photo of the problems from index `start` on, and its `boxes` for those without one of their own."""
        if start < len(self):
            every = tuple(boxes)
            self[start:] = [replace(one, photos=(photo,), boxes=one.boxes or every) for one in self[start:]]

    @contextmanager
    def catch(self, file: Path, line: int | str | None = None, photo: str | None = None) -> Iterator[None]:
        """Record a malformed file or entry as an error, and continue after the block."""
        try:
            yield
        except UserError as error:
            self.error("Unreadable labels", str(error))
        except (KeyError, TypeError, AttributeError, IndexError, ValueError, ArithmeticError) as error:
            cause = str(error) if isinstance(error, ValueError) else "a value is null or of the wrong kind"
            cause = f"{error} is missing" if isinstance(error, KeyError) else cause
            self.error("Unreadable labels", f"{location(file, line)}: {cause}{f' (in {photo})' * bool(photo)}")

    @property
    def has_errors(self) -> bool:
        return any(problem.is_error for problem in self)

    def by_kind(self, *, errors: bool) -> dict[str, list[str]]:
        """The details of the errors, or of the warnings, under their headings."""
        details = defaultdict(list)
        for problem in self:
            if problem.is_error == errors:
                details[problem.kind].append(problem.detail)
        return dict(details)

    def summary(self, *, errors: bool, examples: int = 10) -> str:
        """Each heading with its count and its first `examples` details."""
        lines = []
        for kind, details in self.by_kind(errors=errors).items():
            shown = details[:examples]
            lines += [f"{kind}: {len(details):,}", *(f"  {detail}" for detail in shown)]
            if len(shown) < len(details):
                lines.append(f"  and {len(details) - len(shown):,} more; `tfdefect data check` lists all in its page")
        return "\n".join(lines)

    def raise_errors(self) -> None:
        if self.has_errors:
            raise UserError(f"the data set has errors.\n{self.summary(errors=True)}")

    def raise_or_log(self) -> None:
        """Raise the errors as one UserError; without any, log the warnings."""
        self.raise_errors()
        if self:
            log.warning(self.summary(errors=False, examples=3))
